"""A toolset's KV, kept on disk so that it survives a restart."""

import hashlib
import os
import tempfile
from array import array
from contextlib import suppress
from pathlib import Path

from yobu import storage
from yobu.decoding.prefixes import PrefixCache, common_length
from yobu.decoding.sequence import SequenceState
from yobu.engines.engine import Engine
from yobu.errors import YobuError
from yobu.generator import Job

MAX_BYTES = 4 << 30
_LEAST_TOKENS = 64  # a shorter prefix is read about as fast as it is loaded
_REMEMBERED = 16


class DiskCache:
    """A file is named `<key>-<checksum>`. Only a cache: when the disk fails, the prompt is simply read again."""

    def __init__(self, engine: Engine, prefixes: PrefixCache) -> None:
        self._engine, self._prefixes = engine, prefixes
        self._folder = storage.cache_folder("prefixes")
        self._recent: dict[str, tuple[Job, bool]] = {}  # by key, latest last: a job, and whether it was not the first

    def restore(self, sequence: SequenceState, running: list[SequenceState]) -> None:
        """Load the sequence's toolset if it is on disk and not in memory."""
        job = sequence.job
        if not _LEAST_TOKENS <= job.shared < len(job.prompt):
            return
        key = self._key(job)
        self._recent[key] = (job, self._recent.pop(key, None) is not None)
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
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

    def flush(self, closing: bool) -> None:
        """Save the toolsets that were used twice, and on closing the latest too. Most seen once never return."""
        for age, (key, (job, reused)) in enumerate(reversed(self._recent.items())):
            if (reused or (closing and age == 0)) and not self._find(key):
                holders = (
                    id_
                    for id_, idle in self._prefixes.idle.items()
                    if idle.scope == job.scope
                    and common_length(idle.tokens, job.prompt) >= job.shared
                    and (self._engine.cuts_anywhere or len(idle.tokens) == job.shared)
                )
                if (holder := next(holders, None)) is not None:
                    with suppress(OSError, YobuError):
                        self._save(holder, job.shared, key)

    def _save(self, sequence: int, length: int, key: str) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(dir=self._folder)  # readable by this user alone
        os.close(descriptor)
        partial = Path(name)
        try:
            self._engine.save(sequence, length, partial)
            partial.replace(self._folder / f"{key}-{storage.checksum(partial)}")
        finally:
            partial.unlink(missing_ok=True)
        # Keep the most recently used files. What a killed writer left behind ages out the same way.
        total = 0
        for path in sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True):
            if total + (size := path.stat().st_size) > MAX_BYTES:
                path.unlink()
            else:
                total += size

    def _find(self, key: str) -> Path | None:
        with suppress(OSError):
            return next(self._folder.glob(f"{key}-*"), None)
        return None

    def _key(self, job: Job) -> str:
        tokens = array("I", job.prompt[: job.shared]).tobytes()
        return hashlib.sha256(repr((self._engine.identity, job.scope)).encode() + tokens).hexdigest()
