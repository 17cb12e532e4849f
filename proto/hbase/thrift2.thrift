// Thrift 2, as Staffa serves it on port 9091. Names and numbers are those that HBase's clients use.

namespace py hbase

exception TIOError { 1: optional string message, 2: optional bool canRetry }
exception TIllegalArgument { 1: optional string message }

enum TThriftServerType { ONE = 1, TWO = 2 }

typedef map<binary, binary> Attributes

// Staffa refuses these two, unless they are empty.
struct TAuthorization { 1: optional list<string> labels }
struct TCellVisibility { 1: optional string expression }

// Reads.

enum TConsistency { STRONG = 1, TIMELINE = 2 }
enum TReadType { DEFAULT = 1, STREAM = 2, PREAD = 3 }

struct TTimeRange { 1: required i64 minStamp, 2: required i64 maxStamp }

// Only a delete looks at `timestamp`.
struct TColumn { 1: required binary family, 2: optional binary qualifier, 3: optional i64 timestamp }

struct TColumnValue {
  1: required binary family
  2: required binary qualifier
  3: required binary value
  4: optional i64 timestamp
  5: optional binary tags
  6: optional byte type
}

struct TResult {
  1: optional binary row
  2: required list<TColumnValue> columnValues
  3: optional bool stale = false
  4: optional bool partial = false
}

struct TGet {
  1: required binary row
  2: optional list<TColumn> columns
  3: optional i64 timestamp
  4: optional TTimeRange timeRange
  5: optional i32 maxVersions
  6: optional binary filterString
  7: optional Attributes attributes
  8: optional TAuthorization authorizations
  9: optional TConsistency consistency
  10: optional i32 targetReplicaId
  11: optional bool cacheBlocks
  12: optional i32 storeLimit
  13: optional i32 storeOffset
  14: optional bool existence_only
  15: optional binary filterBytes
}

struct TScan {
  1: optional binary startRow
  2: optional binary stopRow
  3: optional list<TColumn> columns
  4: optional i32 caching
  5: optional i32 maxVersions = 1
  6: optional TTimeRange timeRange
  7: optional binary filterString
  8: optional i32 batchSize
  9: optional Attributes attributes
  10: optional TAuthorization authorizations
  11: optional bool reversed
  12: optional bool cacheBlocks
  13: optional map<binary, TTimeRange> colFamTimeRangeMap
  14: optional TReadType readType
  15: optional i32 limit
  16: optional TConsistency consistency
  17: optional i32 targetReplicaId
  18: optional binary filterBytes
}

// Writes.

enum TDurability { USE_DEFAULT = 0, SKIP_WAL = 1, ASYNC_WAL = 2, SYNC_WAL = 3, FSYNC_WAL = 4 }
enum TDeleteType { DELETE_COLUMN = 0, DELETE_COLUMNS = 1, DELETE_FAMILY = 2, DELETE_FAMILY_VERSION = 3 }
enum TCompareOp { LESS = 0, LESS_OR_EQUAL = 1, EQUAL = 2, NOT_EQUAL = 3, GREATER_OR_EQUAL = 4, GREATER = 5, NO_OP = 6 }

struct TPut {
  1: required binary row
  2: required list<TColumnValue> columnValues
  3: optional i64 timestamp
  5: optional Attributes attributes
  6: optional TDurability durability
  7: optional TCellVisibility cellVisibility
}

// `timestamp` is for a whole row. Each column has its own.
struct TDelete {
  1: required binary row
  2: optional list<TColumn> columns
  3: optional i64 timestamp
  4: optional TDeleteType deleteType = TDeleteType.DELETE_COLUMNS
  6: optional Attributes attributes
  7: optional TDurability durability
}

struct TColumnIncrement { 1: required binary family, 2: required binary qualifier, 3: optional i64 amount = 1 }

struct TIncrement {
  1: required binary row
  2: required list<TColumnIncrement> columns
  4: optional Attributes attributes
  5: optional TDurability durability
  6: optional TCellVisibility cellVisibility
  7: optional bool returnResults
}

struct TAppend {
  1: required binary row
  2: required list<TColumnValue> columns
  3: optional Attributes attributes
  4: optional TDurability durability
  5: optional TCellVisibility cellVisibility
  6: optional bool returnResults
}

union TMutation { 1: TPut put, 2: TDelete deleteSingle }
struct TRowMutations { 1: required binary row, 2: required list<TMutation> mutations }

// Schemas and regions.

enum TBloomFilterType { NONE = 0, ROW = 1, ROWCOL = 2, ROWPREFIX_FIXED_LENGTH = 3 }
enum TCompressionAlgorithm { LZO = 0, GZ = 1, NONE = 2, SNAPPY = 3, LZ4 = 4, BZIP2 = 5, ZSTD = 6 }
enum TDataBlockEncoding { NONE = 0, PREFIX = 2, DIFF = 3, FAST_DIFF = 4, ROW_INDEX_V1 = 7 }
enum TKeepDeletedCells { FALSE = 0, TRUE = 1, TTL = 2 }

struct TTableName { 1: optional binary ns, 2: required binary qualifier }
struct TNamespaceDescriptor { 1: required string name, 2: optional map<string, string> configuration }

struct TColumnFamilyDescriptor {
  1: required binary name
  2: optional Attributes attributes
  3: optional map<string, string> configuration
  4: optional i32 blockSize
  5: optional TBloomFilterType bloomnFilterType
  6: optional TCompressionAlgorithm compressionType
  7: optional i16 dfsReplication
  8: optional TDataBlockEncoding dataBlockEncoding
  9: optional TKeepDeletedCells keepDeletedCells
  10: optional i32 maxVersions
  11: optional i32 minVersions
  12: optional i32 scope
  13: optional i32 timeToLive
  14: optional bool blockCacheEnabled
  15: optional bool cacheBloomsOnWrite
  16: optional bool cacheDataOnWrite
  17: optional bool cacheIndexesOnWrite
  18: optional bool compressTags
  19: optional bool evictBlocksOnClose
  20: optional bool inMemory
}

struct TTableDescriptor {
  1: required TTableName tableName
  2: optional list<TColumnFamilyDescriptor> columns
  3: optional Attributes attributes
  4: optional TDurability durability
}

struct THRegionInfo {
  1: required i64 regionId
  2: required binary tableName
  3: optional binary startKey
  4: optional binary endKey
  5: optional bool offline
  6: optional bool split
  7: optional i32 replicaId
}

struct TServerName { 1: required string hostName, 2: optional i32 port, 3: optional i64 startCode }
struct THRegionLocation { 1: required TServerName serverName, 2: required THRegionInfo regionInfo }

service THBaseService {
  // Reads. An absent row is a result without `row`.
  TResult get(1: binary table, 2: TGet tget) throws (1: TIOError io)
  list<TResult> getMultiple(1: binary table, 2: list<TGet> tgets) throws (1: TIOError io)
  bool exists(1: binary table, 2: TGet tget) throws (1: TIOError io)
  list<bool> existsAll(1: binary table, 2: list<TGet> tgets) throws (1: TIOError io)

  // Scans. An empty list is the end.
  i32 openScanner(1: binary table, 2: TScan tscan) throws (1: TIOError io)
  list<TResult> getScannerRows(1: i32 scannerId, 2: i32 numRows = 1) throws (1: TIOError io, 2: TIllegalArgument ia)
  void closeScanner(1: i32 scannerId) throws (1: TIOError io, 2: TIllegalArgument ia)
  list<TResult> getScannerResults(1: binary table, 2: TScan tscan, 3: i32 numRows = 1) throws (1: TIOError io)

  // Writes. Only those of one row are atomic.
  void put(1: binary table, 2: TPut tput) throws (1: TIOError io)
  void putMultiple(1: binary table, 2: list<TPut> tputs) throws (1: TIOError io)
  void deleteSingle(1: binary table, 2: TDelete tdelete) throws (1: TIOError io)
  list<TDelete> deleteMultiple(1: binary table, 2: list<TDelete> tdeletes) throws (1: TIOError io)
  TResult increment(1: binary table, 2: TIncrement tincrement) throws (1: TIOError io)
  TResult append(1: binary table, 2: TAppend tappend) throws (1: TIOError io)
  void mutateRow(1: binary table, 2: TRowMutations trowMutations) throws (1: TIOError io)

  // Writes on the condition `value OP stored`. No value asks whether the cell is missing.
  bool checkAndPut(1: binary table, 2: binary row, 3: binary family, 4: binary qualifier, 5: binary value, 6: TPut tput)
    throws (1: TIOError io)
  bool checkAndDelete(
    1: binary table, 2: binary row, 3: binary family, 4: binary qualifier, 5: binary value, 6: TDelete tdelete
  ) throws (1: TIOError io)
  bool checkAndMutate(
    1: binary table, 2: binary row, 3: binary family, 4: binary qualifier,
    5: TCompareOp compareOp, 6: binary value, 7: TRowMutations rowMutations
  ) throws (1: TIOError io)

  // Changing tables.
  void createTable(1: TTableDescriptor desc, 2: list<binary> splitKeys) throws (1: TIOError io)
  void modifyTable(1: TTableDescriptor desc) throws (1: TIOError io)
  void addColumnFamily(1: TTableName tableName, 2: TColumnFamilyDescriptor column) throws (1: TIOError io)
  void modifyColumnFamily(1: TTableName tableName, 2: TColumnFamilyDescriptor column) throws (1: TIOError io)
  void deleteColumnFamily(1: TTableName tableName, 2: binary column) throws (1: TIOError io)
  void disableTable(1: TTableName tableName) throws (1: TIOError io)
  void enableTable(1: TTableName tableName) throws (1: TIOError io)
  void truncateTable(1: TTableName tableName, 2: bool preserveSplits) throws (1: TIOError io)
  void deleteTable(1: TTableName tableName) throws (1: TIOError io)

  // Asking about tables. A pattern must match a whole name.
  bool tableExists(1: TTableName tableName) throws (1: TIOError io)
  bool isTableEnabled(1: TTableName tableName) throws (1: TIOError io)
  bool isTableDisabled(1: TTableName tableName) throws (1: TIOError io)
  bool isTableAvailable(1: TTableName tableName) throws (1: TIOError io)
  bool isTableAvailableWithSplit(1: TTableName tableName, 2: list<binary> splitKeys) throws (1: TIOError io)
  list<TTableName> getTableNamesByPattern(1: string regex, 2: bool includeSysTables) throws (1: TIOError io)
  list<TTableName> getTableNamesByNamespace(1: string name) throws (1: TIOError io)
  TTableDescriptor getTableDescriptor(1: TTableName table) throws (1: TIOError io)
  list<TTableDescriptor> getTableDescriptors(1: list<TTableName> tables) throws (1: TIOError io)
  list<TTableDescriptor> getTableDescriptorsByPattern(1: string regex, 2: bool includeSysTables) throws (1: TIOError io)
  list<TTableDescriptor> getTableDescriptorsByNamespace(1: string name) throws (1: TIOError io)
  THRegionLocation getRegionLocation(1: binary table, 2: binary row, 3: bool reload) throws (1: TIOError io)
  list<THRegionLocation> getAllRegionLocations(1: binary table) throws (1: TIOError io)

  // Namespaces.
  void createNamespace(1: TNamespaceDescriptor namespaceDesc) throws (1: TIOError io)
  void modifyNamespace(1: TNamespaceDescriptor namespaceDesc) throws (1: TIOError io)
  void deleteNamespace(1: string name) throws (1: TIOError io)
  list<string> listNamespaces() throws (1: TIOError io)
  TNamespaceDescriptor getNamespaceDescriptor(1: string name) throws (1: TIOError io)
  list<TNamespaceDescriptor> listNamespaceDescriptors() throws (1: TIOError io)

  TThriftServerType getThriftServerType()
  string getClusterId()
}
