import java.io.IOException;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.io.ImmutableBytesWritable;
import org.apache.hadoop.hbase.mapreduce.TableMapReduceUtil;
import org.apache.hadoop.hbase.mapreduce.TableMapper;
import org.apache.hadoop.hbase.mapreduce.TableReducer;
import org.apache.hadoop.hbase.mapreduce.TableSplit;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;

/** Counts a table's rows by f:dest, into f:flights of another: {@code CountByDest FROM TO}. */
public final class CountByDest {
  private static final byte[] FAMILY = Bytes.toBytes("f");
  private static final byte[] DEST = Bytes.toBytes("dest");
  private static final byte[] FLIGHTS = Bytes.toBytes("flights");

  private CountByDest() {}

  /** Runs once for each region. */
  public static final class Destinations extends TableMapper<Text, LongWritable> {
    @Override
    protected void setup(Context context) {
      TableSplit split = (TableSplit) context.getInputSplit();
      System.out.printf(
          "split [%s, %s)%n",
          Bytes.toStringBinary(split.getStartRow()), Bytes.toStringBinary(split.getEndRow()));
    }

    @Override
    protected void map(ImmutableBytesWritable key, Result row, Context context)
        throws IOException, InterruptedException {
      context.write(new Text(row.getValue(FAMILY, DEST)), new LongWritable(1));
    }
  }

  /** Writes the count as text. */
  public static final class Sum extends TableReducer<Text, LongWritable, NullWritable> {
    @Override
    protected void reduce(Text dest, Iterable<LongWritable> counts, Context context)
        throws IOException, InterruptedException {
      long sum = 0;
      for (LongWritable count : counts) {
        sum += count.get();
      }
      Put put = new Put(dest.copyBytes()).addColumn(FAMILY, FLIGHTS, Bytes.toBytes(Long.toString(sum)));
      context.write(NullWritable.get(), put);
    }
  }

  public static void main(String[] arguments) throws Exception {
    if (arguments.length != 2) {
      System.err.println("Usage: CountByDest FROM TO");
      System.exit(2);
    }
    Job job = Job.getInstance(HBaseConfiguration.create(), "count by dest");
    job.setJarByClass(CountByDest.class);
    Scan scan = new Scan().addColumn(FAMILY, DEST).setCacheBlocks(false);
    // These set TableInputFormat and TableOutputFormat.
    TableMapReduceUtil.initTableMapperJob(
        arguments[0], scan, Destinations.class, Text.class, LongWritable.class, job);
    TableMapReduceUtil.initTableReducerJob(arguments[1], Sum.class, job);
    System.exit(job.waitForCompletion(true) ? 0 : 1);
  }
}
