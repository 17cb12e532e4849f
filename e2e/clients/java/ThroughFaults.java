import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Writes, counts and scans the table `faults` while a test breaks things. It answers each line of input once all have gone
 * on, and at the end of input checks the totals. Any error that reaches it ends it. Usage: ThroughFaults QUORUM
 */
public final class ThroughFaults {
  private static final TableName NAME = TableName.valueOf("faults");
  private static final int RANGES = 6;
  private static final AtomicLongArray WRITTEN = new AtomicLongArray(RANGES);
  private static final AtomicLong COUNTED = new AtomicLong();
  private static final AtomicLong SCANS = new AtomicLong();
  private static volatile boolean isOver;

  private ThroughFaults() {}

  private static byte[] key(int range, long number) {
    return Common.bytes(String.format("%d-%08d", range, number));
  }

  public static void main(String[] arguments) throws Exception {
    var threads = Executors.newCachedThreadPool();
    try (Connection connection = ConnectionFactory.createConnection(Common.configuration(arguments[0]))) {
      connection.getAdmin().createTable(Common.table(NAME).build(), new byte[][] {Common.bytes("2"), Common.bytes("4")});
      List<Future<Void>> workers = new ArrayList<>();
      for (int range = 0; range < RANGES; range++) {
        int own = range;
        workers.add(threads.submit(repeat(() -> write(connection.getTable(NAME), own))));
      }
      workers.add(threads.submit(repeat(() -> scan(connection.getTable(NAME), SCANS.get() % 2 == 1))));
      var input = new BufferedReader(new InputStreamReader(System.in, java.nio.charset.StandardCharsets.UTF_8));
      while (input.readLine() != null) {
        for (long counted = COUNTED.get(), scans = SCANS.get(); COUNTED.get() < counted + 100 || SCANS.get() < scans + 2; Thread.sleep(20)) {
          for (Future<Void> worker : workers.stream().filter(Future::isDone).toList()) {
            worker.get();
          }
        }
        System.out.println("flowing");
      }
      isOver = true;
      for (Future<Void> worker : workers) {
        worker.get();
      }
      scan(connection.getTable(NAME), false);
      System.out.println("ok: " + COUNTED + " rows and increments, " + SCANS + " scans");
    } finally {
      threads.shutdownNow();
    }
  }

  private static Callable<Void> repeat(Common.Action action) {
    return () -> {
      while (!isOver) {
        action.run();
        Thread.sleep(10);
      }
      return null;
    };
  }

  private static void write(Table table, int range) throws Exception {
    long number = WRITTEN.get(range);
    table.put(new Put(key(range, number)).addColumn(Common.F, Common.Q, new byte[200]).addColumn(Common.F, Common.F, Common.Q));
    Common.same(table.incrementColumnValue(key(range, 0), Common.G, Common.Q, 1), number + 1);
    WRITTEN.incrementAndGet(range);
    COUNTED.incrementAndGet();
  }

  /** In small answers, with rows in pieces. Each range must be whole, from 0 to at least what was written at the start. */
  private static void scan(Table table, boolean isReversed) throws Exception {
    long[] written = new long[RANGES];
    java.util.Arrays.setAll(written, WRITTEN::get);
    List<String> keys = new ArrayList<>();
    for (Result row : table.getScanner(new Scan().addFamily(Common.F).setReversed(isReversed).setMaxResultSize(5000))) {
      Common.same(row.size(), 2);
      keys.add(Bytes.toString(row.getRow()));
    }
    if (isReversed) {
      java.util.Collections.reverse(keys);
    }
    int at = 0;
    for (int range = 0; range < RANGES; range++) {
      for (long number = 0; number < written[range] || (at < keys.size() && keys.get(at).startsWith(range + "-")); number++) {
        Common.same(keys.get(at++), Bytes.toString(key(range, number)));
      }
    }
    Common.same(at, keys.size());
    SCANS.incrementAndGet();
  }
}
