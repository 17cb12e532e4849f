"""Arrow tables and DataFrames. Only this module needs pyarrow."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

try:
    import pyarrow as pa
    import pyarrow.compute as pc
except ImportError as error:
    raise ImportError("this needs pyarrow: install staffa[arrow] or staffa[pandas]") from error

from staffa._operations import Mutation
from staffa._rows import Text, to_bytes
from staffa.v1 import table_pb2 as pb

if TYPE_CHECKING:
    import pandas

KEY_COLUMN = "row_key"
# More is a table with data in its qualifiers, whose frame would be almost all nulls.
MAX_COLUMNS = 10_000
_WRITE_ROWS = 2000


def _array(array: pb.BinaryArray) -> pa.Array:
    offsets = array.offsets
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(array.data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) // 4 - 1, buffers)


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"the rows have over {MAX_COLUMNS} different columns; give `columns`, or use scan()")


def page(batch: pb.ColumnBatch) -> pa.Table:
    _check_width(len(batch.columns))
    keys = _array(batch.keys)
    arrays = {KEY_COLUMN: keys}
    for column in batch.columns:
        values = _array(column.values)
        if rows := column.rows:
            indexes = pa.Array.from_buffers(pa.int32(), len(values), [None, pa.py_buffer(rows)])
            values = pc.scatter(values, indexes, max_index=len(keys) - 1)
        # Latin-1 keeps any two names apart until the pages are joined.
        arrays[(column.family + b":" + column.qualifier).decode("latin-1")] = values
    return pa.table(arrays)


def joined(pages: list[pa.Table], text: bool) -> pa.Table:
    names = sorted({name for page in pages for name in page.column_names[1:]})
    _check_width(len(names))
    empty = pa.schema([(name, pa.binary()) for name in [KEY_COLUMN, *names]]).empty_table()
    table = pa.concat_tables([empty, *pages], promote_options="default")
    table = table.rename_columns(
        [name.encode("latin-1").decode(errors="backslashreplace") for name in table.column_names]
    )
    return pa.table(list(map(_text, table.columns, table.column_names)), table.column_names) if text else table


def _text(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise ValueError(f"the column {name!r} is not UTF-8; read it without text=True") from error


def to_pandas(table: pa.Table) -> "pandas.DataFrame":
    import pandas

    frame: pandas.DataFrame = table.to_pandas(types_mapper=pandas.ArrowDtype)
    return frame.set_index(KEY_COLUMN)


def mutations(frame: Any, family: Text | None, key: str | None) -> Iterator[Mutation]:
    """One for each row that has a value. The whole frame is checked before the first."""
    table, key = _keyed(frame, key)
    keys = _stored(table[key], key)
    if keys.null_count or pc.any(pc.equal(keys, b"")).as_py():
        raise ValueError(f"the key {key!r} is missing in some rows")
    table = table.drop_columns(key)
    names = [
        to_bytes(name) if family is None else to_bytes(family) + b":" + name.encode() for name in table.column_names
    ]
    if not all(b":" in name for name in names):
        raise ValueError("give `family`, or name each column family:qualifier")
    columns = list(map(_stored, table.columns, table.column_names))
    for start in range(0, len(keys), _WRITE_ROWS):
        for row, *values in zip(
            *(array.slice(start, _WRITE_ROWS).to_pylist() for array in [keys, *columns]), strict=True
        ):
            yield from _mutation(
                row, [(name, value) for name, value in zip(names, values, strict=True) if value is not None]
            )


def _mutation(row: bytes, cells: list[tuple[bytes, bytes]]) -> Iterable[Mutation]:
    mutation = Mutation(row)
    for name, value in cells:
        mutation.put(name, value)
    return [mutation] if cells else []


def _keyed(frame: Any, key: str | None) -> tuple[pa.Table, str]:
    if isinstance(frame, pa.Table):
        table, key = frame, key or KEY_COLUMN
    else:
        key = key or frame.index.name or KEY_COLUMN
        table = pa.Table.from_pandas(frame.reset_index(drop=not any(frame.index.names)), preserve_index=False)
    if key not in table.column_names:
        raise ValueError(f"there is no column {key!r}; give `key`, the column of row keys")
    return table, key


def _stored(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Bytes and text as they are, and any other type as its usual text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    refusal = TypeError(f"the column {name!r} of type {column.type} has no text form; convert it first")
    # Arrow would give the numbers behind these, without their unit.
    if pa.types.is_duration(column.type) or isinstance(column.type, pa.BaseExtensionType):
        raise refusal
    try:
        if pa.types.is_float64(column.type):
            column = _without_exponents(column)
        is_bytes = "binary" in str(column.type) and not pa.types.is_nested(column.type)
        return (column if is_bytes else column.cast(pa.large_string())).cast(pa.large_binary())
    except pa.ArrowException as error:
        raise refusal from error


def _without_exponents(floats: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas makes floats of integers that have a gap, and such an id must keep its digits."""
    is_whole = pc.and_(pc.equal(floats, pc.floor(floats)), pc.less(pc.abs(floats), 2.0**53))
    digits = pc.if_else(is_whole, floats, 0.0).cast(pa.int64()).cast(pa.large_string())
    return pc.if_else(is_whole, digits, floats.cast(pa.large_string()))
