"""Finds a model's files: in a folder, in the Hugging Face cache, or by downloading just those that are needed."""

import errno
import glob
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

from huggingface_hub import constants

from yobu.errors import LoadError
from yobu.sources.folder import find_weights

# Otherwise the hub's client fetches a list of coding agents, and reports in its headers which one is running.
constants.HF_HUB_DISABLE_TELEMETRY = True

Choose: TypeAlias = Callable[[Collection[str]], list[str]]  # from all of a model's file names, those that are needed

DEFAULT_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q8_0")
_SETTINGS = ("config.json", "generation_config.json", "quantize_config.json", "tokenizer_config.json")
_TEMPLATES = ("special_tokens_map.json", "chat_template.j*", "additional_chat_templates/*.jinja")
_OLD_TOKENIZER = ("*.model", "*.tiktoken", "vocab.json", "vocab.txt", "merges.txt", "added_tokens.json")
_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.\w+$)")
_REPO = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def text_files(names: Collection[str], code: bool = False, required: bool = True) -> list[str]:
    """The configuration, tokenizer and templates, and with `code` the model's own Python files."""
    tokenizer = _matching(names, "tokenizer.json") or _matching(names, *_OLD_TOKENIZER)
    if required and not tokenizer:
        raise LoadError("It has no tokenizer.json, nor any other tokenizer.")
    return tokenizer + _matching(names, *_SETTINGS, *_TEMPLATES, *(["*.py"] if code else []))


def model_files(names: Collection[str], code: bool = False, tokenizer: bool = True) -> list[str]:
    """One copy of the weights, first, and what else it takes to run them. An index stands for its shards."""
    if (weights := find_weights(names)) and "config.json" in names:
        return [weights, *text_files(names, code, tokenizer)]
    if any(map(is_gguf, names)):
        return gguf_files(names)
    if "adapter_config.json" in names:
        raise LoadError("It holds only an adapter. Merge that into its base model, and name the result.")
    if _matching(names, "model*-of-*.safetensors") and "config.json" in names:
        raise LoadError("model.safetensors.index.json, which lists its shards, is missing.")
    raise LoadError("It has neither a config.json with weights nor a GGUF.")


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def gguf_files(names: Collection[str], quant: str | None = None) -> list[str]:
    """The parts of the GGUF that `quant` names: a quantisation in any letter case, or a file name."""
    ggufs = [name for name in sorted(names) if is_gguf(name) and "mmproj" not in name.lower()]
    models = {_SHARD.sub("", name): name for name in ggufs}
    if not models:
        raise LoadError("It has no GGUF file.")
    for wanted in [quant] if quant else DEFAULT_QUANTS:
        label = re.compile(rf"(^|[-._/]){re.escape(wanted)}($|[-./])", re.IGNORECASE)
        if found := [name for name in models if label.search(name)]:
            return _shards(models[min(found, key=len)])
    if len(models) == 1 and not quant:
        return _shards(ggufs[0])
    raise LoadError(f"Put the quantisation of one of its files after a colon: {', '.join(models)}.")


def _matching(names: Collection[str], *patterns: str) -> list[str]:
    return sorted(
        name for name in names if any(fnmatchcase(name, p) and name.count("/") == p.count("/") for p in patterns)
    )


def _shards(name: str) -> list[str]:
    """All parts of a file that is split like `model-00002-of-00003.gguf`, which llama.cpp numbers from one."""
    if not (match := _SHARD.search(name)):
        return [name]
    return [_SHARD.sub(f"-{part + 1:05}-of-{match[1]}", name) for part in range(int(match[1]))]


def fetch(source: str, choose: Choose, revision: str | None = None, progress: bool = True) -> list[Path]:
    """The paths of the chosen files of a folder or hub id. Files that are all in the cache cause no network traffic."""
    path = Path(source).expanduser()
    try:
        if os.path.isdir(path):
            return _from_folder(path, choose)
        if os.path.exists(path):
            raise LoadError("It is a file but no GGUF. For other weights, name their folder.")
        if not _REPO.fullmatch(source) or is_gguf(source):
            raise LoadError("There is no such file or folder.")
        with suppress(LoadError, OSError, ValueError):
            return _from_cache(source, choose, revision)
        with _explained(source):
            return _download(source, choose, revision, progress)
    except LoadError as error:
        raise LoadError(f"Cannot load {source}. {error}") from error.__cause__


def _from_folder(folder: Path, choose: Choose) -> list[Path]:
    paths = [folder / name for name in choose(_names_in(folder))]
    if missing := [path for path in paths if not path.is_file()]:
        raise LoadError(f"{missing[0].name} is missing.")
    return paths


def _names_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for pattern in ("*", "*/*") for path in folder.glob(pattern)]


def _from_cache(repo: str, choose: Choose, revision: str | None) -> list[Path]:
    from huggingface_hub import errors, get_cached_repo_tree, snapshot_download

    snapshot = Path(snapshot_download(repo, revision=revision, allow_patterns=[], local_files_only=True))
    try:
        sizes = {entry.path: entry.size for entry in get_cached_repo_tree(repo, revision=revision)}
    except errors.CachedRepoTreeNotFoundError:  # other programs fill the cache without a listing
        return _from_folder(snapshot, choose)
    names = choose(sizes)
    if any((snapshot / name).stat().st_size != sizes.get(name) for name in names):
        raise LoadError("A cached file has been cut short.")
    return [snapshot / name for name in names]


def _download(repo: str, choose: Choose, revision: str | None, progress: bool) -> list[Path]:
    from huggingface_hub import HfApi, RepoFile, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    hub = HfApi()
    commit = str(hub.model_info(repo, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT).sha)
    entries = hub.list_repo_tree(repo, revision=commit, recursive=True)
    sizes = {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}
    names = choose(sizes)
    if absent := [name for name in names if name not in sizes]:
        raise LoadError(f"{absent[0]} is missing.")
    needed = sum(sizes[name] for name in names if not _keep_if_whole(repo, commit, name, sizes[name]))
    os.makedirs(constants.HF_HUB_CACHE, exist_ok=True)
    if needed > (free := shutil.disk_usage(constants.HF_HUB_CACHE).free):
        raise OSError(errno.ENOSPC, f"it needs {needed / 1e9:.1f} GB, but only {free / 1e9:.1f} GB is free")
    if not names:
        return []
    with nullcontext() if progress and needed else disable_progress_bars():
        snapshot = Path(snapshot_download(repo, revision=revision, allow_patterns=list(map(glob.escape, names))))
    paths = [snapshot / name for name in names]
    _remove_remains(paths)
    return paths


def _keep_if_whole(repo: str, commit: str, name: str, size: int) -> bool:
    """Whether the cache has this file. One of the wrong size is removed, as the client trusts any that is there."""
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(cached := try_to_load_from_cache(repo, name, revision=commit), str):
        return False
    if not (whole := os.path.getsize(cached) == size):
        Path(cached).resolve().unlink()
    return whole


def _remove_remains(downloaded: list[Path]) -> None:
    """A download that was killed leaves a part of its file, and nothing else removes it."""
    from huggingface_hub import scan_cache_dir

    blobs = tuple(f"{path.resolve().name}." for path in downloaded)
    for leftover in scan_cache_dir(constants.HF_HUB_CACHE).incomplete_files:
        if leftover.file_path.name.startswith(blobs):
            leftover.file_path.unlink(missing_ok=True)


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    """Turn the hub client's many errors into one that says what to do."""
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:
        raise LoadError(
            f"It is gated. Accept its terms at {constants.ENDPOINT}/{repo}, then run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise LoadError("It has no such revision.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise LoadError(
            "There is no such folder, and no such model on the Hugging Face hub. "
            "If it is private, run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.HfHubHTTPError as error:
        status = f"{error.response.status_code} {error.response.reason_phrase}"
        raise LoadError(f"It is not in the cache, and the hub answered {status}. Check the name.") from error
    except (errors.HTTPError, errors.XetDownloadError, OSError) as error:  # type: ignore[attr-defined]
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise LoadError(
                f"The cache at {constants.HF_HUB_CACHE} cannot be written: {error.strerror}. "
                "Set HF_HUB_CACHE to another folder."
            ) from error
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise LoadError(f"It is not in the cache, and downloading from {constants.ENDPOINT} failed: {cause}") from error
