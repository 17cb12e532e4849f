//! What a client of Thrift 1 sends.

use bytes::Bytes;

use crate::codec::{calls, structs};
use crate::options::Attributes;

structs! {
    struct FamilyDescriptor {
        1 name: Bytes,
        2 versions: i32 = 3,
        3 compression: Option<String>,
        4 in_memory: bool = false,
        5 bloom_filter: Option<String>,
        6 _bloom_vector_size: Option<i32>,
        7 _bloom_hashes: Option<i32>,
        8 block_cache: bool = false,
        9 ttl_seconds: i32 = i32::MAX,
    }
    struct Change { 1 is_delete: bool = false, 2 column: Bytes, 3 value: Option<Bytes>, 4 is_durable: bool = true }
    struct RowChanges { 1 row: Bytes, 2 changes: Vec<Change> }
    struct Increment { 1 table: Bytes, 2 row: Bytes, 3 column: Bytes, 4 amount: i64 = 0 }
    struct Append { 1 table: Bytes, 2 row: Bytes, 3 columns: Vec<Bytes>, 4 values: Vec<Bytes> }
    struct ScanOptions {
        1 start: Bytes = Bytes::new(),
        2 stop: Bytes = Bytes::new(),
        3 before: Option<i64>,
        4 columns: Vec<Bytes>,
        5 _caching: Option<i32>,
        6 filter: Option<Bytes>,
        7 batch: Option<i32>,
        8 sorts_columns: bool = false,
        9 reversed: bool = false,
        10 cache_blocks: bool = true,
    }
}

calls! {
    GetCells { table: Bytes, row: Bytes, column: Bytes, before: Option<i64>, versions: i32 = 1, _attributes: Attributes } =
        "get"(1 table, 2 row, 3 column, 4 _attributes)
        | "getVer"(1 table, 2 row, 3 column, 4 versions, 5 _attributes)
        | "getVerTs"(1 table, 2 row, 3 column, 4 before, 5 versions, 6 _attributes) needs before;
    GetRow { table: Bytes, row: Bytes, columns: Vec<Bytes>, before: Option<i64>, _attributes: Attributes } =
        "getRow"(1 table, 2 row, 3 _attributes)
        | "getRowWithColumns"(1 table, 2 row, 3 columns, 4 _attributes)
        | "getRowTs"(1 table, 2 row, 3 before, 4 _attributes) needs before
        | "getRowWithColumnsTs"(1 table, 2 row, 3 columns, 4 before, 5 _attributes) needs before;
    GetRows { table: Bytes, rows: Vec<Bytes>, columns: Vec<Bytes>, before: Option<i64>, _attributes: Attributes } =
        "getRows"(1 table, 2 rows, 3 _attributes)
        | "getRowsWithColumns"(1 table, 2 rows, 3 columns, 4 _attributes)
        | "getRowsTs"(1 table, 2 rows, 3 before, 4 _attributes) needs before
        | "getRowsWithColumnsTs"(1 table, 2 rows, 3 columns, 4 before, 5 _attributes) needs before;

    MutateRow { table: Bytes, row: Bytes, changes: Vec<Change>, timestamp: Option<i64>, attributes: Attributes } =
        "mutateRow"(1 table, 2 row, 3 changes, 4 attributes)
        | "mutateRowTs"(1 table, 2 row, 3 changes, 4 timestamp, 5 attributes) needs timestamp;
    MutateRows { table: Bytes, rows: Vec<RowChanges>, timestamp: Option<i64>, attributes: Attributes } =
        "mutateRows"(1 table, 2 rows, 3 attributes)
        | "mutateRowsTs"(1 table, 2 rows, 3 timestamp, 4 attributes) needs timestamp;
    Delete { table: Bytes, row: Bytes, column: Option<Bytes>, timestamp: Option<i64>, _attributes: Attributes } =
        "deleteAll"(1 table, 2 row, 3 column, 4 _attributes) needs column
        | "deleteAllTs"(1 table, 2 row, 3 column, 4 timestamp, 5 _attributes) needs column timestamp
        | "deleteAllRow"(1 table, 2 row, 3 _attributes)
        | "deleteAllRowTs"(1 table, 2 row, 3 timestamp, 4 _attributes) needs timestamp;
    AtomicIncrement { table: Bytes, row: Bytes, column: Bytes, amount: i64 = 0 } =
        "atomicIncrement"(1 table, 2 row, 3 column, 4 amount);
    Increment { increment: Increment } = "increment"(1 increment);
    IncrementRows { increments: Vec<Increment> } = "incrementRows"(1 increments);
    Append { append: Append } = "append"(1 append);
    CheckAndPut { table: Bytes, row: Bytes, column: Bytes, value: Bytes = Bytes::new(), put: Change, attributes: Attributes } =
        "checkAndPut"(1 table, 2 row, 3 column, 5 value, 6 put, 7 attributes);

    OpenScan { table: Bytes, options: ScanOptions, attributes: Attributes } =
        "scannerOpenWithScan"(1 table, 2 options, 3 attributes);
    OpenRange {
        table: Bytes,
        start: Bytes = Bytes::new(),
        stop: Bytes = Bytes::new(),
        prefix: Option<Bytes>,
        columns: Vec<Bytes>,
        before: Option<i64>,
        attributes: Attributes,
    } = "scannerOpen"(1 table, 2 start, 3 columns, 4 attributes)
        | "scannerOpenWithStop"(1 table, 2 start, 3 stop, 4 columns, 5 attributes)
        | "scannerOpenWithPrefix"(1 table, 2 prefix, 3 columns, 4 attributes)
        | "scannerOpenTs"(1 table, 2 start, 3 columns, 4 before, 5 attributes) needs before
        | "scannerOpenWithStopTs"(1 table, 2 start, 3 stop, 4 columns, 5 before, 6 attributes) needs before;
    ReadScanner { id: i32, count: i32 = 1 } = "scannerGet"(1 id) | "scannerGetList"(1 id, 2 count);
    CloseScanner { id: i32 } = "scannerClose"(1 id);

    CreateTable { table: Bytes, families: Vec<FamilyDescriptor> } = "createTable"(1 table, 2 families);
    DeleteTable { table: Bytes } = "deleteTable"(1 table);
    EnableTable { table: Bytes } = "enableTable"(1 table);
    DisableTable { table: Bytes } = "disableTable"(1 table);
    IsEnabled { table: Bytes } = "isTableEnabled"(1 table);
    Compact { name: Bytes } = "compact"(1 name) | "majorCompact"(1 name);
    TableNames {} = "getTableNames"();
    TableStates {} = "getTableNamesWithIsTableEnabled"();
    Families { table: Bytes } = "getColumnDescriptors"(1 table);
    Regions { table: Bytes } = "getTableRegions"(1 table);
    Region { meta_key: Bytes } = "getRegionInfo"(1 meta_key);
    ServerType {} = "getThriftServerType"();
    ClusterId {} = "getClusterId"();
}
