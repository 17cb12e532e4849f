// What `make bench-hbase` runs besides YCSB. It checks every answer, and reports progress as YCSB does.
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.util.Bytes;

public class Work {
  private static final TableName SCANNED = TableName.valueOf("scanned");
  private static final byte[] FAMILY = {'f'};
  private static final byte[][] COLUMNS = {{'a'}, {'b'}, {'c'}, {'d'}, {'e'}};
  private static final int VALUE_BYTES = 20;
  /** The filter takes one of this many groups. */
  private static final int GROUPS = 100;
  private static final int INCREMENTERS = 64;
  private static final long STARTED = System.nanoTime();

  public static void main(String[] args) throws Exception {
    try (Connection connection = ConnectionFactory.createConnection()) {
      switch (args[0]) {
        case "create" -> create(connection, TableName.valueOf(args[1]), Arrays.copyOfRange(args, 2, args.length));
        case "fill" -> fill(connection, Integer.parseInt(args[1]));
        case "scan" -> scan(connection.getTable(SCANNED), args[1], Integer.parseInt(args[2]), Integer.parseInt(args[3]));
        case "counter" -> counter(connection, Integer.parseInt(args[1]));
        default -> throw new IllegalArgumentException(args[0]);
      }
    }
  }

  private static void report(long operations) {
    System.out.printf("%d sec: %d operations;%n", (System.nanoTime() - STARTED) / 1_000_000_000, operations);
  }

  private static void same(long found, long wanted) {
    if (found != wanted) throw new AssertionError("found " + found + ", not " + wanted);
  }

  private static void create(Connection connection, TableName name, String... splits) throws Exception {
    TableDescriptor table =
        TableDescriptorBuilder.newBuilder(name).setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build();
    try (Admin admin = connection.getAdmin()) {
      if (admin.tableExists(name)) {
        admin.disableTable(name);
        admin.deleteTable(name);
      }
      if (splits.length == 0) admin.createTable(table);
      else admin.createTable(table, Bytes.toByteArrays(splits));
    }
  }

  private static byte[] group(int row) {
    return Bytes.toBytes("group" + row % GROUPS);
  }

  private static void fill(Connection connection, int rows) throws Exception {
    create(connection, SCANNED);
    Random random = new Random(1);
    try (BufferedMutator writer = connection.getBufferedMutator(SCANNED)) {
      for (int row = 0; row < rows; row++) {
        Put put = new Put(Bytes.toBytes("row" + (10_000_000_000L + row)));
        for (byte[] column : COLUMNS) {
          byte[] value = new byte[VALUE_BYTES];
          random.nextBytes(value);
          put.addColumn(FAMILY, column, column == COLUMNS[0] ? group(row) : value);
        }
        writer.mutate(put);
      }
    }
    try (Admin admin = connection.getAdmin()) {
      admin.flush(SCANNED);
      while (admin.getCompactionState(SCANNED) != CompactionState.NONE) Thread.sleep(500);
    }
  }

  /** Until it is killed. It reports after the first whole pass in each so many seconds. */
  private static void scan(Table table, String kind, int rows, int seconds) throws Exception {
    Filter filter = switch (kind) {
      case "full" -> null;
      case "filtered" -> new SingleColumnValueFilter(FAMILY, COLUMNS[0], CompareOperator.EQUAL, group(0));
      // As the shell counts.
      case "count" -> new FilterList(new FirstKeyOnlyFilter(), new KeyOnlyFilter());
      default -> throw new IllegalArgumentException(kind);
    };
    report(0);
    for (long pass = 1, reported = System.nanoTime(); ; pass++) {
      long found = 0;
      try (ResultScanner scanner = table.getScanner(new Scan().setFilter(filter))) {
        while (scanner.next() != null) found++;
      }
      same(found, kind.equals("filtered") ? (rows + GROUPS - 1) / GROUPS : rows);
      if (System.nanoTime() - reported >= TimeUnit.SECONDS.toNanos(seconds)) {
        report(pass * rows);
        reported = System.nanoTime();
      }
    }
  }

  private static void counter(Connection connection, int seconds) throws Exception {
    TableName name = TableName.valueOf("counter");
    create(connection, name);
    LongAdder done = new LongAdder();
    AtomicBoolean isOver = new AtomicBoolean();
    Callable<Void> increment = () -> {
      try (Table table = connection.getTable(name)) {
        for (; !isOver.get(); done.increment()) table.incrementColumnValue(FAMILY, FAMILY, FAMILY, 1);
      }
      return null;
    };
    ExecutorService threads = Executors.newFixedThreadPool(INCREMENTERS);
    List<Future<Void>> writers = Collections.nCopies(INCREMENTERS, increment).stream().map(threads::submit).toList();
    threads.shutdown();
    report(0);
    for (int half = 0; half < 2; half++) {
      TimeUnit.SECONDS.sleep(seconds);
      report(done.sum());
    }
    isOver.set(true);
    for (Future<Void> writer : writers) writer.get();
    same(Bytes.toLong(connection.getTable(name).get(new Get(FAMILY)).value()), done.sum());
  }
}
