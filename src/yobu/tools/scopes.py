"""The names that a postponed annotation may use. Python keeps only those of the module."""

import inspect
import sys
from contextlib import suppress
from typing import Any


def names_around(thing: Any) -> dict[str, Any]:
    """For a function or class: the names of the functions that enclose it, while they run, and of its own class."""
    code = inspect.unwrap(getattr(thing, "__func__", thing))
    qualified, module = getattr(code, "__qualname__", ""), sys.modules.get(getattr(code, "__module__", ""))
    names: dict[str, Any] = {}
    frame = inspect.currentframe() if "<locals>" in qualified else None
    while frame := frame and frame.f_back:
        in_module = frame.f_globals.get("__name__") == code.__module__
        if in_module and qualified.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            names = dict(frame.f_locals) | names
    if inspect.isfunction(code):
        for name, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                names[name] = cell.cell_contents
    around = (vars(module) if module else {}) | names
    for owner in _classes_around(thing, qualified, around):
        names[owner.__name__] = owner
        # A method called `list` or `date` must not hide the type.
        names |= {name: value for name, value in vars(owner).items() if _may_be_a_type(value)}
    return names


def _classes_around(thing: Any, qualified: str, names: dict[str, Any]) -> list[type]:
    """Outermost first."""
    found = []
    for name in qualified.rpartition("<locals>.")[2].split(".")[:-1]:
        if isinstance(outer := names.get(name), type):
            found.append(outer)
            names = dict(vars(outer))
    if isinstance(owner := getattr(thing, "__self__", thing), type) or inspect.ismethod(thing):
        found += reversed((owner if isinstance(owner, type) else type(owner)).__mro__[:-1])
    return found


def _may_be_a_type(value: Any) -> bool:
    return isinstance(value, type) or type(value).__module__ in ("typing", "typing_extensions") or _is_composed(value)


def _is_composed(value: Any) -> bool:
    """As `list[int]` and `int | None` are."""
    return type(value).__module__ == "types" and hasattr(value, "__args__")
