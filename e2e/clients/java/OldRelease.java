import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.VersionInfo;

/** A tour in the API of every release from 1.1, which prints what it gets. Usage: OldRelease QUORUM NAMESPACE */
public final class OldRelease {
  private static final byte[] F = {'f'};
  private static final byte[] Q = {'q'};
  /** HBase 2 refuses the calls with which 1.x splits a region and clones a snapshot. */
  private static final boolean IS_TWO = !VersionInfo.getVersion().startsWith("1.");

  private OldRelease() {}

  private static byte[] b(String text) {
    return Bytes.toBytes(text);
  }

  private static Put put(String row, String value) {
    return new Put(b(row)).addColumn(F, Q, b(value));
  }

  private static void show(String name, Object value) {
    System.out.println(name + ": " + value);
  }

  public static void main(String[] arguments) throws Exception {
    // Some 1.x releases cannot parse a later Java's version.
    System.setProperty("java.version", "1.8.0");
    Configuration configuration = HBaseConfiguration.create();
    String[] quorum = arguments[0].split(":");
    configuration.set("hbase.zookeeper.quorum", quorum[0]);
    configuration.set("hbase.zookeeper.property.clientPort", quorum[1]);
    TableName name = TableName.valueOf(arguments[1], "t");
    try (Connection connection = ConnectionFactory.createConnection(configuration);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(name)) {
      schemas(admin, name);
      rows(table);
      scans(table);
      checks(table);
      snapshots(connection, admin, table);
      regions(connection, admin, table);
      lifeCycle(admin, table);
    }
  }

  private interface Call {
    Object run() throws Exception;
  }

  private static void refused(String name, Call call) {
    try {
      show(name, call.run());
    } catch (Exception thrown) {
      show(name, thrown.getClass().getSimpleName());
    }
  }

  /** Some releases return from a command before it is done. */
  private static void eventually(String name, Call call, Object wanted) throws Exception {
    for (int tries = 0; tries < 600 && !wanted.equals(call.run()); tries++) {
      Thread.sleep(100);
    }
    show(name, call.run());
  }

  private static void schemas(Admin admin, TableName name) throws Exception {
    String namespace = name.getNamespaceAsString();
    admin.createNamespace(NamespaceDescriptor.create(namespace).addConfiguration("team", "data").build());
    eventually("has namespace", () -> List.of(admin.listNamespaceDescriptors()).toString().contains(namespace), true);
    show("namespace", admin.getNamespaceDescriptor(namespace).getConfiguration());
    HTableDescriptor schema = new HTableDescriptor(name);
    schema.addFamily(new HColumnDescriptor(F));
    admin.createTable(schema, new byte[][] {b("d"), b("h")});
    show("state", List.of(admin.tableExists(name), admin.isTableEnabled(name), admin.isTableDisabled(name), admin.isTableAvailable(name)));
    show("tables", List.of(admin.listTableNamesByNamespace(namespace)));
    refused("create again", () -> {
      admin.createTable(schema);
      return "";
    });
    refused("state of none", () -> admin.isTableEnabled(TableName.valueOf(namespace, "none")));

    HColumnDescriptor family = new HColumnDescriptor("g");
    admin.addColumn(name, family);
    eventually("families", () -> admin.getTableDescriptor(name).getColumnFamilies().length, 2);
    family.setTimeToLive(3600);
    admin.modifyColumn(name, family);
    eventually("ttl", () -> admin.getTableDescriptor(name).getFamily(b("g")).getTimeToLive(), 3600);
    admin.deleteColumn(name, b("g"));
    eventually("families", () -> admin.getTableDescriptor(name).getColumnFamilies().length, 1);
    eventually("regions to alter", () -> admin.getAlterStatus(name).getFirst(), 0);
  }

  private static void regions(Connection connection, Admin admin, Table table) throws Exception {
    TableName name = table.getName();
    admin.flush(name);
    if (IS_TWO) {
      admin.split(name, b("j"));
    }
    eventually("regions", () -> admin.getTableRegions(name).size(), IS_TWO ? 4 : 3);
    show("after a split", keys(table.getScanner(new Scan())));
    show("located", Bytes.toString(connection.getRegionLocator(name).getRegionLocation(b("k"), true).getRegionInfo().getStartKey()));
    admin.majorCompact(name);
    eventually("compaction", () -> String.valueOf(admin.getCompactionState(name)), "NONE");
    show("balancer", List.of(admin.setBalancerRunning(false, true), admin.setBalancerRunning(true, true)));
    show("has servers", admin.getClusterStatus().getServersSize() > 0);
  }

  private static void snapshots(Connection connection, Admin admin, Table table) throws Exception {
    String snapshot = table.getName().getNamespaceAsString();
    TableName clone = TableName.valueOf(snapshot, "clone");
    admin.snapshot(snapshot, table.getName());
    show("snapshots", admin.listSnapshots(snapshot).size());
    if (IS_TWO) {
      admin.cloneSnapshot(snapshot, clone);
      show("clone", keys(connection.getTable(clone).getScanner(new Scan())));
      admin.disableTable(clone);
      admin.deleteTable(clone);
    }
    admin.deleteSnapshot(snapshot);
  }

  private static void lifeCycle(Admin admin, Table table) throws Exception {
    TableName name = table.getName();
    admin.disableTable(name);
    show("disabled", List.of(admin.isTableEnabled(name), admin.isTableDisabled(name)));
    admin.enableTable(name);
    show("enabled", List.of(admin.isTableEnabled(name), admin.isTableDisabled(name)));
    admin.disableTable(name);
    admin.truncateTable(name, false);
    eventually("truncated", () -> admin.isTableAvailable(name), true);
    show("rows left", keys(table.getScanner(new Scan())));
    admin.disableTable(name);
    admin.deleteTable(name);
    admin.deleteNamespace(name.getNamespaceAsString());
    show("exists", admin.tableExists(name));
  }

  private static void rows(Table table) throws Exception {
    List<Put> puts = new ArrayList<>();
    for (char letter = 'a'; letter <= 'l'; letter++) {
      puts.add(put("" + letter, "v" + letter));
    }
    table.put(puts.remove(0));
    table.put(puts);
    show("get", Bytes.toString(table.get(new Get(b("a"))).value()));
    show("exists", table.exists(new Get(b("b"))) + " " + table.exists(new Get(b("z"))));
    show("gets", keys(List.of(table.get(List.of(new Get(b("k")), new Get(b("c")))))));
    show("increment", table.incrementColumnValue(b("z"), F, Q, 5));
    table.delete(new Delete(b("z")));
    show("append", Bytes.toString(table.append(new Append(b("a")).add(F, Q, b("+"))).value()));
  }

  private static void scans(Table table) throws Exception {
    // A page that ends with its region makes old releases ask once more.
    for (int caching : new int[] {1, 3, 4, 100}) {
      show("scan by " + caching, keys(table.getScanner(new Scan().setCaching(caching))));
    }
    show("range", keys(table.getScanner(new Scan(b("b"), b("f")))));
    show("small", keys(table.getScanner(new Scan(b("b"), b("j")).setSmall(true))));
    show("reversed", keys(table.getScanner(new Scan().setReversed(true))));
    show("prefix", keys(table.getScanner(new Scan().setFilter(new PrefixFilter(b("e"))))));
    show("page", keys(table.getScanner(new Scan().setFilter(new PageFilter(2)))));
  }

  private static void checks(Table table) throws Exception {
    for (int attempt = 0; attempt < 2; attempt++) {
      show("check and put", table.checkAndPut(b("m"), F, Q, null, put("m", "first")));
    }
    for (int attempt = 0; attempt < 2; attempt++) {
      RowMutations both = new RowMutations(b("m"));
      both.add(put("m", "second"));
      both.add(new Delete(b("m")).addColumns(F, F));
      show("check and mutate", table.checkAndMutate(b("m"), F, Q, CompareFilter.CompareOp.EQUAL, b("first"), both));
    }
    RowMutations last = new RowMutations(b("m"));
    last.add(put("m", "third"));
    table.mutateRow(last);
    show("check and delete", table.checkAndDelete(b("m"), F, Q, b("third"), new Delete(b("m"))));
  }

  private static String keys(Iterable<Result> rows) {
    StringBuilder keys = new StringBuilder();
    rows.forEach(row -> keys.append(Bytes.toString(row.getRow())));
    return keys.toString();
  }
}
