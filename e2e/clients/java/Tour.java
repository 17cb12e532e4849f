import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.regionserver.NoSuchColumnFamilyException;
import org.apache.hadoop.hbase.replication.ReplicationPeerConfig;
import org.apache.hadoop.hbase.snapshot.UnknownSnapshotException;
import org.apache.hadoop.hbase.util.Bytes;

/** Each part of the client's API, blocking and then async, in any release. Usage: Tour QUORUM [KEY=VALUE...] */
public final class Tour {
  private static final byte[] F = Common.F;
  private static final byte[] G = Common.G;
  private static final byte[] Q = Common.Q;
  private static final TableName NAME = TableName.valueOf("tour:t");
  private static final TableName ABSENT = TableName.valueOf("tour:absent");

  private Tour() {}

  private static byte[] b(String text) {
    return Common.bytes(text);
  }

  private static Put put(String row, String value) {
    return new Put(b(row)).addColumn(F, Q, b(value));
  }

  public static void main(String[] arguments) throws Exception {
    Configuration configuration = Common.configuration(arguments[0]);
    Arrays.stream(arguments).skip(1).map(pair -> pair.split("=", 2)).forEach(pair -> configuration.set(pair[0], pair[1]));
    try (Connection connection = ConnectionFactory.createConnection(configuration);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(NAME)) {
      schemas(admin);
      rows(table);
      batches(connection, table);
      scans(table);
      refusals(connection, admin, table);
      regions(connection, admin, table);
      snapshots(connection, admin, table);
      lifeCycle(admin, table);
    }
    // With no codec, the async client fails before it sends a batch.
    if (!"".equals(configuration.get("hbase.client.default.rpc.codec"))) {
      try (AsyncConnection connection = ConnectionFactory.createAsyncConnection(configuration).get()) {
        async(connection);
      }
    }
    System.out.println("ok");
  }

  private static void schemas(Admin admin) throws Exception {
    admin.createNamespace(NamespaceDescriptor.create("tour").addConfiguration("old", "1").build());
    admin.modifyNamespace(NamespaceDescriptor.create("tour").addConfiguration("new", "2").build());
    Common.same(admin.getNamespaceDescriptor("tour").getConfiguration(), Map.of("new", "2"));
    Common.same(List.of(admin.listNamespaces()), List.of("default", "hbase", "tour"));

    admin.createTable(Common.table(NAME).setValue("owner", "ops").setMaxFileSize(1L << 30).build(), new byte[][] {b("m")});
    Common.same(List.of(admin.tableExists(NAME), admin.isTableAvailable(NAME), admin.tableExists(ABSENT)), List.of(true, true, false));
    Common.same(List.of(admin.listTableNames(Pattern.compile("tour:.*"))), List.of(NAME));
    Common.same(List.of(admin.listTableNamesByNamespace("tour")), List.of(NAME));

    admin.addColumnFamily(NAME, ColumnFamilyDescriptorBuilder.newBuilder(b("h")).setTimeToLive(60).build());
    Common.same(admin.getDescriptor(NAME).getColumnFamily(b("h")).getTimeToLive(), 60);
    admin.modifyColumnFamily(NAME, ColumnFamilyDescriptorBuilder.newBuilder(b("h")).setMaxVersions(9).build());
    ColumnFamilyDescriptor family = admin.getDescriptor(NAME).getColumnFamily(b("h"));
    Common.same(List.of(family.getMaxVersions(), family.getTimeToLive()), List.of(9, Integer.MAX_VALUE));
    admin.deleteColumnFamily(NAME, b("h"));
    admin.modifyTable(TableDescriptorBuilder.newBuilder(admin.getDescriptor(NAME)).setValue("team", "data").build());
    TableDescriptor table = admin.getDescriptor(NAME);
    Common.same(List.of(table.getValue("owner"), table.getValue("team"), table.getMaxFileSize()), List.of("ops", "data", 1L << 30));
    Common.same(Common.families(table), List.of("f", "g"));
  }

  private static void rows(Table table) throws Exception {
    table.put(new Put(b("a")).addColumn(F, Q, 1, b("one")).addColumn(F, Q, 2, b("two")));
    Common.same(table.get(new Get(b("a")).readAllVersions()).size(), 2);
    table.delete(new Delete(b("a")).addColumn(F, Q));
    Common.same(Bytes.toString(table.get(new Get(b("a"))).value()), "one");
    Common.same(List.of(table.exists(new Get(b("a"))), table.exists(new Get(b("b")))), List.of(true, false));
    Common.same(table.incrementColumnValue(b("n"), F, Q, 5) + table.incrementColumnValue(b("n"), F, Q, 1), 11L);
    Common.same(Bytes.toString(table.append(new Append(b("a")).addColumn(F, Q, b("+"))).value()), "one+");

    CheckAndMutate once = CheckAndMutate.newBuilder(b("c")).ifNotExists(F, Q).build(put("c", "first"));
    Common.same(List.of(table.checkAndMutate(once).isSuccess(), table.checkAndMutate(once).isSuccess()), List.of(true, false));
    Common.same(table.checkAndMutate(once).getResult(), null);
    CheckAndMutate.Builder isFirst = CheckAndMutate.newBuilder(b("c")).ifEquals(F, Q, b("first"));
    Common.same(table.checkAndMutate(isFirst.build(put("c", "first"))).getResult(), null);
    Common.same(table.checkAndMutate(isFirst.build(new Append(b("c")).addColumn(F, Q, b("")))).getResult().size(), 1);
    RowMutations both = RowMutations.of(List.of(new Delete(b("c")).addFamily(F), new Increment(b("c")).addColumn(G, Q, 7)));
    Common.same(Bytes.toLong(table.mutateRow(both).value()), 7L);
    Common.same(table.get(new Get(b("c"))).size(), 1);
    table.delete(List.of(new Delete(b("a")), new Delete(b("c")), new Delete(b("n"))).stream().collect(java.util.stream.Collectors.toList()));
  }

  private static void batches(Connection connection, Table table) throws Exception {
    try (BufferedMutator mutator = connection.getBufferedMutator(NAME)) {
      for (char letter = 'a'; letter <= 'z'; letter++) {
        mutator.mutate(put("" + letter, "v" + letter));
      }
    }
    Object[] results = new Object[3];
    List<Row> actions = List.of(new Get(b("z")), new Put(b("a")).addColumn(b("nope"), Q, Q), put("b", "vb"));
    Common.refused(NoSuchColumnFamilyException.class, "nope", () -> table.batch(actions, results));
    Common.same(List.of(Bytes.toString(((Result) results[0]).value()), results[2] instanceof Result), List.of("vz", true));
  }

  private static void scans(Table table) throws Exception {
    Scan across = new Scan().withStartRow(b("k"), false).withStopRow(b("n"), true).setCaching(2);
    Common.same(Common.keys(table.getScanner(across)), List.of("l", "m", "n"));
    Common.same(Common.keys(table.getScanner(new Scan().withStartRow(b("n")).setReversed(true).setLimit(3))), List.of("n", "m", "l"));
    Filter either = new FilterList(FilterList.Operator.MUST_PASS_ONE, new PrefixFilter(b("c")), new ValueFilter(CompareOperator.EQUAL, new RegexStringComparator("[xy]$")));
    Common.same(Common.keys(table.getScanner(new Scan().setFilter(either))), List.of("c", "x", "y"));
    var pattern = new org.apache.hadoop.hbase.util.Pair<>(b("d?"), new byte[] {0, 1});
    Common.same(Common.keys(table.getScanner(new Scan().setFilter(new FuzzyRowFilter(List.of(pattern))))), List.of("d"));

    // Wider than one answer, so it comes in pieces.
    Put wide = new Put(b("wide"));
    for (int column = 0; column < 500; column++) {
      wide.addColumn(G, Bytes.toBytes(column), new byte[10_000]);
    }
    table.put(wide);
    Common.same(table.getScanner(new Scan().addFamily(G)).next().size(), 500);
    Common.same(Common.keys(table.getScanner(new Scan().addFamily(G).setBatch(200))).size(), 3);
    table.delete(new Delete(b("wide")));
    try (ResultScanner scanner = table.getScanner(new Scan().setCaching(1))) {
      scanner.next();
      scanner.renewLease();
      Common.same(Common.keys(scanner).size(), 25);
    }
  }

  /** A filter of the user's own. */
  public static final class Own extends FilterBase {}

  private static void refusals(Connection connection, Admin admin, Table table) throws Exception {
    Common.refused(TableNotFoundException.class, "absent", () -> connection.getTable(ABSENT).get(new Get(Q)));
    Common.refused(TableExistsException.class, "tour:t", () -> admin.createTable(Common.table(NAME).build()));
    Common.refused(NamespaceNotFoundException.class, "none", () -> admin.getNamespaceDescriptor("none"));
    Common.refused(TableNotDisabledException.class, "tour:t", () -> admin.deleteTable(NAME));
    Common.refused(InvalidFamilyOperationException.class, "", () -> admin.deleteColumnFamily(NAME, b("none")));
    Common.refused(DoNotRetryIOException.class, "bytes wide", () -> table.incrementColumnValue(b("a"), F, Q, 1));
    Common.refused(DoNotRetryIOException.class, "Tour$Own", () -> table.get(new Get(Q).setFilter(new Own())));
    Common.refused(DoNotRetryIOException.class, "coprocessors", () -> admin.createTable(Common.table(ABSENT).setCoprocessor("my.Observer").build()));
    Common.refused(IOException.class, "none", () -> admin.isProcedureFinished("none", "none", Map.of()));
    Common.same(admin.isProcedureFinished("flush-table-proc", ABSENT.getNameAsString(), Map.of()), false);
    Common.refused(UnknownSnapshotException.class, "none", () -> admin.isSnapshotFinished(new SnapshotDescription("none", NAME)));
    Common.refused(DoNotRetryIOException.class, "peer none does not exist", () -> admin.removeReplicationPeer("none"));
    peers(admin);
  }

  private static void peers(Admin admin) throws Exception {
    var config = ReplicationPeerConfig.newBuilder().setClusterKey("127.0.0.1:1:/hbase").setReplicateAllUserTables(false).setSerial(true);
    admin.addReplicationPeer("tour", config.setNamespaces(Set.of("other")).build(), false);
    admin.appendReplicationPeerTableCFs("tour", Map.of(ABSENT, List.of("f")));
    ReplicationPeerConfig stored = admin.getReplicationPeerConfig("tour");
    Common.same(List.of(stored.getNamespaces(), stored.getTableCFsMap(), stored.isSerial()), List.of(Set.of("other"), Map.of(ABSENT, List.of("f")), true));
    Common.same(admin.listReplicationPeers(Pattern.compile("t.*")).get(0).isEnabled(), false);
    admin.enableReplicationPeer("tour");
    Common.same(admin.listReplicationPeers().get(0).isEnabled(), true);
    admin.removeReplicationPeer("tour");
    Common.same(admin.listReplicationPeers(), List.of());
    Common.refused(DoNotRetryIOException.class, "endpoint", () -> admin.addReplicationPeer("own", config.setReplicationEndpointImpl("my.Endpoint").build()));
  }

  private static void regions(Connection connection, Admin admin, Table table) throws Exception {
    RegionLocator locator = connection.getRegionLocator(NAME);
    Common.same(Bytes.toString(locator.getRegionLocation(b("x")).getRegion().getStartKey()), "m");
    admin.flush(NAME);
    admin.majorCompact(NAME);
    Common.eventually(() -> admin.getCompactionState(NAME), CompactionState.NONE);
    admin.split(NAME, b("f"));
    Common.eventually(() -> admin.getRegions(NAME).size(), 3);
    admin.splitRegionAsync(admin.getRegions(NAME).get(2).getRegionName(), b("t")).get(1, TimeUnit.MINUTES);
    List<RegionInfo> regions = admin.getRegions(NAME);
    byte[][] middle = {regions.get(1).getEncodedNameAsBytes(), regions.get(2).getEncodedNameAsBytes()};
    admin.mergeRegionsAsync(middle, false).get(1, TimeUnit.MINUTES);
    Common.same(admin.getRegions(NAME).stream().map(region -> Bytes.toString(region.getStartKey())).toList(), List.of("", "f", "t"));
    // The table still knows the regions that it began with.
    Common.same(Common.keys(table.getScanner(new Scan())).size(), 26);
    Common.same(Common.keys(table.getScanner(new Scan().setReversed(true))).size(), 26);

    Common.same(List.of(admin.balancerSwitch(false, true), admin.isBalancerEnabled(), admin.balance()), List.of(true, false, false));
    ClusterMetrics metrics = admin.getClusterMetrics();
    Common.same(metrics.getTableRegionStatesCount().get(NAME).getOpenRegions(), 3);
    HRegionLocation first = locator.getRegionLocation(b("a"), true);
    admin.flushRegion(first.getRegion().getRegionName());
    Common.same(admin.getRegionMetrics(first.getServerName(), NAME).isEmpty(), false);
    for (ServerName server : metrics.getLiveServerMetrics().keySet()) {
      admin.move(first.getRegion().getEncodedNameAsBytes(), server);
      Common.same(admin.getClusterMetrics().getLiveServerMetrics().get(server).getRegionMetrics().containsKey(first.getRegion().getRegionName()), true);
      Common.same(Bytes.toString(table.get(new Get(b("a"))).value()), "va");
    }
    // After the last key that a region can hold, wherever the next region is.
    admin.split(NAME, b("c\0"));
    Common.eventually(() -> admin.getRegions(NAME).size(), 4);
    for (ServerName server : metrics.getLiveServerMetrics().keySet()) {
      admin.move(admin.getRegions(NAME).get(1).getEncodedNameAsBytes(), server);
      Common.same(Common.keys(table.getScanner(new Scan().withStartRow(b("c"), false).setLimit(1))), List.of("d"));
    }
    Common.same(List.of(admin.balancerSwitch(true, true), admin.balance()), List.of(false, true));
  }

  private static void snapshots(Connection connection, Admin admin, Table table) throws Exception {
    TableName clone = TableName.valueOf("tour:clone");
    List<String> keys = Common.keys(table.getScanner(new Scan()));
    admin.snapshot("before", NAME);
    table.put(put("after", "the snapshot"));
    admin.cloneSnapshot("before", clone);
    Common.same(Common.keys(connection.getTable(clone).getScanner(new Scan())), keys);
    admin.disableTable(clone);
    admin.deleteTable(clone);
    admin.disableTable(NAME);
    admin.restoreSnapshot("before");
    admin.enableTable(NAME);
    Common.same(Common.keys(table.getScanner(new Scan())), keys);
    Common.same(admin.listSnapshots().get(0).getTableName(), NAME);
    admin.deleteSnapshot("before");
    Common.refused(org.apache.hadoop.hbase.snapshot.SnapshotDoesNotExistException.class, "before", () -> admin.deleteSnapshot("before"));
  }

  private static void lifeCycle(Admin admin, Table table) throws Exception {
    admin.disableTable(NAME);
    Common.same(admin.isTableDisabled(NAME), true);
    Common.refused(TableNotEnabledException.class, "tour:t", () -> table.get(new Get(Q)));
    admin.enableTable(NAME);
    Common.same(table.exists(new Get(Q)), true);
    admin.disableTable(NAME);
    admin.truncateTable(NAME, true);
    Common.same(List.of(Common.keys(table.getScanner(new Scan())).size(), admin.getRegions(NAME).size()), List.of(0, 4));
    admin.disableTable(NAME);
    admin.deleteTable(NAME);
    Common.refused(TableNotFoundException.class, "tour:t", () -> table.get(new Get(Q)));
  }

  private static void async(AsyncConnection connection) throws Exception {
    AsyncAdmin admin = connection.getAdmin();
    admin.createTable(Common.table(NAME).build(), new byte[][] {b("b"), b("c")}).get();
    AsyncTable<AdvancedScanResultConsumer> table = connection.getTable(NAME);
    table.putAll(List.of(put("a", "1"), put("b", "2"))).get();
    try (AsyncBufferedMutator mutator = connection.getBufferedMutator(NAME)) {
      CompletableFuture<Void> written = mutator.mutate(put("c", "3"));
      mutator.flush();
      written.get();
    }
    Common.same(Common.keys(table.getAll(List.of(new Get(b("c")), new Get(b("a")))).get()), List.of("c", "a"));
    Common.same(table.incrementColumnValue(b("d"), F, Q, 2).get(), 2L);
    Common.same(table.checkAndMutate(CheckAndMutate.newBuilder(b("d")).ifEquals(F, Q, Bytes.toBytes(2L)).build(new Delete(b("d")))).get().isSuccess(), true);
    Common.same(Common.keys(table.scanAll(new Scan()).get()), List.of("a", "b", "c"));
    Common.same(Common.keys(table.scanAll(new Scan().setReversed(true)).get()), List.of("c", "b", "a"));
    Common.same(connection.getRegionLocator(NAME).getAllRegionLocations().get().size(), 3);
    admin.flush(NAME).get();
    admin.compact(NAME).get();
    admin.split(NAME, b("bb")).get();
    Common.same(admin.getRegions(NAME).get().size(), 4);
    admin.disableTable(NAME).get();
    Common.refused(TableNotEnabledException.class, "tour:t", () -> table.get(new Get(Q)).get());
    admin.deleteTable(NAME).get();
    admin.deleteNamespace("tour").get();
    Common.same(admin.tableExists(NAME).get(), false);
  }
}
