"""The cache of converted models. An entry appears whole or not at all, and a damaged one is rebuilt."""

import hashlib
import os
import shutil
from pathlib import Path

from yobu import storage
from yobu.engines.onnx.architecture import Architecture
from yobu.errors import LoadError
from yobu.sources.folder import weight_files

_LAYOUT = 4  # raise it whenever the converter's output changes


def converted(folder: Path, architecture: Architecture, weight_range: int, progress: bool) -> Path:
    """The folder that holds this checkpoint's graph, converting it first if need be."""
    files = weight_files(folder)
    try:
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
        source = _digest(folder.resolve())
        entry = storage.cache_folder("models") / f"{source}-{_digest((_LAYOUT, architecture, weight_range, stamps))}"
        if not _is_whole(entry):
            from filelock import FileLock

            entry.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(entry.with_name(f"{source}.lock")):
                if not _is_whole(entry):  # another process may have built it while this one waited
                    for stale in entry.parent.glob(f"{source}-*"):
                        shutil.rmtree(stale, ignore_errors=True)
                    _build(entry, architecture, files, weight_range, progress)
    except OSError as error:
        raise LoadError(f"Cannot convert the model: {error}. YOBU_CACHE chooses where it is kept.") from error
    return entry


def _build(entry: Path, architecture: Architecture, files: list[Path], weight_range: int, progress: bool) -> None:
    from yobu.engines.onnx.convert import convert

    partial = entry.with_suffix(".partial")
    partial.mkdir()
    try:
        convert(architecture, files, partial, weight_range, progress)
        (partial / "checksums").write_text(_checksums(partial))
        os.replace(partial, entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / "checksums").read_text() == _checksums(entry)
    except (OSError, ValueError):
        return False


def _checksums(entry: Path) -> str:
    return " ".join(storage.checksum(path) for path in sorted(entry.iterdir()) if path.name != "checksums")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
