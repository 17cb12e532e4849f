import java.io.File;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.ArrayBackedTag;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.PrivateCellUtil;
import org.apache.hadoop.hbase.Tag;
import org.apache.hadoop.hbase.TagType;
import org.apache.hadoop.hbase.io.compress.Compression.Algorithm;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;
import org.apache.hadoop.hbase.io.hfile.CacheConfig;
import org.apache.hadoop.hbase.io.hfile.HFile;
import org.apache.hadoop.hbase.io.hfile.HFileContextBuilder;
import org.apache.hadoop.hbase.io.hfile.HFileScanner;
import org.apache.hadoop.hbase.io.hfile.HFileWriterImpl;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.ChecksumType;

/** Writes the small HFiles of crates/hfile/tests/files into a folder, with their cells as HBase reads them. */
public class WriteHFiles {
  static final Configuration CONF = HBaseConfiguration.create();
  static String folder;

  public static void main(String[] args) throws Exception {
    folder = args[0];
    CONF.setInt("hfile.index.block.max.size", 64);
    CONF.setInt("hfile.index.block.min.entries", 2);
    for (DataBlockEncoding encoding : DataBlockEncoding.values()) {
      // Few blocks, so that each has more tags than its dictionary holds.
      write(encoding.name(), 3, cells(60), it -> it.withDataBlockEncoding(encoding).withBlockSize(8192));
    }
    for (Algorithm codec : new Algorithm[] {Algorithm.GZ, Algorithm.SNAPPY, Algorithm.LZ4, Algorithm.LZO, Algorithm.ZSTD}) {
      write(codec.name(), 3, cells(60), it -> it.withCompression(codec).withDataBlockEncoding(DataBlockEncoding.FAST_DIFF));
    }
    write("version2", 2, cells(60), it -> it.withIncludesTags(false).withChecksumType(ChecksumType.CRC32).withBytesPerCheckSum(100));
    write("empty", 3, List.of(), it -> it);
    for (byte type : new byte[] {TagType.ACL_TAG_TYPE, TagType.VISIBILITY_TAG_TYPE}) {
      List<KeyValue> cells = cells(2);
      cells.add(cell("secret", "q", 1, KeyValue.Type.Put, "v", List.of(new ArrayBackedTag(type, "x"))));
      write("tag" + type, 3, cells, it -> it);
    }
    if (args.length > 1) {
      writeFuzzSeeds(args[1]);
    }
    print("DIFF");
  }

  static KeyValue cell(String row, String qualifier, long timestamp, KeyValue.Type type, String value, List<Tag> tags) {
    return new KeyValue(Bytes.toBytes(row), Bytes.toBytes("f"), Bytes.toBytes(qualifier), timestamp, type, Bytes.toBytes(value), tags);
  }

  static List<KeyValue> cells(int rows) {
    List<KeyValue> cells = new ArrayList<>();
    for (int number = 0; number < rows; number++) {
      String row = "row" + number / 10 + "-".repeat(number % 3) + number % 10;
      long now = 1_700_000_000_000L + number * 1000L % 7001;
      if (number % 7 == 0) {
        cells.add(cell(row, "", 5, KeyValue.Type.DeleteFamily, "", List.of()));
      }
      for (int column = 0; column < 4; column++) {
        long ttl = 4_000_000_000_000L + (column == 0 ? 0 : cells.size() * 37 % 150);
        List<Tag> tags = cells.size() % 11 == 0 ? List.of() : List.of(new ArrayBackedTag(TagType.TTL_TAG_TYPE, Bytes.toBytes(ttl)));
        cells.add(cell(row, "q".repeat(1 + column / 2), now - column * 300, KeyValue.Type.Put, column < 2 ? "same" : "v" + number, tags));
      }
      if (number % 5 == 0) {
        cells.add(cell(row, "z", number, number % 2 == 0 ? KeyValue.Type.Delete : KeyValue.Type.DeleteColumn, "", List.of()));
      }
    }
    cells.sort(org.apache.hadoop.hbase.CellComparator.getInstance());
    cells.forEach(cell -> cell.setSequenceId(cell.getTimestamp() % 400));
    return cells;
  }

  static FileSystem disk() throws Exception {
    return FileSystem.getLocal(CONF).getRawFileSystem();
  }

  static void write(String name, int version, List<KeyValue> cells, UnaryOperator<HFileContextBuilder> settings) throws Exception {
    HFileContextBuilder usual = new HFileContextBuilder().withBlockSize(1024).withIncludesTags(true).withCompressTags(true);
    Path path = new Path(new File(folder, name).getAbsolutePath());
    try (var out = disk().create(path); HFile.Writer writer = new HFileWriterImpl(CONF, CacheConfig.DISABLED, null, out, settings.apply(usual).build()) {
      @Override
      protected int getMajorVersion() {
        return version;
      }
    }) {
      for (KeyValue cell : cells) {
        writer.append(cell);
      }
    }
  }

  /** Version 2 has the shorter trailer. */
  static void writeFuzzSeeds(String file) throws Exception {
    Algorithm[] codecs = {Algorithm.SNAPPY, Algorithm.LZ4, Algorithm.LZO, Algorithm.ZSTD, Algorithm.GZ};
    try (PrintStream out = new PrintStream(file)) {
      for (int seed = 0; seed < 10; seed++) {
        DataBlockEncoding encoding = DataBlockEncoding.values()[seed % 5];
        Algorithm codec = seed < 5 ? Algorithm.NONE : codecs[seed % 5];
        List<KeyValue> cells = cells(40);
        cells.removeIf(cell -> !Bytes.toString(CellUtil.cloneRow(cell)).endsWith("0"));
        write("seed", 2, cells, it -> it.withDataBlockEncoding(encoding).withCompression(codec).withChecksumType(ChecksumType.NULL).withBlockSize(150));
        File written = new File(folder, "seed");
        out.println(Bytes.toStringBinary(java.nio.file.Files.readAllBytes(written.toPath())));
        written.delete();
      }
    }
  }

  static void print(String name) throws Exception {
    Path path = new Path(new File(folder, name).getAbsolutePath());
    try (HFile.Reader reader = HFile.createReader(disk(), path, CONF); PrintStream out = new PrintStream(new File(folder, "cells.txt"))) {
      HFileScanner scanner = reader.getScanner(CONF, false, false);
      for (boolean more = scanner.seekTo(); more; more = scanner.next()) {
        Cell cell = scanner.getCell();
        String ttl = PrivateCellUtil.getTag(cell, TagType.TTL_TAG_TYPE).map(tag -> "" + Tag.getValueAsLong(tag)).orElse("-");
        out.println(String.join(" ", Bytes.toString(CellUtil.cloneRow(cell)), "f:" + Bytes.toString(CellUtil.cloneQualifier(cell)),
            "" + cell.getTimestamp(), cell.getType().name(), "=" + Bytes.toString(CellUtil.cloneValue(cell)), ttl));
      }
    }
  }
}
