import java.io.IOException;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.TreeSet;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.TimeRange;
import org.apache.hadoop.hbase.util.Bytes;

/** Makes one random call, and gives its answer as text. The same state of the {@link Draw} makes the same call. */
final class RandomCalls {
  private final Draw draw;
  private final Table table;
  /** What the last call was. */
  final List<Object> sent = new ArrayList<>();

  RandomCalls(Draw draw, Table table) {
    this.draw = draw;
    this.table = table;
  }

  String next() throws Exception {
    sent.clear();
    byte[] row = draw.row();
    int kind = draw.below(100);
    if (kind < 50 && Draw.isServerStamped(row)) {
      // HBase takes two writes in one millisecond for one version.
      Thread.sleep(2);
    }
    try {
      if (kind < 1) {
        return write(put(row).addColumn(Common.Q, Common.Q, Common.Q));
      } else if (kind < 35) {
        return write(mutation(row));
      } else if (kind < 39) {
        return show(table.mutateRow(together(row)));
      } else if (kind < 46) {
        return show(table.checkAndMutate(conditional(row)));
      } else if (kind < 50) {
        return batch();
      } else if (kind < 70) {
        Get get = get(row);
        return draw.chance(10) ? "" + table.exists(get) : show(table.get(get));
      }
      return scan();
    } catch (IOException thrown) {
      return Common.cause(thrown).getClass().getSimpleName();
    }
  }

  private <T> T note(T part) {
    sent.add(part);
    return part;
  }

  private static String show(Object answer) {
    if (answer instanceof CheckAndMutateResult checked) {
      return checked.isSuccess() + " " + show(checked.getResult());
    }
    if (answer instanceof Result row) {
      return row.isEmpty() ? "" : Arrays.stream(row.rawCells()).map(Common::show).toList().toString();
    }
    return answer instanceof Throwable thrown ? thrown.getClass().getSimpleName() : "";
  }

  private String write(Mutation mutation) throws IOException {
    if (mutation instanceof Put put) {
      table.put(put);
    } else if (mutation instanceof Delete delete) {
      table.delete(delete);
    } else {
      return show(mutation instanceof Increment increment ? table.increment(increment) : table.append((Append) mutation));
    }
    return "";
  }

  private Mutation mutation(byte[] row) throws IOException {
    int kind = draw.below(Draw.isServerStamped(row) ? 14 : 10);
    return kind < 8 ? put(row) : kind < 10 ? delete(row) : kind < 12 ? increment(row) : append(row);
  }

  private long writeTime(byte[] row) {
    return Draw.isServerStamped(row) ? HConstants.LATEST_TIMESTAMP : draw.newTime();
  }

  private Put put(byte[] row) {
    Put put = new Put(row);
    for (int count = 1 + draw.below(4); count > 0; count--) {
      switch (draw.below(12)) {
        case 0 -> put.addColumn(Common.G, Draw.COUNTER, writeTime(row), Bytes.toBytes(draw.below(9) - 3L));
        case 1 -> put.addColumn(Common.G, Draw.DECIMAL, writeTime(row), Bytes.toBytes(BigDecimal.valueOf(draw.below(400) - 200, draw.below(3))));
        default -> put.addColumn(draw.family(), draw.qualifier(), writeTime(row), draw.value());
      }
    }
    return note(put);
  }

  private Delete delete(byte[] row) {
    long time = writeTime(row);
    return note(
        switch (draw.below(9)) {
          case 0 -> new Delete(row, time);
          case 1 -> new Delete(row).addFamily(draw.family(), time);
          case 2 -> new Delete(row).addFamilyVersion(draw.family(), draw.newTime());
          case 3, 4, 5 -> new Delete(row).addColumns(draw.family(), draw.qualifier(), time);
          default -> new Delete(row).addColumn(draw.family(), draw.qualifier(), time);
        });
  }

  private Increment increment(byte[] row) {
    Increment increment = new Increment(row).addColumn(Common.G, draw.chance(95) ? Draw.COUNTER : Common.bytes("c"), draw.below(5) - 1);
    return note(increment.setReturnResults(draw.chance(90)));
  }

  private Append append(byte[] row) {
    return note(new Append(row).addColumn(Common.F, draw.qualifier(), draw.value()).setReturnResults(draw.chance(90)));
  }

  private RowMutations together(byte[] row) throws IOException {
    // In one family each, or they would meet at one timestamp.
    Mutation last = Draw.isServerStamped(row) ? increment(row) : delete(row);
    return RowMutations.of(List.of(note(new Put(row).addColumn(Common.F, draw.qualifier(), writeTime(row), draw.value())), last));
  }

  private CheckAndMutate conditional(byte[] row) throws IOException {
    CheckAndMutate.Builder check = CheckAndMutate.newBuilder(row);
    CompareOperator operator = note(CompareOperator.values()[draw.below(6)]);
    switch (draw.below(4)) {
      case 0 -> check.ifNotExists(draw.family(), draw.qualifier());
      case 1 -> check.ifMatches(note(new RandomFilters(draw, new Get(row)).any(1)));
      default -> check.ifMatches(draw.family(), draw.qualifier(), operator, draw.value());
    }
    if (draw.chance(20)) {
      check.timeRange(note(TimeRange.from(draw.time())));
    }
    if (draw.chance(20)) {
      return check.build(together(row));
    }
    Mutation mutation = mutation(row);
    if (mutation instanceof Put put) {
      return check.build(put);
    }
    return mutation instanceof Delete delete ? check.build(delete) : mutation instanceof Increment increment ? check.build(increment) : check.build((Append) mutation);
  }

  /** Each item is for another row, since HBase keeps no order in a batch. */
  private String batch() throws Exception {
    Thread.sleep(2);
    TreeSet<byte[]> rows = new TreeSet<>(Bytes.BYTES_COMPARATOR);
    for (int count = 1 + draw.below(6); count > 0; count--) {
      rows.add(draw.row());
    }
    List<Row> actions = new ArrayList<>();
    for (byte[] row : rows) {
      int kind = draw.below(10);
      Row action = kind < 3 ? get(row) : kind < 8 ? mutation(row) : kind < 9 ? conditional(row) : together(row);
      actions.add(action);
    }
    Object[] results = new Object[actions.size()];
    try {
      table.batch(actions, results);
    } catch (RetriesExhaustedWithDetailsException someFailed) {
      sent.add(someFailed.getMessage());
    }
    return Arrays.stream(results).map(RandomCalls::show).toList().toString();
  }

  private long[] times() {
    long from = draw.time();
    return new long[] {from, draw.chance(30) ? Long.MAX_VALUE : from + draw.below(2 * Draw.TIMES_PER_FLUSH)};
  }

  private Get get(byte[] row) throws IOException {
    Get get = new Get(row).readVersions(draw.of(1, 1, 2, 5));
    for (int count = draw.of(0, 0, 1, 3); count > 0; count--) {
      get = draw.chance(30) ? get.addFamily(draw.family()) : get.addColumn(draw.family(), draw.qualifier());
    }
    long[] times = times();
    switch (draw.below(10)) {
      case 0, 1 -> get.setTimeRange(times[0], times[1]);
      case 2 -> get.setColumnFamilyTimeRange(draw.family(), times[0], times[1]);
      case 3 -> get.setMaxResultsPerColumnFamily(1 + draw.below(3)).setRowOffsetPerColumnFamily(draw.below(3));
      default -> {}
    }
    return note(draw.chance(50) ? get.setFilter(note(new RandomFilters(draw, get).any(2))) : get);
  }

  private String scan() throws IOException {
    Scan scan = note(new Scan()).readVersions(draw.of(1, 1, 2, 5)).setReversed(draw.chance(30)).setLoadColumnFamiliesOnDemand(false);
    byte[][] ends = draw.rowsInOrder();
    if (draw.chance(50)) {
      scan.withStartRow(ends[scan.isReversed() ? 1 : 0], draw.chance(70));
    }
    if (draw.chance(40)) {
      scan.withStopRow(ends[scan.isReversed() ? 0 : 1], draw.chance(40));
    }
    for (int count = draw.of(0, 0, 0, 1, 3); count > 0; count--) {
      scan = draw.chance(40) ? scan.addFamily(draw.family()) : scan.addColumn(draw.family(), draw.qualifier());
    }
    long[] times = times();
    switch (draw.below(10)) {
      case 0, 1 -> scan.setTimeRange(times[0], times[1]);
      case 2 -> scan.setColumnFamilyTimeRange(draw.family(), times[0], times[1]);
      case 3 -> scan.setMaxResultsPerColumnFamily(1 + draw.below(3)).setRowOffsetPerColumnFamily(draw.below(3));
      case 4, 5 -> scan.setLimit(1 + draw.below(8));
      default -> {}
    }
    RandomFilters filters = new RandomFilters(draw, scan);
    switch (draw.below(12)) {
      // HBase can count a row that comes in pieces twice against a limit.
      case 0 -> scan.setBatch(1 + draw.below(4)).setLimit(-1);
      case 1 -> scan.setAllowPartialResults(true).setMaxResultSize(300).setLimit(-1);
      case 2 -> scan.setCaching(1 + draw.below(3));
      case 3 -> scan.setMaxResultSize(300);
      case 4 -> scan.setFilter(note(filters.leaping()));
      case 5 -> {}
      default -> scan.setFilter(note(filters.any(3)));
    }
    List<String> results = new ArrayList<>();
    try (ResultScanner scanner = table.getScanner(scan)) {
      for (Result result = scanner.next(); result != null; result = scanner.next()) {
        // Where a server cuts a row is its own affair.
        results.addAll(scan.getAllowPartialResults() ? Arrays.stream(result.rawCells()).map(Common::show).toList() : List.of(show(result)));
      }
    }
    return results.toString();
  }
}
