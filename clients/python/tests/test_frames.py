import pandas
import pyarrow
import pytest

from staffa import Mutation, StaffaError


def test_rows_of_several_regions_become_one_table_in_key_order(table):
    table.put("z", {"f:b": b"\xff"})
    table.put("a", {"f:a": "old"}, timestamp=1)
    table.put("a", {"f:a": "1", "g:é": ""})
    table.put("b", {"f:b": "2"})
    assert table.to_arrow(versions=3).to_pydict() == {
        "row_key": [b"a", b"b", b"z"],
        "f:a": [b"1", None, None],
        "f:b": [None, b"2", b"\xff"],
        "g:é": [b"", None, None],
    }
    assert table.to_pandas(start="b", stop="d", text=True).to_dict() == {"f:b": {"b": "2"}}
    assert table.to_arrow(prefix="none").to_pydict() == {"row_key": []}
    with pytest.raises(ValueError, match="'f:b' is not UTF-8"):
        table.to_pandas(text=True)


def test_a_frame_of_many_pages_comes_back(table):
    keys = [f"{letter}{number:04}" for letter in "adz" for number in range(1500)]
    frame = pandas.DataFrame({"f:n": range(len(keys)), "g:text": "x" * 1000}, pandas.Index(keys, name="row_key"))
    assert table.write_frame(frame) == len(keys)
    assert table.to_pandas(text=True).to_dict() == frame.astype(str).to_dict()


def test_other_types_become_text_and_a_null_makes_no_cell(table):
    columns = {"id": [1, 2, 3], "x": [1.5, 1234567890123456, None], "raw": [b"\xff", b"", None]}
    frame = pandas.DataFrame(columns).assign(kind=pandas.Categorical(["a", "a", None]))
    assert table.write_frame(frame, family="f", key="id") == 2
    assert {row.key: dict(row) for row in table.scan()} == {
        b"1": {b"f:kind": b"a", b"f:raw": b"\xff", b"f:x": b"1.5"},
        b"2": {b"f:kind": b"a", b"f:raw": b"", b"f:x": b"1234567890123456"},
    }


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pandas.DataFrame({"f:a": [1]}), "give `key`"),
        (pandas.DataFrame({"row_key": ["a", None], "f:a": [1, 2]}), "missing in some rows"),
        (pandas.DataFrame({"row_key": ["a"], "a": [1]}), "give `family`"),
        (pyarrow.table({"row_key": ["a"], "f:a": [[1]]}), "'f:a' of type list"),
        (pandas.DataFrame({"row_key": ["a"], "f:a": [pandas.Timedelta("1s")]}), "no text form"),
        (pandas.DataFrame({"row_key": ["a"], "f:a": [pandas.Period("2027-01")]}), "no text form"),
        (pyarrow.table({"row_key": ["a"], "other:a": [1]}), "row b'a': .*other"),
    ],
)
def test_a_frame_that_cannot_be_written_says_why(table, frame, cause):
    with pytest.raises((ValueError, TypeError, StaffaError), match=cause):
        table.write_frame(frame)
    assert table.count() == 0


def test_data_in_qualifiers_is_refused_before_it_fills_memory(table):
    table.batch(Mutation(f"r{number}").put(f"f:{number}", "") for number in range(10_001))
    with pytest.raises(ValueError, match="over 10000 different columns"):
        table.to_arrow()
