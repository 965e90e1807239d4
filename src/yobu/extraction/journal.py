"""The output file of `yobu extract`, which is also its memory between runs."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from yobu import exact
from yobu.errors import RequestError
from yobu.printable import json_line
from yobu.resumable import ResumableFile
from yobu.texts import filled_lines

Record = dict[str, Any]
_OPENING = '{"source": '


def _digest(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=8).hexdigest()


class Journal:
    """New records are appended as they come, so a kill loses nothing. `finish` puts old and new in order."""

    def __init__(self, path: Path, task: Any, first_task: Any = None) -> None:
        """The caller holds the lock on `path`. `first_task` is the same task, as the first files have it."""
        self._file = ResumableFile(path, _OPENING)
        first = _digest(first_task)[:8]
        self._task = first if f'"key": "{first}-' in self._file.text else _digest(task)[:8]
        self._old = [record for _, line in filled_lines(self._file.text) if (record := self._read(line))]
        self._known = {record["key"]: record["data"] for record in self._old if "data" in record}
        self._records: list[Record] = []
        self._file.append()  # so that a file that cannot be written shows now

    def recall(self, text: str) -> Record | None:
        """What an earlier run made of this text. Failures are tried again."""
        key = self._key(text)
        return {"data": self._known[key]} if key in self._known else None

    def add(self, record: Record, text: str) -> None:
        self._records.append(record | {"key": self._key(text)})
        if not self.recall(text):
            self._file.append(json_line(self._records[-1]))

    def finish(self, files: Iterable[Path]) -> None:
        """Records of files that were not among this run's inputs stay, and come first."""
        if not self._file.text:
            return
        resolve = cache(os.path.realpath)  # one file has many names: relative, absolute, through a link
        inputs = set(map(resolve, files))
        places = defaultdict(list)
        for record in self._records:
            places[record["key"]].append(Path(record["source"]).absolute())

        def is_redone(old: Record) -> bool:
            names = old["source"], old["source"].rpartition(":")[0]
            if any(resolve(name) in inputs for name in names):
                return True
            # A run in another folder wrote a path that leads nowhere from here. Its end and its text identify it.
            end = tuple(part for part in Path(old["source"]).parts if part != "..")
            has_twin = any(new.parts[-len(end) :] == end for new in places[old["key"]])
            return has_twin and not any(map(os.path.exists, names))

        others = {record["source"]: record for record in self._old if not is_redone(record)}
        self._file.replace(map(json_line, [*others.values(), *self._records]))

    def _key(self, text: str) -> str:
        return f"{self._task}-{_digest(text)}"

    def _read(self, line: str) -> Record | None:
        try:
            record = exact.loads(line)
        except ValueError:
            if _OPENING.startswith(line.strip()[: len(_OPENING)]):
                return None  # half written when a run was killed
            record = None
        if isinstance(record, dict) and "source" in record and str(record.get("key")).startswith(self._task):
            return record
        raise RequestError(
            f"{self._file.path} was not written with this model, schema and instruction. "
            "Remove it, or name another output."
        )
