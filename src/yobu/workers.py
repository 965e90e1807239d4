"""Runs functions in other processes, within limits on processor time and memory.

One call into Jinja or the validator can run for ever or fill the memory, and only a process can be stopped in the
middle of one. This file is also the program that such a process runs.
"""

import atexit
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from queue import Empty, LifoQueue, SimpleQueue
from typing import Any, NamedTuple

import psutil

from yobu.errors import GenerationError, LimitError, LoadError
from yobu.limits import LIMITS

_MOST_PROCESSES = 4
_PATIENCE = 0.1  # seconds to wait for a busy process, which is about what starting another takes
_WATCH_SECONDS = 0.02
_START_SECONDS = 60
# How the system ends a process at a limit. Rust aborts where Python would raise MemoryError.
_LIMIT_BY_STATUS = {} if sys.platform == "win32" else {-signal.SIGXCPU: "milliseconds", -signal.SIGABRT: "megabytes"}


class _Task(NamedTuple):
    function: str
    arguments: tuple[Any, ...]
    milliseconds: float
    megabytes: int


class WorkerPool:
    """Processes for the functions of one module. A slow task holds up only its own process."""

    def __init__(self, module: str, purpose: str) -> None:
        """`purpose` ends the names of two limits, as in "megabytes to render a template"."""
        self._module, self._purpose = module, purpose
        self._reset()
        atexit.register(self.stop)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)  # a child cannot share its parent's pipes

    def prepare(self) -> None:
        """Starts a process without waiting for it, so that it can get ready while something else is done."""
        process = self._take()
        try:
            process = self._running(process)
        finally:
            self._idle.put(process)

    def run(self, function: str, *arguments: Any, time_share: float = 1) -> Any:
        """What the function returns. It must not raise. Past a limit, this raises LimitError."""
        milliseconds, megabytes = (LIMITS[f"{unit} to {self._purpose}"] for unit in ("milliseconds", "megabytes"))
        task = _Task(function, arguments, milliseconds * time_share, megabytes)
        process = self._take()
        try:
            process = self._running(process)
            was_used = process.is_ready
            outcome, value = process.run(task)
            if was_used and outcome in ("megabytes", "ended"):  # what earlier tasks left behind may be to blame
                process = self._running(process)
                outcome, value = process.run(task)
        finally:
            self._idle.put(process)
        if outcome == "done":
            return value
        if outcome == "ended":
            raise GenerationError(f"The process that was to {self._purpose} ended with status {value}.")
        limit = f"{outcome} to {self._purpose}"
        raise LimitError(f"Past the limit on {limit}: {LIMITS[limit]:,}.")

    def stop(self) -> None:
        for process in list(self._processes):
            process.stop()

    def _reset(self) -> None:
        self._processes: set[_WorkerProcess] = set()
        # None is the right to start a process. Only the first such right is free without a wait.
        self._idle: LifoQueue[_WorkerProcess | None] = LifoQueue()
        self._idle.put(None)
        self._spare_places = threading.Semaphore(_MOST_PROCESSES - 1)

    def _take(self) -> "_WorkerProcess | None":
        with suppress(Empty):
            return self._idle.get(timeout=_PATIENCE)
        return None if self._spare_places.acquire(blocking=False) else self._idle.get()

    def _running(self, process: "_WorkerProcess | None") -> "_WorkerProcess":
        if process and process.is_alive:
            return process
        if process:
            process.stop()
            self._processes.discard(process)
        self._processes.add(started := _WorkerProcess(self._module, self._purpose))
        return started


class _WorkerProcess:
    """Each reply is an outcome and its value. The outcome is "done", "ended", or the unit of the limit that was met."""

    def __init__(self, module: str, purpose: str) -> None:
        self.is_ready = False
        self._cannot_start = f"Cannot start a Python process ({sys.executable}) to {purpose}"
        try:
            self._process = subprocess.Popen(
                [sys.executable or "", "-P", "-m", __name__, module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the parent to deal with
            )
        except OSError as error:
            raise LoadError(f"{self._cannot_start}: {error.strerror}.") from error
        self._replies: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        threading.Thread(target=self._read_replies, daemon=True).start()  # on Windows a pipe has no timeout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, task: _Task) -> tuple[str, Any]:
        assert self._process.stdin
        outcome = ""
        try:
            if not self.is_ready:
                self._await_start()
            with suppress(OSError):  # it has ended, as its reply will say
                pickle.dump(tuple(task), self._process.stdin)
                self._process.stdin.flush()
            outcome, value = self._watch(task)
        finally:
            if outcome != "done":  # after Ctrl-C too, or the next task would get this one's reply
                self.stop()
        return outcome, value

    def stop(self) -> None:
        assert self._process.stdin
        with suppress(psutil.Error):
            for member in self._members():
                member.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _await_start(self) -> None:
        try:
            outcome, value = self._replies.get(timeout=_START_SECONDS)
        except Empty:
            outcome, value = "failed", f"it gave no answer in {_START_SECONDS} s"
        if outcome != "done":
            cause = value if outcome == "failed" else f"it ended with status {value}"
            raise LoadError(f"{self._cannot_start}: {cause}.")
        self.is_ready = True

    def _watch(self, task: _Task) -> tuple[str, Any]:
        """Processor time counts, so that a busy machine refuses nothing more. A quick task is never looked at."""
        started = None
        while True:
            with suppress(Empty):
                return self._replies.get(timeout=_WATCH_SECONDS)
            with suppress(psutil.Error):
                members = self._members()
                seconds = sum(times.user + times.system for times in map(psutil.Process.cpu_times, members))
                started = seconds if started is None else started
                if 1000 * (seconds - started) > task.milliseconds:
                    return "milliseconds", None
                if sum(member.memory_info().rss for member in members) > task.megabytes << 20:
                    return "megabytes", None

    def _members(self) -> list[psutil.Process]:
        """On Windows, a virtual environment's Python only launches the real one."""
        if not self.is_alive:
            return []
        launched = psutil.Process(self._process.pid)
        return [*(launched.children() if sys.platform == "win32" else ()), launched]

    def _read_replies(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies, suppress(Exception):  # a broken pickle can raise anything
            while True:
                self._replies.put(pickle.load(replies))
        status = self._process.wait()
        self._replies.put((_LIMIT_BY_STATUS.get(status, "ended"), status))


def _serve(module_name: str) -> None:
    """Ends when its input does, so it never outlives its parent."""
    try:
        module = import_module(module_name)
    except ImportError as error:
        _reply("failed", str(error))
        return
    _reply("done", None)
    try:
        while True:
            task = _Task(*pickle.load(sys.stdin.buffer))
            _confine(task)
            _reply("done", getattr(module, task.function)(*task.arguments))
    except EOFError:
        return
    except MemoryError:
        pass  # even a short reply must wait until the traceback has let go of what was built
    _reply("megabytes", None)


def _confine(task: _Task) -> None:
    """Where it can, the system backs the watcher: it refuses memory outright, and ends a task whose parent is gone."""
    if sys.platform != "win32":
        import resource

        seconds = math.ceil(time.process_time() + task.milliseconds / 1000) + 1
        bounds = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: seconds, resource.RLIMIT_DATA: task.megabytes << 20}
        for kind, most in bounds.items():
            with suppress(ValueError, OSError):  # a stricter limit is in force, or this one is unknown here
                resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def _reply(outcome: str, value: Any) -> None:
    sys.stdout.buffer.write(pickle.dumps((outcome, value)))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
