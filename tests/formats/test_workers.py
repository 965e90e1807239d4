"""What happens to one task in a worker process happens to no other."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from yobu import limits
from yobu.errors import GenerationError, LimitError, LoadError
from yobu.workers import WorkerPool

TASKS = """
import os, pathlib, time
kept = []
def echo(value): return value
def keep(megabytes): kept.append(bytes(1) * (megabytes << 20))
def spin():
    while True: pass
def crash(): os._exit(7)
def wait_for(started, released):
    pathlib.Path(started).touch()
    while not os.path.exists(released): time.sleep(0.01)
"""


@pytest.fixture
def pool(tmp_path, monkeypatch):
    (tmp_path / "worker_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(limits.LIMITS, "milliseconds to test", 1000)
    monkeypatch.setitem(limits.LIMITS, "megabytes to test", 128)
    pool = WorkerPool("worker_tasks", "test")
    yield pool
    pool.stop()


def until_it_exists(path):
    while not path.exists():
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("task", "error", "message"),
    [
        (["spin"], LimitError, "milliseconds to test: 1,000"),
        (["keep", 2000], LimitError, "megabytes to test: 128"),
        (["crash"], GenerationError, "to test ended with status 7"),
    ],
)
def test_a_bad_task_fails_alone(pool, task, error, message):
    with ThreadPoolExecutor(6) as threads:
        bad = threads.submit(pool.run, *task)
        assert list(threads.map(lambda number: pool.run("echo", number), range(200))) == list(range(200))
    with pytest.raises(error, match=message):
        bad.result()
    assert pool.run("echo", "next") == "next"


def test_memory_that_earlier_tasks_kept_fails_no_later_one(pool):
    assert [pool.run("keep", 50) for _ in range(4)] == [None] * 4


def test_a_slow_task_holds_up_no_other(pool, tmp_path):
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(pool.run, "wait_for", tmp_path / "started", tmp_path / "released")
        until_it_exists(tmp_path / "started")
        assert (pool.run("echo", 1), slow.done()) == (1, False)
        (tmp_path / "released").touch()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal to a thread")
def test_after_ctrl_c_the_next_task_gets_its_own_reply(pool, tmp_path):
    def interrupt():
        until_it_exists(tmp_path / "started")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        pool.run("wait_for", tmp_path / "started", tmp_path / "released")
    signal.signal(signal.SIGINT, before)
    (tmp_path / "released").touch()
    assert pool.run("echo", "own") == "own"


def test_a_process_that_cannot_start_says_so_and_is_tried_again(pool, tmp_path, monkeypatch):
    with monkeypatch.context() as changed:
        changed.setattr(sys, "executable", str(tmp_path / "absent"))
        for attempt in (pool.prepare, lambda: pool.run("echo", 1)) * 3:
            with pytest.raises(LoadError, match=r"Cannot start a Python process \(.*absent\) to test"):
                attempt()
    for source, cause in (("import not_installed", "No module named 'not_installed'"), ("1 / 0", "status 1")):
        (tmp_path / "worker_tasks.py").write_text(source)
        with pytest.raises(LoadError, match=f"Cannot start .*{cause}"):
            pool.run("echo", 1)
    (tmp_path / "worker_tasks.py").write_text(TASKS)
    assert pool.run("echo", 1) == 1
