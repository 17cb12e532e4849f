import java.io.IOException;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.client.coprocessor.*;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.protobuf.ProtobufUtil;
import org.apache.hadoop.hbase.protobuf.generated.ClientProtos.MutationProto.MutationType;
import org.apache.hadoop.hbase.protobuf.generated.MultiRowMutationProtos.*;
import org.apache.hadoop.hbase.util.Bytes;

/** Uses the endpoints, split policies and codecs that ship with HBase, and prints what it gets. Usage: Extensions QUORUM */
public final class Extensions {
  private static final String HBASE = "org.apache.hadoop.hbase.";
  private static final byte[] F = Common.F;
  private static final byte[] LONGS = b("long");
  private static final byte[] DOUBLES = b("double");
  private static final byte[] DECIMALS = b("decimal");

  private Extensions() {}

  private static byte[] b(String text) {
    return Common.bytes(text);
  }

  interface Call {
    Object run() throws Throwable;
  }

  /** AggregationClient declares Throwable. */
  static Object call(Call call) throws Exception {
    try {
      return call.run();
    } catch (Throwable thrown) {
      throw new Exception(thrown);
    }
  }

  private static void show(String name, Call call) {
    try {
      System.out.println(name + ": " + call.run());
    } catch (Throwable thrown) {
      System.out.println(name + ": refused");
    }
  }

  public static void main(String[] arguments) throws Exception {
    Configuration configuration = Common.configuration(arguments[0]);
    configuration.setInt("hbase.client.retries.number", 3);
    TableName name = TableName.valueOf("extensions");
    try (Connection connection = ConnectionFactory.createConnection(configuration);
        Admin admin = connection.getAdmin();
        Table table = connection.getTable(name)) {
      TableDescriptorBuilder schema = Common.table(name).setCoprocessor(HBASE + "coprocessor.AggregateImplementation");
      admin.createTable(schema.setCoprocessor(HBASE + "coprocessor.MultiRowMutationEndpoint").build(), new byte[][] {b("r3"), b("r7")});
      aggregates(new AggregationClient(connection), table);
      severalRows(table);
      codecs(configuration, name);
      splits(connection, admin, "Disabled", Common.table(TableName.valueOf("never_split")).setRegionSplitPolicyClassName(HBASE + "regionserver.DisabledRegionSplitPolicy"));
      splits(connection, admin, "KeyPrefix", Common.table(TableName.valueOf("by_prefix")).setRegionSplitPolicyClassName(HBASE + "regionserver.KeyPrefixRegionSplitPolicy").setValue("KeyPrefixRegionSplitPolicy.prefix_length", "2"));
      splits(connection, admin, "Delimited", Common.table(TableName.valueOf("by_delimiter")).setValue("hbase.regionserver.region.split_restriction.type", "DelimitedKeyPrefix").setValue("hbase.regionserver.region.split_restriction.delimiter", "_"));
      admin.disableTable(name);
      admin.deleteTable(name);
    }
  }

  private static void aggregates(AggregationClient client, Table table) throws Exception {
    for (long n = 0; n < 10; n++) {
      Put put = new Put(b("r" + n)).addColumn(F, LONGS, Bytes.toBytes(n * n - 5)).addColumn(F, DOUBLES, Bytes.toBytes(n / 4.0));
      table.put(put.addColumn(F, DECIMALS, Bytes.toBytes(new BigDecimal(n + ".25"))));
    }
    // An interpreter passes over a value of another width.
    table.put(new Put(b("r5x")).addColumn(F, LONGS, b("text")));
    LongColumnInterpreter longs = new LongColumnInterpreter();
    Scan all = new Scan().addColumn(F, LONGS);
    Scan some = new Scan(all).withStartRow(b("r2")).withStopRow(b("r5"));
    Scan filtered = new Scan(all).setFilter(new RowFilter(CompareOperator.EQUAL, new RegexStringComparator("[68]$")));
    for (Scan scan : List.of(all, some, filtered, new Scan(all).withStartRow(b("s")))) {
      show("count", () -> client.rowCount(table, longs, scan));
      show("min", () -> client.min(table, longs, scan));
      show("max", () -> client.max(table, longs, scan));
      show("sum", () -> client.sum(table, longs, scan));
      // HBase counts one row too many in a region whose last rows are filtered out.
      if (scan != filtered) {
        show("mean", () -> client.avg(table, longs, scan));
        show("deviation", () -> client.std(table, longs, scan));
      }
    }
    show("count of rows", () -> client.rowCount(table, longs, new Scan()));
    show("median", () -> client.median(table, longs, new Scan(some)));
    show("sum of doubles", () -> client.sum(table, new DoubleColumnInterpreter(), new Scan().addColumn(F, DOUBLES)));
    show("sum of decimals", () -> client.sum(table, new BigDecimalColumnInterpreter(), new Scan().addColumn(F, DECIMALS)));
    show("no such family", () -> client.sum(table, longs, new Scan().addFamily(b("none"))));
  }

  static Object mutateRows(Table table, List<Mutation> mutations) throws Exception {
    MutateRowsRequest.Builder request = MutateRowsRequest.newBuilder();
    for (Mutation mutation : mutations) {
      request.addMutationRequest(ProtobufUtil.toMutation(mutation instanceof Put ? MutationType.PUT : MutationType.DELETE, mutation));
    }
    return MultiRowMutationService.newBlockingStub(table.coprocessorService(mutations.get(0).getRow())).mutateRows(null, request.build()).getProcessed();
  }

  private static void severalRows(Table table) throws IOException {
    show("one region", () -> mutateRows(table, List.of(new Put(b("a")).addColumn(F, F, F), new Delete(b("r1")))));
    show("two regions", () -> mutateRows(table, List.of(new Put(b("b")).addColumn(F, F, F), new Delete(b("r9")))));
    show("no such family", () -> mutateRows(table, List.of(new Delete(b("r2")), new Put(b("c")).addColumn(LONGS, F, F))));
    show("rows", () -> Common.keys(table.getScanner(new Scan())));
  }

  private static void codecs(Configuration base, TableName name) throws IOException {
    String compressor = "hbase.client.rpc.compressor=org.apache.hadoop.io.compress.";
    for (String setting : List.of("hbase.client.rpc.codec=" + HBASE + "codec.KeyValueCodecWithTags", compressor + "GzipCodec", compressor + "DefaultCodec")) {
      Configuration configuration = new Configuration(base);
      configuration.set(setting.split("=")[0], setting.split("=")[1]);
      try (Connection connection = ConnectionFactory.createConnection(configuration); Table table = connection.getTable(name)) {
        table.put(List.of(new Put(b("z")).addColumn(F, F, b(setting.repeat(9999))), new Put(b("y")).addColumn(F, F, F)));
        show(setting, () -> List.of(table.get(new Get(b("z"))).value().length, Common.keys(table.getScanner(new Scan())).size()));
      }
    }
  }

  private static void splits(Connection connection, Admin admin, String policy, TableDescriptorBuilder builder) throws Exception {
    TableDescriptor schema = builder.build();
    TableName name = schema.getTableName();
    admin.createTable(schema);
    try (Table table = connection.getTable(name)) {
      table.put(List.of(new Put(b("abc_1")).addColumn(F, F, F), new Put(b("xyz_2")).addColumn(F, F, F)));
    }
    show(policy, () -> admin.splitRegionAsync(admin.getRegions(name).get(0).getRegionName(), b("mno_5")).get() == null);
    List<String> starts = new ArrayList<>();
    admin.getRegions(name).forEach(region -> starts.add(Bytes.toString(region.getStartKey())));
    show(policy, () -> starts);
    admin.disableTable(name);
    admin.deleteTable(name);
  }
}
