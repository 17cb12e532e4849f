import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.client.coprocessor.AggregationClient;
import org.apache.hadoop.hbase.client.coprocessor.LongColumnInterpreter;

/** Counts rows through a connection that still knows the regions from before a split and a merge. Usage: StaleAggregate QUORUM */
public final class StaleAggregate {
  private StaleAggregate() {}

  public static void main(String[] arguments) throws Throwable {
    Configuration configuration = Common.configuration(arguments[0]);
    TableName name = TableName.valueOf("stale");
    try (Connection stale = ConnectionFactory.createConnection(configuration);
        Connection other = ConnectionFactory.createConnection(configuration);
        Admin admin = other.getAdmin();
        Table table = stale.getTable(name)) {
      admin.createTable(Common.table(name).build(), new byte[][] {Common.bytes("m"), Common.bytes("t")});
      for (char letter = 'a'; letter <= 'z'; letter++) {
        table.put(new Put(Common.bytes("" + letter)).addColumn(Common.F, Common.Q, Common.Q));
      }
      List<RegionInfo> regions = admin.getRegions(name);
      admin.splitRegionAsync(regions.get(0).getRegionName(), Common.bytes("c")).get();
      admin.mergeRegionsAsync(new byte[][] {regions.get(1).getEncodedNameAsBytes(), regions.get(2).getEncodedNameAsBytes()}, false).get();
      System.out.println(new AggregationClient(stale).rowCount(table, new LongColumnInterpreter(), new Scan()));
    }
  }
}
