import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.UnaryOperator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.BufferedMutator;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptor;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Row;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.io.compress.Compression.Algorithm;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;
import org.apache.hadoop.hbase.io.hfile.HFile;
import org.apache.hadoop.hbase.io.hfile.HFileContextBuilder;
import org.apache.hadoop.hbase.replication.ReplicationPeerConfig;
import org.apache.hadoop.hbase.security.access.AccessControlClient;
import org.apache.hadoop.hbase.security.access.Permission.Action;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * What the tests of a move from HBase do to a database. Each argument is one step, with its words parted by spaces.
 *
 * <pre>
 * snapshots             takes a snapshot of each kind, named as the table that has its cells, and prints the names
 * create TABLE SCOPE    with the families f and g, and four regions
 * fill TABLE MB         creates a table of eight regions, with rows of ten cells of 100 bytes
 * edit TABLE SEED       random puts and deletes of every kind
 * wide TABLE MB         one put of that size
 * load TABLE            bulk loads a file that is written to HDFS
 * write TABLE...        until standard input ends; then prints each pause of over half a second
 * dump TABLE...         the regions and the cells; "raw" for dump adds a raw scan, and "cells" leaves out the regions
 * replicate TABLE       creates it on the peers, and sets its scope
 * peer ID KEY TABLE     adds a peer; "unpeer ID" removes it, and "state" prints peers, snapshots and scopes
 * grant TABLE           to the user etl: one family, and one column of the other
 * </pre>
 */
public class MoveIn {
  static final Configuration CONF = HBaseConfiguration.create();
  static final byte[] F = Bytes.toBytes("f");
  static final byte[] G = Bytes.toBytes("g");
  static final long TEN_YEARS_MS = 315_360_000_000L;
  static Connection connection;
  static Admin admin;

  public static void main(String[] steps) throws Throwable {
    connection = ConnectionFactory.createConnection(CONF);
    admin = connection.getAdmin();
    for (String step : steps) {
      String[] words = step.split(" ");
      List<String> rest = List.of(words).subList(1, words.length);
      switch (words[0]) {
        case "snapshots" -> snapshots();
        case "create" -> create(words[1], true, 4, it -> it.setScope(Integer.parseInt(words[2])));
        case "fill" -> fill(words[1], Integer.parseInt(words[2]));
        case "edit" -> edit(words[1], Integer.parseInt(words[2]), 0, 400);
        case "wide" -> wide(words[1], Integer.parseInt(words[2]));
        case "load" -> load(words[1]);
        case "write" -> write(rest);
        case "dump", "raw", "cells" -> dump(rest, !words[0].equals("cells"), words[0].equals("raw"));
        case "replicate" -> admin.enableTableReplication(name(words[1]));
        case "peer" -> admin.addReplicationPeer(words[1], ReplicationPeerConfig.newBuilder().setClusterKey(words[2])
            .setReplicateAllUserTables(false).setTableCFsMap(Map.of(name(words[3]), List.of())).build());
        case "unpeer" -> admin.removeReplicationPeer(words[1]);
        case "state" -> state(rest);
        case "grant" -> {
          AccessControlClient.grant(connection, name(words[1]), "etl", F, null, Action.READ);
          AccessControlClient.grant(connection, name(words[1]), "etl", G, Bytes.toBytes("q"), Action.READ);
        }
        default -> throw new IllegalArgumentException(step);
      }
    }
    System.exit(0);
  }

  static TableName name(String table) {
    return TableName.valueOf(table);
  }

  static byte[] key(int row) {
    return Bytes.toBytes(String.format("row%03d", row));
  }

  static void create(String table, boolean compacts, int regions, UnaryOperator<ColumnFamilyDescriptorBuilder> settings) throws Exception {
    List<ColumnFamilyDescriptor> families = new ArrayList<>();
    for (byte[] family : List.of(F, G)) {
      families.add(settings.apply(ColumnFamilyDescriptorBuilder.newBuilder(family).setMaxVersions(3).setBlocksize(1024)).build());
    }
    create(table, compacts, regions, families);
  }

  static void create(String table, boolean compacts, int regions, List<ColumnFamilyDescriptor> families) throws Exception {
    String namespace = name(table).getNamespaceAsString();
    if (!List.of(admin.listNamespaces()).contains(namespace)) {
      admin.createNamespace(NamespaceDescriptor.create(namespace).addConfiguration("team", "data").build());
    }
    byte[][] splits = new byte[regions - 1][];
    java.util.Arrays.setAll(splits, region -> key((region + 1) * 400 / regions));
    // Small blocks of the index give it several levels.
    admin.createTable(TableDescriptorBuilder.newBuilder(name(table)).setColumnFamilies(families).setCompactionEnabled(compacts)
        .setValue("hfile.index.block.max.size", "128").setValue("hfile.index.block.min.entries", "2").build(), splits);
  }

  /** Few timestamps, so that files have cells with one key. No delete uncovers a version that a flush may have dropped. */
  static void edit(String table, int seed, int fromRow, int toRow) throws Exception {
    Random random = new Random(seed);
    List<Row> edits = new ArrayList<>();
    for (ColumnFamilyDescriptor descriptor : admin.getDescriptor(name(table)).getColumnFamilies()) {
      byte[] family = descriptor.getName();
      for (int count = 0; count < 400; count++) {
        byte[] row = key(fromRow + random.nextInt(toRow - fromRow));
        byte[] qualifier = Bytes.toBytes("q".repeat(random.nextInt(3)));
        long timestamp = 1 + random.nextInt(3);
        Put put = new Put(row).addColumn(family, qualifier, timestamp, Bytes.toBytes((seed + "." + count + " ").repeat(random.nextInt(9))));
        edits.add(switch (random.nextInt(20)) {
          case 0 -> new Delete(row).addFamily(family, timestamp);
          case 1 -> new Delete(row).addFamilyVersion(family, timestamp);
          case 2 -> new Delete(row).addColumns(family, qualifier, timestamp);
          case 3 -> new Delete(row).addColumn(family, qualifier, timestamp);
          case 4, 5, 6 -> put.setTTL(20 * TEN_YEARS_MS + random.nextInt(200));
          default -> put;
        });
      }
      edits.add(new Put(Bytes.toBytes("ttl")).addColumn(family, F, 1_700_000_000_000L, F).setTTL(5 * TEN_YEARS_MS));
    }
    try (Table open = connection.getTable(name(table))) {
      open.batch(edits, new Object[edits.size()]);
    }
  }

  static void flushedEdits(String table, int... seeds) throws Exception {
    for (int seed : seeds) {
      // A file that lies wholly in one half of a split becomes a link.
      edit(table, seed, 0, seed == 2 ? 100 : 400);
      admin.flush(name(table));
    }
  }

  static void snapshot(String table) throws Exception {
    admin.snapshot(table.replace(':', '_'), name(table));
    System.out.println(table);
  }

  static void split(String table) throws Exception {
    admin.splitRegionAsync(admin.getRegions(name(table)).get(0).getRegionName(), key(200)).get();
  }

  static void snapshots() throws Exception {
    List<ColumnFamilyDescriptor> families = new ArrayList<>();
    for (DataBlockEncoding encoding : DataBlockEncoding.values()) {
      for (Algorithm codec : List.of(Algorithm.NONE, Algorithm.GZ, Algorithm.SNAPPY, Algorithm.LZ4, Algorithm.LZO, Algorithm.ZSTD)) {
        families.add(ColumnFamilyDescriptorBuilder.newBuilder(Bytes.toBytes(encoding + "_" + codec)).setMaxVersions(3).setBlocksize(2048)
            .setDataBlockEncoding(encoding).setCompressionType(codec).setCompressTags(true).build());
      }
    }
    create("codecs", false, 1, families);
    // Larger than a codec's buffer.
    Put large = new Put(key(50));
    families.forEach(family -> large.addColumn(family.getName(), G, 9, Bytes.toBytes("large ".repeat(100_000))));
    connection.getTable(name("codecs")).put(large);
    flushedEdits("codecs", 1, 2);
    snapshot("codecs");

    create("ns:split", false, 1, it -> it);
    flushedEdits("ns:split", 1, 2);
    admin.snapshot("whole", name("ns:split"));
    split("ns:split");
    flushedEdits("ns:split", 3);
    snapshot("ns:split");
    admin.cloneSnapshot("ns_split", name("clone_of_split"));
    snapshot("clone_of_split");
    admin.cloneSnapshot("whole", name("split_of_clone"));
    split("split_of_clone");
    flushedEdits("split_of_clone", 4);
    snapshot("split_of_clone");

    create("merged", false, 3, it -> it);
    flushedEdits("merged", 1, 3);
    List<RegionInfo> regions = new ArrayList<>(admin.getRegions(name("merged")));
    regions.sort(RegionInfo.COMPARATOR);
    admin.mergeRegionsAsync(new byte[][] {regions.get(0).getRegionName(), regions.get(1).getRegionName()}, false).get();
    snapshot("merged");

    create("loaded", false, 2, it -> it);
    flushedEdits("loaded", 1);
    load("loaded");
    flushedEdits("loaded", 2);
    snapshot("loaded");

    create("mob", false, 2, it -> it.setMobEnabled(true).setMobThreshold(12));
    flushedEdits("mob", 1, 2, 3);
    snapshot("mob");
    admin.cloneSnapshot("mob", name("clone_of_mob"));
    flushedEdits("clone_of_mob", 4);
    snapshot("clone_of_mob");

    // Its files go to the archive when it is dropped.
    create("dropped", false, 2, it -> it.setMobEnabled(true).setMobThreshold(30));
    flushedEdits("dropped", 1, 3);
    snapshot("dropped");
    admin.disableTable(name("dropped"));
    admin.deleteTable(name("dropped"));
    admin.cloneSnapshot("dropped", name("dropped"));
  }

  /** Its cells have the keys of those that edit() writes. */
  static void load(String table) throws Exception {
    Path folder = new Path("hdfs://127.0.0.1:18020/loads/" + System.nanoTime());
    Path file = new Path(folder, "f/file");
    try (HFile.Writer writer = HFile.getWriterFactoryNoCache(CONF).withPath(folder.getFileSystem(CONF), file)
        .withFileContext(new HFileContextBuilder().withBlockSize(1024).build()).create()) {
      for (int row = 0; row < 400; row++) {
        writer.append(new KeyValue(key(row), F, Bytes.toBytes("q"), 2, Bytes.toBytes("loaded")));
      }
    }
    BulkLoadHFiles.create(CONF).bulkLoad(name(table), folder);
  }

  static void wide(String table, int megabytes) throws Exception {
    Put put = new Put(Bytes.toBytes("wide"));
    for (int column = 0; column < megabytes; column++) {
      put.addColumn(G, Bytes.toBytes(column), new byte[1_000_000]);
    }
    connection.getTable(name(table)).put(put);
  }

  static void fill(String table, int megabytes) throws Exception {
    create(table, true, 8, it -> it.setBlocksize(65536).setDataBlockEncoding(DataBlockEncoding.FAST_DIFF));
    Random random = new Random(1);
    try (BufferedMutator mutator = connection.getBufferedMutator(name(table))) {
      for (int row = 0; row < megabytes * 1000; row++) {
        Put put = new Put(Bytes.add(key(random.nextInt(400)), Bytes.toBytes("-" + row)));
        put.setDurability(org.apache.hadoop.hbase.client.Durability.SKIP_WAL);
        for (int column = 0; column < 10; column++) {
          byte[] value = new byte[100];
          random.nextBytes(value);
          put.addColumn(F, Bytes.toBytes("field" + column), value);
        }
        mutator.mutate(put);
      }
    }
    admin.snapshot("filled_" + table, name(table));
  }

  /** A back-dated put under a delete marker would show or not as compactions go, so those have rows of their own. */
  static void write(List<String> tables) throws Exception {
    Thread input = new Thread(() -> new java.util.Scanner(System.in).hasNext());
    input.start();
    Random random = new Random(1);
    long count = 0;
    System.out.println("writing");
    for (; input.isAlive(); count++) {
      long started = System.currentTimeMillis();
      byte[] row = Bytes.add(key(random.nextInt(400)), Bytes.toBytes(random.nextInt(10)));
      try (Table table = connection.getTable(name(tables.get(random.nextInt(tables.size()))))) {
        switch (random.nextInt(8)) {
          case 0 -> table.delete(new Delete(row));
          case 1 -> table.delete(new Delete(row).addColumns(G, F));
          case 2 -> table.incrementColumnValue(row, F, Bytes.toBytes("count"), 1);
          case 3 -> table.put(new Put(Bytes.add(row, G)).addColumn(F, F, 1 + random.nextInt(1 << 30), Bytes.toBytes(count)));
          default -> table.put(new Put(row).addColumn(F, F, Bytes.toBytes(count)).addColumn(G, F, Bytes.toBytes(count)));
        }
      }
      long took = System.currentTimeMillis() - started;
      if (took > 500) {
        System.out.println("pause " + started + " " + took);
      }
      Thread.sleep(3);
    }
    System.out.println("wrote " + count);
  }

  static void dump(List<String> tables, boolean hasRegions, boolean hasRaw) throws Exception {
    StringBuilder out = new StringBuilder();
    for (String table : tables) {
      for (byte[] start : hasRegions ? connection.getRegionLocator(name(table)).getStartKeys() : new byte[0][]) {
        out.append(table + " region " + Bytes.toStringBinary(start) + "\n");
      }
      for (boolean isRaw : hasRaw ? List.of(false, true) : List.of(false)) {
        try (ResultScanner scanner = connection.getTable(name(table)).getScanner(new Scan().readAllVersions().setRaw(isRaw))) {
          for (Result row : scanner) {
            for (Cell cell : row.rawCells()) {
              out.append(String.join(" ", table, isRaw ? "raw" : "cell", Bytes.toStringBinary(row.getRow()),
                  Bytes.toStringBinary(CellUtil.cloneFamily(cell)) + ":" + Bytes.toStringBinary(CellUtil.cloneQualifier(cell)),
                  "" + cell.getTimestamp(), cell.getType().name(), cell.getValueLength() + "#" + Bytes.hashCode(CellUtil.cloneValue(cell)) + "\n"));
            }
          }
        }
      }
    }
    System.out.print(out);
  }

  static void state(List<String> tables) throws Exception {
    admin.listReplicationPeers().forEach(peer -> System.out.println("peer " + peer.getPeerId() + " " + peer.isEnabled()));
    admin.listSnapshots(java.util.regex.Pattern.compile("staffa_.*")).forEach(it -> System.out.println("snapshot " + it.getName()));
    for (String table : tables) {
      System.out.println(table + " scope " + admin.getDescriptor(name(table)).getColumnFamily(F).getScope());
    }
  }
}
