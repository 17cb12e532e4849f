import java.util.Arrays;
import java.util.Random;
import org.apache.hadoop.hbase.util.Bytes;

/** Seeded choices from few rows, columns, values and times, so that calls often meet. */
final class Draw {
  static final byte[] COUNTER = Common.bytes("n");
  static final byte[] DECIMAL = Common.bytes("p");
  static final int TIMES_PER_FLUSH = 8;

  /** In some tables only, since a filter that passes over columns makes HBase misread such a row. */
  final boolean hasEmptyQualifier;
  private final Random random;
  /** Writes use the times from here on. It rises at a flush, at which HBase may drop a marker that Staffa keeps. */
  long floor = 1;

  Draw(long seed) {
    random = new Random(seed);
    hasEmptyQualifier = seed % 4 == 3;
  }

  int below(int bound) {
    return random.nextInt(bound);
  }

  boolean chance(int percent) {
    return below(100) < percent;
  }

  @SafeVarargs
  final <T> T of(T... choices) {
    return choices[below(choices.length)];
  }

  /** In a row that starts with `s` the servers stamp every write, and in the others the client does. */
  byte[] row() {
    return Common.bytes(of("r", "r", "s") + below(3) + below(3));
  }

  static boolean isServerStamped(byte[] row) {
    return row[0] == 's';
  }

  byte[][] rowsInOrder() {
    byte[][] rows = {row(), row()};
    Arrays.sort(rows, Bytes.BYTES_COMPARATOR);
    return rows;
  }

  byte[] family() {
    return of(Common.F, Common.G);
  }

  byte[] qualifier() {
    return Common.bytes(of(hasEmptyQualifier ? "" : "0", "a", "a1", "a2", "b", "b1", "c"));
  }

  byte[] value() {
    return Common.bytes(of("", "v1", "v2", "v3", "va", "wb", "w1x"));
  }

  long newTime() {
    return floor + below(TIMES_PER_FLUSH);
  }

  long time() {
    return Math.max(0, floor + TIMES_PER_FLUSH - below(3 * TIMES_PER_FLUSH));
  }
}
