import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.client.Query;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Pair;

/** Filters of every kind, nested, without the combinations that docs/differences.md lists. */
final class RandomFilters {
  private final Draw draw;
  private final boolean isGet;
  private final boolean isReversed;
  private final boolean scansNamedColumns;
  private boolean hasKeyOnly;

  RandomFilters(Draw draw, Query read) {
    this.draw = draw;
    isGet = !(read instanceof Scan);
    isReversed = read instanceof Scan scan && scan.isReversed();
    scansNamedColumns = read instanceof Scan scan && scan.getFamilyMap().values().stream().anyMatch(Objects::nonNull);
  }

  Filter any(int depth) {
    int kind = depth == 0 ? 9 : draw.below(10);
    if (kind < 4) {
      List<Filter> members = new ArrayList<>();
      for (int count = 1 + draw.below(3); count > 0; count--) {
        members.add(any(depth - 1));
      }
      return new FilterList(kind < 2 ? FilterList.Operator.MUST_PASS_ALL : FilterList.Operator.MUST_PASS_ONE, members);
    }
    if (kind == 4) {
      return draw.chance(50) || isReversed ? new SkipFilter(cellTest()) : new WhileMatchFilter(draw.chance(50) || scansNamedColumns ? cellTest() : rowTest());
    }
    return draw.<Supplier<Filter>>of(this::cellTest, this::rowTest, draw.hasEmptyQualifier ? this::cellTest : this::columns, this::oneColumn).get();
  }

  private CompareOperator operator() {
    return draw.chance(40) ? CompareOperator.EQUAL : CompareOperator.values()[draw.below(draw.chance(10) ? 7 : 6)];
  }

  /** For the filters in which NO_OP makes HBase throw. It then skips a write, or leaks a scanner that stops a flush's pruning. */
  private CompareOperator comparing() {
    CompareOperator operator = operator();
    return operator == CompareOperator.NO_OP ? CompareOperator.EQUAL : operator;
  }

  private ByteArrayComparable comparator(byte[] operand) {
    String text = Bytes.toStringBinary(operand).replace("\\", "");
    return switch (draw.below(8)) {
      case 0 -> new BinaryPrefixComparator(Bytes.head(operand, Math.min(operand.length, 2)));
      case 1 -> new SubstringComparator(text.toUpperCase(java.util.Locale.ROOT).substring(text.length() / 2));
      case 2 -> new RegexStringComparator(draw.of("^.?[12]", "[AB]$", "1|3", text), draw.of(0, Pattern.DOTALL, Pattern.CASE_INSENSITIVE));
      case 3 -> new BitComparator(operand, draw.of(BitComparator.BitwiseOp.values()));
      case 4 -> draw.chance(30) ? new NullComparator() : new BinaryComparator(operand);
      default -> new BinaryComparator(operand);
    };
  }

  private Filter cellTest() {
    return switch (draw.below(5)) {
      case 0 -> new FamilyFilter(operator(), comparator(draw.family()));
      case 1 -> new QualifierFilter(operator(), comparator(draw.qualifier()));
      case 2 -> new TimestampsFilter(List.of(draw.time(), draw.time(), draw.time()));
      default -> new ValueFilter(operator(), comparator(draw.value()));
    };
  }

  private Filter rowTest() {
    return switch (draw.below(8)) {
      case 0 -> new PrefixFilter(Bytes.head(draw.row(), 2));
      case 1 -> new InclusiveStopFilter(draw.row());
      case 2 -> new PageFilter(1 + draw.below(5));
      case 3 -> new RowFilter(operator(), new BinaryComponentComparator(Bytes.tail(draw.row(), 1), 2));
      case 4 -> new RandomRowFilter(draw.of(-1f, 2f));
      default -> new RowFilter(operator(), comparator(draw.row()));
    };
  }

  /** Those that leap to a row. HBase gives them their meaning only where they stand alone. */
  Filter leaping() {
    // Reversed, HBase's can seek for ever.
    if (!isReversed && draw.chance(60)) {
      return new FuzzyRowFilter(List.of(new Pair<>(draw.row(), new byte[] {0, 1, 0}), new Pair<>(draw.row(), new byte[] {1, 0, 0})));
    }
    List<MultiRowRangeFilter.RowRange> ranges = new ArrayList<>();
    for (int count = 1 + draw.below(3); count > 0; count--) {
      byte[][] ends = draw.rowsInOrder();
      ranges.add(new MultiRowRangeFilter.RowRange(ends[0], draw.chance(50), Bytes.add(ends[1], draw.of(new byte[] {0}, Common.Q)), draw.chance(50)));
    }
    return new MultiRowRangeFilter(ranges);
  }

  @SuppressWarnings("deprecation")
  private Filter columns() {
    Set<byte[]> qualifiers = new TreeSet<>(Bytes.BYTES_COMPARATOR);
    qualifiers.addAll(List.of(draw.qualifier(), draw.qualifier()));
    return switch (draw.below(isReversed ? 4 : 8)) {
      case 0 -> keyOnly();
      case 1 -> new FirstKeyOnlyFilter();
      case 2 -> isGet ? new ColumnCountGetFilter(1 + draw.below(3)) : new FirstKeyValueMatchingQualifiersFilter(qualifiers);
      case 3 -> new ColumnPaginationFilter(1 + draw.below(3), draw.below(3));
      case 4 -> new ColumnPaginationFilter(1 + draw.below(3), draw.qualifier());
      case 5 -> new ColumnPrefixFilter(draw.qualifier());
      case 6 -> new MultipleColumnPrefixFilter(new byte[][] {Common.bytes(draw.of("0", "a", "a1")), Common.bytes(draw.of("b", "b1", "c"))});
      default -> new ColumnRangeFilter(draw.qualifier(), draw.chance(50), Common.bytes(draw.of("b", "c", "z")), draw.chance(50));
    };
  }

  private Filter keyOnly() {
    Filter filter = hasKeyOnly ? cellTest() : new KeyOnlyFilter(draw.chance(50));
    hasKeyOnly = true;
    return filter;
  }

  private Filter oneColumn() {
    // The numbers are in columns of their own, since these two comparators fail on other values.
    int kind = draw.below(8);
    byte[] family = kind < 2 ? Common.G : draw.family();
    byte[] qualifier = kind == 0 ? Draw.COUNTER : kind == 1 ? Draw.DECIMAL : draw.qualifier();
    ByteArrayComparable comparator =
        kind == 0 ? new LongComparator(draw.below(9) - 3) : kind == 1 ? new BigDecimalComparator(BigDecimal.valueOf(draw.below(40) - 20, 1)) : comparator(draw.value());
    switch (draw.below(5)) {
      case 0:
        return new ColumnValueFilter(family, qualifier, comparing(), comparator);
      case 1:
        return draw.chance(50) ? new DependentColumnFilter(family, qualifier, draw.chance(50)) : new DependentColumnFilter(family, qualifier, draw.chance(50), operator(), comparator);
      default:
        SingleColumnValueFilter filter =
            draw.chance(70) ? new SingleColumnValueFilter(family, qualifier, comparing(), comparator) : new SingleColumnValueExcludeFilter(family, qualifier, comparing(), comparator);
        filter.setFilterIfMissing(draw.chance(50));
        filter.setLatestVersionOnly(draw.chance(70));
        return filter;
    }
  }
}
