import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.spark.HBaseContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;

/**
 * Copies a Parquet file into the table `readings`, with the family f, through hbase-spark, and asks both the same
 * questions. It prints those whose answers differ. Usage: SparkWhere QUORUM FILE
 */
public final class SparkWhere {
  private static final String FORMAT = "org.apache.hadoop.hbase.spark";
  private static final String MAPPING = "id STRING :key, site STRING f:site, small INT f:small, large LONG f:large, level DOUBLE f:level";
  private static final String[] CONDITIONS = {
    "id = 'r0500'", "id > 'r0100' AND id <= 'r0700'", "id < 'r0010' OR id >= 'r0990'", "id LIKE 'r03%'",
    "site = 'north'", "site > 'north'", "site LIKE 'so%'", "site IS NULL", "site IS NOT NULL",
    "small < -20", "small >= 0 AND small < 10", "large > 4000000000", "large <= -1", "level < -0.25", "level >= 0.5",
    "site = 'east' OR small = 7", "id >= 'r0400' AND (site = 'south' OR level > 0.9)", "small IN (1, 2, 3)", "site <> 'east'",
  };

  private SparkWhere() {}

  private static List<Row> readings() {
    Random random = new Random(1);
    String[] sites = {"east", "north", "south", null};
    List<Row> rows = new ArrayList<>();
    for (int n = 0; n < 1000; n++) {
      rows.add(RowFactory.create(String.format("r%04d", n), sites[random.nextInt(4)], random.nextInt(100) - 50, random.nextLong() >> 30, random.nextDouble() * 2 - 1));
    }
    return rows;
  }

  private static List<Row> answer(Dataset<Row> rows, String condition) {
    List<Row> found = new ArrayList<>(rows.where(condition).select("id", "site", "small", "large", "level").collectAsList());
    found.sort((one, other) -> one.getString(0).compareTo(other.getString(0)));
    return found;
  }

  public static void main(String[] arguments) {
    SparkSession spark = SparkSession.builder().master("local-cluster[2,1,600]").config("spark.executor.memory", "600m")
        .config("spark.ui.enabled", false).config("spark.driver.host", "127.0.0.1").getOrCreate();
    spark.sparkContext().setLogLevel("WARN");
    Configuration configuration = HBaseConfiguration.create();
    configuration.set("hbase.zookeeper.quorum", arguments[0]);
    new HBaseContext(spark.sparkContext(), configuration, null);

    StructType schema = StructType.fromDDL("id STRING, site STRING, small INT, large LONG, level DOUBLE");
    spark.createDataFrame(readings(), schema).write().parquet(arguments[1]);
    Dataset<Row> file = spark.read().parquet(arguments[1]);
    file.write().format(FORMAT).option("hbase.columns.mapping", MAPPING).option("hbase.table", "readings").save();
    Dataset<Row> table = spark.read().format(FORMAT).option("hbase.columns.mapping", MAPPING).option("hbase.table", "readings").load();
    int right = 0;
    for (String condition : CONDITIONS) {
      List<Row> wanted = answer(file, condition);
      List<Row> found = answer(table, condition);
      if (!wanted.isEmpty() && found.equals(wanted)) {
        right++;
      } else {
        System.out.println(condition + ": " + found.size() + " rows, where the file has " + wanted.size());
      }
    }
    // The driver is among them.
    System.out.println(right + " of " + CONDITIONS.length + " conditions, " + (spark.sparkContext().getExecutorMemoryStatus().size() - 1) + " executors");
    spark.stop();
    System.exit(0);
  }
}
