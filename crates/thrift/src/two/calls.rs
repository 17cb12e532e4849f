//! What a client of Thrift 2 sends.

use bytes::Bytes;
use staffa_hbase::schema::Pairs;

use crate::codec::{calls, structs};
use crate::options::Attributes;

structs! {
    struct Times { 1 min: i64, 2 max: i64 }
    struct Labels { 1 labels: Vec<Bytes> }
    struct Visibility { 1 expression: Bytes = Bytes::new() }
    struct Column { 1 family: Bytes, 2 qualifier: Option<Bytes>, 3 timestamp: Option<i64> }
    struct Cell {
        1 family: Bytes,
        2 qualifier: Bytes,
        3 value: Bytes,
        4 timestamp: Option<i64>,
        5 tags: Bytes = Bytes::new(),
        6 kind: Option<i8>,
    }
    struct Amount { 1 family: Bytes, 2 qualifier: Bytes, 3 amount: i64 = 1 }

    struct Get {
        1 row: Bytes,
        2 columns: Vec<Column>,
        3 timestamp: Option<i64>,
        4 times: Option<Times>,
        5 versions: i32 = 1,
        6 filter_text: Option<Bytes>,
        7 _attributes: Attributes,
        8 labels: Option<Labels>,
        9 _consistency: Option<i32>,
        10 replica: Option<i32>,
        11 cache_blocks: bool = true,
        12 family_limit: Option<i32>,
        13 family_offset: Option<i32>,
        14 existence_only: bool = false,
        15 filter_object: Option<Bytes>,
    }
    struct Scan {
        1 start: Bytes = Bytes::new(),
        2 stop: Bytes = Bytes::new(),
        3 columns: Vec<Column>,
        4 _caching: Option<i32>,
        5 versions: i32 = 1,
        6 times: Option<Times>,
        7 filter_text: Option<Bytes>,
        8 batch: Option<i32>,
        9 attributes: Attributes,
        10 labels: Option<Labels>,
        11 reversed: bool = false,
        12 cache_blocks: bool = true,
        13 family_times: Vec<(Bytes, Times)>,
        14 _read_type: Option<i32>,
        15 limit: Option<i32>,
        16 _consistency: Option<i32>,
        17 replica: Option<i32>,
        18 filter_object: Option<Bytes>,
    }

    struct Put {
        1 row: Bytes,
        2 cells: Vec<Cell>,
        3 timestamp: Option<i64>,
        5 attributes: Attributes,
        6 durability: i32 = 0,
        7 visibility: Option<Visibility>,
    }
    struct Delete {
        1 row: Bytes,
        2 columns: Vec<Column>,
        3 timestamp: Option<i64>,
        4 kind: i32 = 1,
        6 _attributes: Attributes,
        7 durability: i32 = 0,
    }
    struct Increment {
        1 row: Bytes,
        2 amounts: Vec<Amount>,
        4 attributes: Attributes,
        5 durability: i32 = 0,
        6 visibility: Option<Visibility>,
        7 wants_result: Option<bool>,
    }
    struct Append {
        1 row: Bytes,
        2 cells: Vec<Cell>,
        3 attributes: Attributes,
        4 durability: i32 = 0,
        5 visibility: Option<Visibility>,
        6 wants_result: Option<bool>,
    }
    struct Change { 1 put: Option<Put>, 2 delete: Option<Delete> }
    struct RowChanges { 1 row: Bytes, 2 changes: Vec<Change> }

    struct Name { 1 namespace: Bytes = Bytes::new(), 2 qualifier: Bytes }
    struct FamilyDescriptor {
        1 name: Bytes,
        2 values: Pairs,
        3 configuration: Pairs,
        4 block_bytes: Option<i32>,
        5 bloom_filter: Option<i32>,
        6 compression: Option<i32>,
        7 dfs_replication: Option<i16>,
        8 encoding: Option<i32>,
        9 keep_deleted_cells: Option<i32>,
        10 versions: Option<i32>,
        11 min_versions: Option<i32>,
        12 scope: Option<i32>,
        13 ttl_seconds: Option<i32>,
        14 block_cache: Option<bool>,
        15 cache_blooms: Option<bool>,
        16 cache_data: Option<bool>,
        17 cache_index: Option<bool>,
        18 compress_tags: Option<bool>,
        19 evict_on_close: Option<bool>,
        20 in_memory: Option<bool>,
    }
    struct TableDescriptor { 1 name: Name, 2 families: Vec<FamilyDescriptor>, 3 values: Pairs, 4 durability: Option<i32> }
    struct NamespaceDescriptor { 1 name: String, 2 properties: Vec<(String, String)> }
}

calls! {
    Exists { table: Bytes, get: Get } = "exists"(1 table, 2 get);
    ExistsAll { table: Bytes, gets: Vec<Get> } = "existsAll"(1 table, 2 gets);
    Get { table: Bytes, get: Get } = "get"(1 table, 2 get);
    GetAll { table: Bytes, gets: Vec<Get> } = "getMultiple"(1 table, 2 gets);

    Put { table: Bytes, put: Put } = "put"(1 table, 2 put);
    PutAll { table: Bytes, puts: Vec<Put> } = "putMultiple"(1 table, 2 puts);
    Delete { table: Bytes, delete: Delete } = "deleteSingle"(1 table, 2 delete);
    DeleteAll { table: Bytes, deletes: Vec<Delete> } = "deleteMultiple"(1 table, 2 deletes);
    Increment { table: Bytes, increment: Increment } = "increment"(1 table, 2 increment);
    Append { table: Bytes, append: Append } = "append"(1 table, 2 append);
    MutateRow { table: Bytes, changes: RowChanges } = "mutateRow"(1 table, 2 changes);
    Checked {
        table: Bytes,
        row: Bytes,
        family: Bytes,
        qualifier: Bytes,
        operator: Option<i32>,
        value: Bytes = Bytes::new(),
        put: Option<Put>,
        delete: Option<Delete>,
        changes: Option<RowChanges>,
    } = "checkAndPut"(1 table, 2 row, 3 family, 4 qualifier, 5 value, 6 put) needs put
        | "checkAndDelete"(1 table, 2 row, 3 family, 4 qualifier, 5 value, 6 delete) needs delete
        | "checkAndMutate"(1 table, 2 row, 3 family, 4 qualifier, 5 operator, 6 value, 7 changes) needs operator changes;

    OpenScanner { table: Bytes, scan: Scan } = "openScanner"(1 table, 2 scan);
    ReadScanner { id: i32, count: i32 = 1 } = "getScannerRows"(1 id, 2 count);
    CloseScanner { id: i32 } = "closeScanner"(1 id);
    ScanOnce { table: Bytes, scan: Scan, count: i32 = 1 } = "getScannerResults"(1 table, 2 scan, 3 count);

    Region { table: Bytes, row: Bytes, _reload: bool = false } = "getRegionLocation"(1 table, 2 row, 3 _reload);
    Regions { table: Bytes } = "getAllRegionLocations"(1 table);
    Describe { table: Name } = "getTableDescriptor"(1 table);
    DescribeAll { tables: Vec<Name> } = "getTableDescriptors"(1 tables);
    ListTables { namespace: Option<String>, pattern: Option<String>, with_system: bool = false } =
        "getTableDescriptorsByPattern"(1 pattern, 2 with_system)
        | "getTableNamesByPattern"(1 pattern, 2 with_system)
        | "getTableDescriptorsByNamespace"(1 namespace) needs namespace
        | "getTableNamesByNamespace"(1 namespace) needs namespace;
    TableExists { table: Name } = "tableExists"(1 table);
    IsEnabled { table: Name } = "isTableEnabled"(1 table);
    IsDisabled { table: Name } = "isTableDisabled"(1 table);
    IsAvailable { table: Name, split_keys: Vec<Bytes> } =
        "isTableAvailable"(1 table) | "isTableAvailableWithSplit"(1 table, 2 split_keys);

    CreateTable { descriptor: TableDescriptor, split_keys: Vec<Bytes> } = "createTable"(1 descriptor, 2 split_keys);
    ModifyTable { descriptor: TableDescriptor } = "modifyTable"(1 descriptor);
    DeleteTable { table: Name } = "deleteTable"(1 table);
    TruncateTable { table: Name, preserve_splits: bool } = "truncateTable"(1 table, 2 preserve_splits);
    EnableTable { table: Name } = "enableTable"(1 table);
    DisableTable { table: Name } = "disableTable"(1 table);
    AddFamily { table: Name, family: FamilyDescriptor } = "addColumnFamily"(1 table, 2 family);
    ModifyFamily { table: Name, family: FamilyDescriptor } = "modifyColumnFamily"(1 table, 2 family);
    DeleteFamily { table: Name, name: Bytes } = "deleteColumnFamily"(1 table, 2 name);

    CreateNamespace { descriptor: NamespaceDescriptor } = "createNamespace"(1 descriptor);
    ModifyNamespace { descriptor: NamespaceDescriptor } = "modifyNamespace"(1 descriptor);
    DeleteNamespace { name: String } = "deleteNamespace"(1 name);
    DescribeNamespace { name: String } = "getNamespaceDescriptor"(1 name);
    DescribeNamespaces {} = "listNamespaceDescriptors"();
    ListNamespaces {} = "listNamespaces"();

    ServerType {} = "getThriftServerType"();
    ClusterId {} = "getClusterId"();
}
