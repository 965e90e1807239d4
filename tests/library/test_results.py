"""What a tool returns reaches the model as its data."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest

import yobu
from yobu.testing import scripted_model

CALL = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'


def shown(result):
    with scripted_model(CALL, "Done.") as model:
        return model.run("Go", [yobu.tool(lambda: result, name="f")], withhold=False).calls[0].text


def test_rows_of_a_database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("select 1 as id, 2 as id, '東' as name, x'ff' as photo").fetchall()
    assert shown({"rows": rows}) == r"""{"rows": [{"id": 1, "id (2)": 2, "name": "東", "photo": "b'\\xff'"}]}"""


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (np.array([[0.1, 2]], np.float32), "[[0.1, 2.0]]"),
        ({"n": np.int64(2**62 + 1), "ok": np.True_}, '{"n": 4611686018427387905, "ok": true}'),
        (np.array(["2031-02-03T04:05"], "datetime64[ns]"), '["2031-02-03T04:05:00.000000000"]'),
        (np.array([(1, "a")], [("n", int), ("s", "U1")]), '[{"n": 1, "s": "a"}]'),
        (MappingProxyType({"price": Decimal("19.90")}), '{"price": "19.90"}'),
        ({"a": 1}.items(), '[["a", 1]]'),
    ],
)
def test_arrays_and_other_collections(result, text):
    assert shown(result) == text


def test_tables():
    pd = pytest.importorskip("pandas")
    days = pd.to_datetime(["2031-02-03", None])
    table = pd.DataFrame({"id": [2**62 + 1, 2], "note": ["x" * 80, None], "day": days, "kg": [0.5, np.nan]})
    assert shown(table) == (
        f'[{{"id": 4611686018427387905, "note": "{"x" * 80}", "day": "2031-02-03T00:00:00", "kg": 0.5}}, '
        '{"id": 2, "note": null, "day": null, "kg": null}]'
    )
    assert shown(table.set_index("id")[["kg"]].tail(1)) == '[{"id": 2, "kg": null}]'
    assert shown(pd.DataFrame({"kg": [1]}, index=[2031])) == '[{"index": 2031, "kg": 1}]'
    assert shown(table[["kg"]].sum()) == '{"kg": 0.5}'
    assert shown(table["kg"]) == "[0.5, null]"
