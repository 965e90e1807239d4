"""What a tool returned, as JSON."""

from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from pydantic_core import to_json

from yobu import exact


def jsonable(value: Any) -> Any:
    """The nearest JSON to any value. What has none becomes the text that Python would print."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # file names can hold lone surrogates
    try:
        return exact.loads(exact.with_digits(_serialised, value))
    except RecursionError:  # it holds itself
        return _printed(value)
    except Exception:  # binary data, and whatever the value's own methods raise. One such part spoils no other
        if isinstance(value, dict):
            return {jsonable(str(key)): jsonable(item) for key, item in value.items()}
        return list(map(jsonable, value)) if isinstance(value, list | tuple) else _printed(value)


def _serialised(value: Any) -> str:
    return to_json(value, fallback=lambda odd: jsonable(_plain(odd)), inf_nan_mode="strings").decode()


def _plain(value: Any) -> Any:
    """Rows, tables and arrays print as an address, or cut short. Libraries are known by their methods."""
    if isinstance(value, np.ndarray | np.generic):
        return _from_numpy(value)
    if hasattr(value, "iloc"):
        return _from_pandas(value)
    for method in ("to_dicts", "to_pylist", "_asdict", "tolist", "to_list"):  # Polars, Arrow, SQLAlchemy, torch
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Collection) and not isinstance(value, range):
        return _record(value.keys(), value) if hasattr(value, "keys") else list(value)
    return _public_attributes(value) or _printed(value)


def _public_attributes(value: Any) -> Any:
    """Of an object that would print as an address. Objects inside it are not opened, as they may lead anywhere."""
    if _printed(value) != object.__repr__(value) and type(value) is not SimpleNamespace:
        return None
    public = {name: each for name, each in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
    return exact.loads(to_json(public, fallback=_printed, inf_nan_mode="strings"))


def _from_numpy(value: Any) -> Any:
    if value.dtype.names:
        return list(value) if value.ndim else _record(value.dtype.names, value)
    if value.dtype.kind in "mM":  # as Python's numbers, these would be bare nanoseconds
        return list(value) if value.ndim else str(value)
    is_short = value.dtype.kind == "f" and value.dtype.itemsize < 8  # or 0.1 would be 0.10000000149011612
    return (value.astype(str).astype(float) if is_short else value).tolist()


def _from_pandas(table: Any) -> Any:
    """A table as a record for each row. Its index is kept, unless that only counts the rows."""
    cells = table.astype(object).where(table.notna(), None)
    is_counted = table.index.names == [None] and table.index.tolist() == list(range(len(table)))
    if table.ndim == 1:
        return cells.tolist() if is_counted else _record(cells.index, cells)
    cells = cells if is_counted else cells.reset_index(allow_duplicates=True)
    return [_record(cells.columns, row) for row in cells.itertuples(index=False, name=None)]


def _record(names: Any, cells: Any) -> dict[str, Any]:
    """Two columns of a join may have one name."""
    record: dict[str, Any] = {}
    for place, (name, cell) in enumerate(zip(map(str, names), cells, strict=True), 1):
        record[f"{name} ({place})" if name in record else name] = cell
    return record


def _printed(value: Any) -> Any:
    try:
        return jsonable(str(value))
    except Exception:
        return f"<{type(value).__name__}>"
