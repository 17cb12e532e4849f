import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.RetriesExhaustedWithDetailsException;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** What the programs that test with HBase's Java client share. */
final class Common {
  static final byte[] F = bytes("f");
  static final byte[] G = bytes("g");
  static final byte[] Q = bytes("q");

  private Common() {}

  /** The one setting that a program which moves from HBase has to change. With TLS, the address is that of HBase's RPC. */
  static Configuration configuration(String quorum) {
    Configuration configuration = HBaseConfiguration.create();
    if (System.getenv("AUTHORITY_PEM") == null) {
      configuration.set("hbase.zookeeper.quorum", quorum);
      return configuration;
    }
    configuration.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
    configuration.set("hbase.client.bootstrap.servers", quorum);
    configuration.set("hbase.client.netty.tls.enabled", "true");
    configuration.set("hbase.rpc.tls.truststore.location", System.getenv("AUTHORITY_PEM"));
    configuration.set("hbase.rpc.tls.truststore.type", "PEM");
    if (System.getenv("OWN_PEM") != null) {
      configuration.set("hbase.rpc.tls.keystore.location", System.getenv("OWN_PEM"));
    }
    return configuration;
  }

  static byte[] bytes(String text) {
    return Bytes.toBytes(text);
  }

  /** With the families f and g, which keep three versions. */
  static TableDescriptorBuilder table(TableName name) {
    TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(name);
    for (byte[] family : List.of(F, G)) {
      table.setColumnFamily(ColumnFamilyDescriptorBuilder.newBuilder(family).setMaxVersions(3).build());
    }
    return table;
  }

  static List<String> families(TableDescriptor table) {
    return table.getColumnFamilyNames().stream().map(Bytes::toString).toList();
  }

  static List<String> keys(Iterable<Result> rows) {
    List<String> keys = new ArrayList<>();
    rows.forEach(row -> keys.add(Bytes.toString(row.getRow())));
    return keys;
  }

  /** A time from a server's clock shows as NOW. */
  static String show(Cell cell) {
    Object time = cell.getTimestamp() > 1_000_000_000_000L ? "NOW" : cell.getTimestamp();
    return String.format(
        "%s/%s:%s@%s/%s=%s",
        Bytes.toStringBinary(CellUtil.cloneRow(cell)),
        Bytes.toStringBinary(CellUtil.cloneFamily(cell)),
        Bytes.toStringBinary(CellUtil.cloneQualifier(cell)),
        time,
        cell.getType(),
        Bytes.toStringBinary(CellUtil.cloneValue(cell)));
  }

  static void same(Object found, Object wanted) {
    if (!Objects.equals(found, wanted)) {
      throw new AssertionError("found " + found + ", not " + wanted);
    }
  }

  /** What the server threw, from inside the client's wrappers. */
  static Throwable cause(Throwable thrown) {
    if (thrown instanceof RetriesExhaustedWithDetailsException batch) {
      return batch.getCause(0);
    }
    boolean isWrapper = thrown instanceof ExecutionException || thrown.getClass().getSimpleName().startsWith("Retries");
    return isWrapper && thrown.getCause() != null ? cause(thrown.getCause()) : thrown;
  }

  interface Action {
    void run() throws Exception;
  }

  static void refused(Class<? extends Exception> type, String words, Action action) {
    try {
      action.run();
    } catch (Exception thrown) {
      if (type.isInstance(cause(thrown)) && String.valueOf(cause(thrown).getMessage()).contains(words)) {
        return;
      }
      throw new AssertionError("not " + type.getSimpleName() + " with " + words, thrown);
    }
    throw new AssertionError("no " + type.getSimpleName());
  }

  static void eventually(Callable<Object> found, Object wanted) throws Exception {
    Object last = found.call();
    for (int tries = 0; tries < 600 && !wanted.equals(last); tries++) {
      Thread.sleep(100);
      last = found.call();
    }
    same(last, wanted);
  }
}
