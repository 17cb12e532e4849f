// YCSB's calls on Cassandra's Java driver, with prepared statements. Its `main` makes the table afresh.
// With -p batch=N, inserts go N rows to a request; all else is one call, one round trip.
import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.DriverException;
import com.datastax.oss.driver.api.core.config.DefaultDriverOption;
import com.datastax.oss.driver.api.core.config.DriverConfigLoader;
import com.datastax.oss.driver.api.core.cql.*;
import com.datastax.oss.driver.api.core.data.ByteUtils;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import site.ycsb.*;

public class CassandraBinding extends DB {
  private static final String TABLE = "ycsb.usertable";
  private static final List<String> FIELDS = IntStream.range(0, 10).mapToObj(number -> "field" + number).toList();
  private static final CqlSession SESSION = CqlSession.builder()
      .addContactPoint(new InetSocketAddress("127.0.0.1", 19042))
      .withLocalDatacenter("datacenter1")
      .withConfigLoader(DriverConfigLoader.programmaticBuilder()
          .withDuration(DefaultDriverOption.REQUEST_TIMEOUT, Duration.ofSeconds(60)).build())
      .build();
  private static final Map<String, PreparedStatement> PREPARED = new ConcurrentHashMap<>();
  private final List<BatchableStatement<?>> pending = new ArrayList<>();
  private int batch;

  public static void main(String[] args) {
    try (SESSION) {
      SESSION.execute("CREATE KEYSPACE IF NOT EXISTS ycsb WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}");
      SESSION.execute("DROP TABLE IF EXISTS " + TABLE);
      SESSION.execute("CREATE TABLE " + TABLE + " (id text PRIMARY KEY, " + String.join(" blob, ", FIELDS) + " blob)");
    }
  }

  private static Status attempt(Supplier<Status> call) {
    try {
      return call.get();
    } catch (DriverException error) {
      System.err.println(error);
      return Status.ERROR;
    }
  }

  private static BoundStatement bind(String query, Object... values) {
    return PREPARED.computeIfAbsent(query, SESSION::prepare).bind(values);
  }

  private static HashMap<String, ByteIterator> fields(Row row) {
    HashMap<String, ByteIterator> fields = new HashMap<>();
    for (String field : FIELDS) fields.put(field, new ByteArrayByteIterator(ByteUtils.getArray(row.getByteBuffer(field))));
    return fields;
  }

  private static BoundStatement put(String key, Map<String, ByteIterator> values) {
    List<Object> bound = new ArrayList<>(List.of(key));
    values.values().forEach(value -> bound.add(ByteBuffer.wrap(value.toArray())));
    String columns = String.join(", ", values.keySet());
    return bind("INSERT INTO " + TABLE + " (id, " + columns + ") VALUES (?" + ", ?".repeat(values.size()) + ")", bound.toArray());
  }

  private static Status run(Statement<?> statement) {
    return attempt(() -> { SESSION.execute(statement); return Status.OK; });
  }

  private Status send() {
    BatchStatement rows = BatchStatement.newInstance(BatchType.UNLOGGED, pending);
    pending.clear();
    return rows.size() == 0 ? Status.OK : run(rows);
  }

  @Override public void init() {
    batch = Integer.parseInt(getProperties().getProperty("batch", "1"));
  }

  @Override public void cleanup() throws DBException {
    if (!send().isOk()) throw new DBException("the last batch failed");
  }

  @Override public Status read(String name, String key, Set<String> wanted, Map<String, ByteIterator> result) {
    return attempt(() -> {
      Row row = SESSION.execute(bind("SELECT * FROM " + TABLE + " WHERE id = ?", key)).one();
      if (row == null) return Status.NOT_FOUND;
      result.putAll(fields(row));
      return Status.OK;
    });
  }

  /** Rows are in the order of their keys' hashes, so this gives as many rows, and other ones than HBase does. */
  @Override public Status scan(String name, String key, int rows, Set<String> wanted, Vector<HashMap<String, ByteIterator>> result) {
    return attempt(() -> {
      for (Row row : SESSION.execute(bind("SELECT * FROM " + TABLE + " WHERE token(id) >= token(?) LIMIT ?", key, rows)))
        result.add(fields(row));
      return Status.OK;
    });
  }

  @Override public Status update(String name, String key, Map<String, ByteIterator> values) {
    return run(put(key, values));
  }

  @Override public Status insert(String name, String key, Map<String, ByteIterator> values) {
    if (batch == 1) return update(name, key, values);
    pending.add(put(key, values));
    return pending.size() < batch ? Status.OK : send();
  }

  @Override public Status delete(String name, String key) {
    return run(bind("DELETE FROM " + TABLE + " WHERE id = ?", key));
  }
}
