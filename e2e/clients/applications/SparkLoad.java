import java.util.HashMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.spark.JavaHBaseContext;
import org.apache.hadoop.hbase.spark.KeyFamilyQualifier;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Pair;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;

/** Bulk loads 1,000 rows into the table `loaded`, with the family f, and reads them back. Usage: SparkLoad QUORUM FOLDER */
public final class SparkLoad {
  private SparkLoad() {}

  private static Pair<KeyFamilyQualifier, byte[]> cell(int number) {
    byte[] row = Bytes.toBytes(String.format("r%04d", number));
    return new Pair<>(new KeyFamilyQualifier(row, Bytes.toBytes("f"), Bytes.toBytes("n")), Bytes.toBytes(number));
  }

  public static void main(String[] arguments) throws Exception {
    System.setProperty("spark.ui.enabled", "false");
    JavaSparkContext spark = new JavaSparkContext("local[2]", "load");
    spark.setLogLevel("WARN");
    Configuration configuration = HBaseConfiguration.create();
    configuration.set("hbase.zookeeper.quorum", arguments[0]);
    TableName table = TableName.valueOf("loaded");

    JavaRDD<Integer> numbers = spark.parallelize(IntStream.range(0, 1000).boxed().collect(Collectors.toList()));
    new JavaHBaseContext(spark, configuration)
        .bulkLoad(numbers, table, SparkLoad::cell, arguments[1], new HashMap<>(), false, HConstants.DEFAULT_MAX_FILE_SIZE);
    BulkLoadHFiles.create(configuration).bulkLoad(table, new Path(arguments[1]));

    long rows = 0;
    long sum = 0;
    try (Connection connection = ConnectionFactory.createConnection(configuration)) {
      for (Result row : connection.getTable(table).getScanner(new Scan())) {
        rows++;
        sum += Bytes.toInt(row.value());
      }
    }
    System.out.println(rows + " rows, which add up to " + sum);
    spark.stop();
    System.exit(0);
  }
}
