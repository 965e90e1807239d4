"""A file of JSON lines that a run appends to as it goes, and that the next run resumes from."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from yobu.errors import RequestError
from yobu.texts import decode


class ResumableFile:
    """Nothing is changed before the first write, so that a file which turns out to be someone else's stays as it is."""

    def __init__(self, path: Path, opening: str) -> None:
        """Every line starts with `opening`, which tells one that a killed run left unfinished."""
        self.path = path
        saved = path.read_bytes() if path.is_file() else b""
        whole, newline, last = saved.rpartition(b"\n")
        torn = last and opening.encode().startswith(last[: len(opening)]) and not _is_json(last)
        self.text = decode(whole + newline if torn else saved, str(path))
        # An editor may have saved it in another form, to which lines of UTF-8 cannot be added.
        self._appendable = not saved or (self.text.encode() == saved and saved.endswith(b"\n"))

    def append(self, *lines: str) -> None:
        if not self._appendable:
            self.replace(filter(str.strip, self.text.split("\n")))
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.writelines(line + "\n" for line in lines)

    def replace(self, lines: Iterable[str]) -> None:
        draft = _beside(self.path, "tmp")
        draft.touch(self.path.stat().st_mode)
        draft.write_text("".join(line + "\n" for line in lines), encoding="utf-8", newline="")
        draft.replace(self.path.resolve())
        self._appendable = True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps a second run from writing to `path`. The system lifts the lock if the run is killed."""
    if path.exists() and not path.is_file():  # such as /dev/null
        yield
        return
    if not path.parent.is_dir():
        raise RequestError(f"Cannot write {path}: there is no folder {path.parent}.")
    try:
        held = FileLock(_beside(path, "lock")).acquire(blocking=False)
    except Timeout:
        raise RequestError(f"Another run is writing {path}. Wait for it to end, or name another file.") from None
    with held:
        yield


def _beside(path: Path, suffix: str) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.{suffix}")


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
