"""Where yobu keeps what it can rebuild: converted models and toolsets' KV."""

import mmap
import os
from pathlib import Path

import platformdirs
import xxhash


def cache_folder(kind: str) -> Path:
    """Not created here. `YOBU_CACHE` moves it."""
    return Path(os.environ.get("YOBU_CACHE") or platformdirs.user_cache_dir("yobu")).expanduser() / kind


def checksum(path: Path) -> str:
    """Tells a damaged file, at the speed of memory. Raises OSError or ValueError for a missing or empty one."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        digest = xxhash.xxh3_128()
        digest.update(content)
        return digest.hexdigest()
