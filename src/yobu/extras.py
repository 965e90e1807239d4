"""The optional packages behind the engines."""

from importlib.util import find_spec

from yobu.errors import LoadError

_MODULES = {"gguf": ("llama_cpp",), "transformers": ("transformers", "torch")}


def require_extra(extra: str, reason: str) -> None:
    """Check, without importing anything, that an extra is installed."""
    if not all(map(find_spec, _MODULES[extra])):
        raise LoadError(f'{reason} It needs the {extra} extra. In your clone of yobu, run: pip install ".[{extra}]"')
