"""The output file of `yobu extract`, which is also its memory between runs."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from yobu.errors import RequestError
from yobu.printable import json_line

Record = dict[str, Any]
_OPENING = '{"source": '


def _digest(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=8).hexdigest()


class Journal:
    """New records are appended as they come, so a kill loses nothing. `finish` puts old and new in order."""

    def __init__(self, path: Path, task: Any) -> None:
        self._path = path
        self._task = _digest(task)[:8]
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
        self._old = [record for line in text.split("\n") if (record := self._read(line))]
        self._known = {record["key"]: record["data"] for record in self._old if "data" in record}
        self._records: list[Record] = []
        self._resumed = bool(text)
        self._append("\n" if text and not text.endswith("\n") else "")

    def recall(self, text: str) -> Record | None:
        """What an earlier run made of this text. Failures are tried again."""
        key = self._key(text)
        return {"data": self._known[key]} if key in self._known else None

    def add(self, record: Record, text: str) -> None:
        self._records.append(record | {"key": self._key(text)})
        if not self.recall(text):
            self._append(json_line(self._records[-1]) + "\n")

    def finish(self, files: Collection[str]) -> None:
        """Records of files that were not among this run's inputs stay, and come first."""
        if not self._resumed:
            return
        others = {
            r["source"]: r
            for r in self._old
            if r["source"] not in files and r["source"].rpartition(":")[0] not in files
        }
        target = self._path.resolve()
        draft = target.with_name(f".{target.name}.tmp")
        draft.touch(target.stat().st_mode)
        draft.write_text("".join(json_line(r) + "\n" for r in [*others.values(), *self._records]), encoding="utf-8")
        draft.replace(target)

    def _key(self, text: str) -> str:
        return f"{self._task}-{_digest(text)}"

    def _append(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text)

    def _read(self, line: str) -> Record | None:
        try:
            record = json.loads(line)
        except ValueError:
            if _OPENING.startswith(line.strip()[: len(_OPENING)]):
                return None  # blank, or half written when a run was killed
            record = None
        if isinstance(record, dict) and "source" in record and str(record.get("key")).startswith(self._task):
            return record
        raise RequestError(
            f"{self._path} was not written with this model, schema and instruction. Remove it, or name another output."
        )
