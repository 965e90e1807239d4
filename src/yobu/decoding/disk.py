"""A toolset's KV, kept on disk so that it survives a restart."""

import hashlib
import os
import re
from array import array
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from yobu import storage
from yobu.decoding.prefixes import PrefixCache, common_length
from yobu.decoding.sequence import SequenceState
from yobu.engines.engine import Engine
from yobu.errors import YobuError
from yobu.generator import Job

MAX_BYTES = 4 << 30
_LEAST_TOKENS = 64  # a shorter prefix is read about as fast as it is loaded
_REMEMBERED = 16
_ENTRY = re.compile(r"[0-9a-f]{64}-[0-9a-f]{32}")


class DiskCache:
    """A file is named `<key>-<checksum>`. Only a cache: when the disk fails, the prompt is simply read again."""

    def __init__(self, engine: Engine, prefixes: PrefixCache) -> None:
        self._engine, self._prefixes = engine, prefixes
        self._folder = storage.cache_folder("prefixes")
        self._recent: dict[str, tuple[Job, bool]] = {}  # by key, latest last: a job, and whether it was not the first
        self._tried: set[str] = set()  # keys that are not saved again, even if that failed or the file has aged out
        if self._folder.is_dir():
            with suppress(OSError), self._lock():
                self._prune()

    def restore(self, sequence: SequenceState, running: list[SequenceState]) -> None:
        """Load the sequence's toolset if it is on disk and not in memory."""
        job = sequence.job
        if not _LEAST_TOKENS <= job.shared < len(job.prompt) or job.shared * self._engine.token_bytes > MAX_BYTES:
            return
        key = self._key(job)
        self._recent[key] = (job, self._recent.pop(key, None) is not None)
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
            self._tried &= self._recent.keys()
        path = self._find(key) if sequence.num_computed + _LEAST_TOKENS <= job.shared else None
        if not path or not self._prefixes.make_room(job.shared, running):
            return
        try:
            if path.name != f"{key}-{storage.checksum(path)}":
                raise ValueError("damaged")
            self._prefixes.restart(sequence)
            self._engine.load(sequence.id, job.shared, path)
            sequence.num_computed = job.shared
        except (OSError, ValueError, YobuError):
            self._prefixes.restart(sequence)
        with suppress(OSError):
            os.utime(path) if sequence.num_computed else path.unlink()
        self._tried.discard(key)

    def flush(self, closing: bool) -> None:
        """Save the toolsets that were used twice, and on closing the latest too. Most seen once never return."""
        for age, (key, (job, reused)) in enumerate(reversed(self._recent.items())):
            wanted = (reused or (closing and age == 0)) and key not in self._tried and not self._find(key)
            if wanted and (holder := self._holder(job)) is not None:
                with suppress(OSError, YobuError):
                    self._save(holder, job.shared, key)

    def _holder(self, job: Job) -> int | None:
        """An idle sequence that has the job's toolset."""
        for id_, idle in self._prefixes.idle.items():
            can_share = self._engine.shares_any_prefix or len(idle.tokens) == job.shared
            if idle.scope == job.scope and can_share and common_length(idle.tokens, job.prompt) >= job.shared:
                return id_
        return None

    def _save(self, sequence: int, length: int, key: str) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock():
            self._tried.add(key)
            partial = self._folder / "partial"
            try:
                partial.touch(mode=0o600)
                self._engine.save(sequence, length, partial)
                if partial.stat().st_size <= MAX_BYTES:
                    partial.replace(self._folder / f"{key}-{storage.checksum(partial)}")
            finally:
                self._prune()

    def _lock(self) -> FileLock:
        """Held while writing, so whoever gets it knows that any unfinished file is a dead writer's. It never waits."""
        return FileLock(self._folder.with_suffix(".lock"), blocking=False)

    def _prune(self) -> None:
        """Keep the most recently used of the whole files."""
        room = MAX_BYTES
        for path in sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True):
            if _ENTRY.fullmatch(path.name) and (size := path.stat().st_size) <= room:
                room -= size
            else:
                path.unlink()

    def _find(self, key: str) -> Path | None:
        with suppress(OSError):
            return next(self._folder.glob(f"{key}-*"), None)
        return None

    def _key(self, job: Job) -> str:
        tokens = array("I", job.prompt[: job.shared]).tobytes()
        return hashlib.sha256(repr((self._engine.identity, job.scope)).encode() + tokens).hexdigest()
