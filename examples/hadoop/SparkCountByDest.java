import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.io.ImmutableBytesWritable;
import org.apache.hadoop.hbase.mapreduce.TableInputFormat;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;

/** Prints how many of a table's rows have each f:dest: {@code SparkCountByDest TABLE}. */
public final class SparkCountByDest {
  private SparkCountByDest() {}

  public static void main(String[] arguments) {
    if (arguments.length != 1) {
      System.err.println("Usage: SparkCountByDest TABLE");
      System.exit(2);
    }
    Configuration input = HBaseConfiguration.create();
    input.set(TableInputFormat.INPUT_TABLE, arguments[0]);
    input.set(TableInputFormat.SCAN_COLUMNS, "f:dest");
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("count by dest"))) {
      JavaRDD<String> destinations =
          spark
              .newAPIHadoopRDD(input, TableInputFormat.class, ImmutableBytesWritable.class, Result.class)
              .map(row -> Bytes.toString(row._2().value()));
      new TreeMap<>(destinations.countByValue())
          .forEach((dest, count) -> System.out.println(dest + "\t" + count));
    }
  }
}
