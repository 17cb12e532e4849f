import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;

/**
 * Sends the same random calls to two databases, and prints where they differ. With `plant`, it changes a row in the second
 * behind the calls' back, and so must fail. Usage: Differential QUORUM QUORUM FIRST_SEED CALLS [plant]
 */
public final class Differential {
  /** A table has a seed of its own, and fewer flushes than would make HBase wait for a compaction. */
  private static final int CALLS_PER_TABLE = 1000;
  private static final int CALLS_PER_FLUSH = 125;
  private static final int MOST_SHOWN = 15;
  /** How an exception inside HBase reaches the client. Such a call has no answer to compare with. */
  private static final String CRASH = "IOException";

  private Differential() {}

  private record Exchange(String call, String answer) {}

  public static void main(String[] arguments) throws Exception {
    long first = Long.parseLong(arguments[2]);
    int calls = Integer.parseInt(arguments[3]);
    if (calls <= 0 || calls % CALLS_PER_TABLE != 0) {
      throw new IllegalArgumentException("CALLS must be a multiple of " + CALLS_PER_TABLE);
    }
    int differences = 0;
    int crashes = 0;
    try (Connection one = connect(arguments[0]); Connection other = connect(arguments[1])) {
      for (long seed = first; seed < first + calls / CALLS_PER_TABLE; seed++) {
        List<Exchange> ones = play(one, seed, false);
        List<Exchange> others = play(other, seed, arguments.length > 4);
        for (int call = 0; call < CALLS_PER_TABLE; call++) {
          if (ones.get(call).answer.equals(CRASH)) {
            crashes++;
          } else if (!ones.get(call).answer.equals(others.get(call).answer) && ++differences <= MOST_SHOWN) {
            System.out.printf("seed %d, call %d: %s%n  first:  %s%n  second: %s%n", seed, call, ones.get(call).call, ones.get(call).answer, others.get(call).answer);
          }
        }
      }
    }
    boolean passes = differences == 0 && crashes < calls / 100;
    System.out.printf("%s: %d of %d calls differ, and the first database failed on %d%n", passes ? "ok" : "FAILED", differences, calls, crashes);
    System.exit(passes ? 0 : 1);
  }

  private static Connection connect(String quorum) throws Exception {
    Configuration configuration = Common.configuration(quorum);
    configuration.setInt("hbase.client.retries.number", 1);
    return ConnectionFactory.createConnection(configuration);
  }

  private static List<Exchange> play(Connection connection, long seed, boolean plants) throws Exception {
    TableName name = TableName.valueOf("differential_" + seed + "_" + System.nanoTime());
    Admin admin = connection.getAdmin();
    admin.createTable(Common.table(name).setCompactionEnabled(false).build(), new byte[][] {Common.bytes("r1"), Common.bytes("s01")});
    Draw draw = new Draw(seed);
    RandomCalls calls = new RandomCalls(draw, connection.getTable(name));
    List<Exchange> exchanges = new ArrayList<>();
    for (int call = 1; call <= CALLS_PER_TABLE; call++) {
      String answer = calls.next();
      exchanges.add(new Exchange(calls.sent.toString(), answer));
      if (call % CALLS_PER_FLUSH == 0) {
        admin.getRegions(name).forEach(region -> flush(admin, region));
        draw.floor += Draw.TIMES_PER_FLUSH;
      }
      if (plants && call == CALLS_PER_TABLE / 2) {
        connection.getTable(name).delete(new Delete(Common.bytes("r11")).addColumns(Common.F, Common.bytes("a")));
      }
    }
    admin.disableTable(name);
    admin.deleteTable(name);
    return exchanges;
  }

  private static void flush(Admin admin, RegionInfo region) {
    try {
      admin.flushRegion(region.getRegionName());
    } catch (java.io.IOException failure) {
      throw new java.io.UncheckedIOException(failure);
    }
  }
}
