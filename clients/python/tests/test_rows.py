import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

import staffa
from staffa import BatchError, Cell, Get, Mutation, StaffaError
from staffa.v1 import admin_pb2, table_pb2


def test_the_readmes_program(staffa_client, monkeypatch, capsys):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    monkeypatch.setattr(staffa, "connect", lambda: staffa_client)
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    assert capsys.readouterr().out == "b'London'\n"


def test_bytes_stay_bytes_and_text_is_utf8(table):
    table.put(b"\xff\0", {"f:é": "ø", "f:": b"", "g:a:b": b"\xff"})
    assert table.get(b"\xff\0") == {b"f:": b"", "f:é".encode(): "ø".encode(), b"g:a:b": b"\xff"}
    assert table.get(b"\xff\0", columns="f:") == {b"f:": b""}
    assert not table.get("absent")
    with pytest.raises(TypeError, match="not int"):
        table.put("r", {"f:n": 5})
    with pytest.raises(ValueError, match="family:qualifier"):
        table.put("r", {"n": "5"})
    with pytest.raises(TypeError, match="unknown option 'colums'"):
        table.get("r", colums="f")


def test_versions_deletes_and_conditions(table):
    for timestamp in (1, 2, 3):
        table.put("r", {"f:a": str(timestamp), "g:b": "x"}, timestamp=timestamp)
    table.mutate(Mutation("r").delete_version("f:a"))
    assert table.get("r", columns=["f"], versions=3, min_timestamp=2).cells == [Cell(b"f", b"a", 2, b"2")]
    assert not table.mutate(Mutation("r").put("f:a", "no").if_equal("f:a", None)).applied
    assert table.mutate(Mutation("r").append("f:a", "!").if_equal("f:a", "2")).row["f:a"] == b"2!"
    assert [table.increment("r", "f:n", amount) for amount in (2, -5)] == [2, -3]
    with pytest.raises(StaffaError):
        table.delete("r", [])
    table.delete("r", ["g", "f:n"])
    assert list(table.get("r")) == [b"f:a"]
    table.delete("r")
    assert not table.get("r")


def test_scans_and_filters(table):
    table.batch(Mutation(key).put("f:v", f"it's {key}") for key in ["a", "ab", "d", "z"])

    def keys(**options):
        return b" ".join(row.key for row in table.scan(**options))

    assert keys() == b"a ab d z"
    assert keys(prefix="a", reversed=True) == b"ab a"
    assert keys(start="ab", stop="z", limit=5) == b"ab d"
    wanted = staffa.quote("binary:it's d")
    assert keys(filter=f"ValueFilter(=, {wanted})") == b"d"
    assert table.count(start="b") == 2


def test_a_batch_keeps_each_rows_order_and_names_its_failures(table):
    items = [Mutation("r").increment("f:n"), Get("r"), Mutation("s").put("other:q", ""), Mutation("r").increment("f:n")]
    with pytest.raises(BatchError, match="1 of 4 items failed; item 2") as failure:
        table.batch(items)
    assert failure.value.errors[2].kind == "FAMILY_NOT_FOUND"
    assert [failure.value.results[index].row.counter("f:n") for index in (0, 1, 3)] == [1, 1, 2]


def test_a_batch_that_breaks_off_says_what_was_applied(table):
    items = [Mutation("a").increment("f:n"), Mutation("b").put("f:v", bytes(65 << 20)), Mutation("c").put("f:v", "")]
    with pytest.raises(BatchError, match="2 of 3 items failed; item 1") as failure:
        table.batch(items)
    assert failure.value.results[0].applied and failure.value.errors[2].kind == "CANCELLED"
    assert [row.key for row in table.scan()] == [b"a"]


def test_a_request_for_a_stream_is_refused_by_call(staffa_client):
    with pytest.raises(TypeError, match="answered by a stream"):
        staffa_client.call(table_pb2.ScanRequest(table="t"))


def test_a_batch_can_be_larger_than_a_request_or_an_answer(table):
    values = {f"{number:02}": bytes([number]) * (1 << 20) for number in range(24)}
    table.batch(Mutation(key).put("f:v", value) for key, value in values.items())
    assert [result.row["f:v"] for result in table.batch(map(Get, values))] == list(values.values())


def test_the_change_stream_goes_on_from_a_token(table):
    table.put("r", {"f:a": "1"})
    first = list(table.changes())
    table.delete("r", "f:a")
    later = [change for batch in table.changes(first[-1].token) for change in batch.changes]
    assert [dict(change.rows[0]) for batch in first for change in batch.changes] == [{b"f:a": b"1"}]
    assert [(change.kind, change.rows[0].cells[0].marker) for change in later] == [("WRITE", "DELETE_COLUMN")]
    with pytest.raises(StaffaError) as failure:
        list(table.changes(datetime(2001, 1, 1, tzinfo=UTC)))
    assert failure.value.kind == "OUTSIDE_HISTORY"


def test_administration(staffa_client, table):
    db = staffa_client
    table.put("r", {"f:a": "1"})
    db.create_snapshot("t", "s")
    db.truncate_table("t")
    db.create_namespace("n")
    db.clone_snapshot("s", "n:copy")
    assert (table.count(), db.table("n:copy").count(), db.list_snapshots()) == (0, 1, ["s"])
    db.alter_table("t", {"h": {"TTL": 60}}, delete_families="g", settings={"READONLY": True})
    schema = db.describe_table("t")
    assert (list(schema.families), schema.families[b"h"]["TTL"]) == ([b"f", b"h"], "60")
    assert schema.settings["READONLY"] == "true"
    with pytest.raises(StaffaError) as failure:
        db.create_table("t", "f")
    assert failure.value.kind == "TABLE_EXISTS"
    db.disable_table("t")
    db.drop_table("t")
    assert db.list_tables("n") == ["n:copy"] and "t" not in db.list_tables()
    assert len(db.call(admin_pb2.ListRegionsRequest(table="n:copy")).regions) == 3
