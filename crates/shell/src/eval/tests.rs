use std::io::Cursor;

use staffa_model::Filter;

use super::*;
use crate::arguments::FromValue;
use crate::input::Script;
use crate::syntax::{Lexer, next_statement};

/// Writes down each command with its arguments, and what is printed.
#[derive(Default)]
struct Recorder {
    lines: String,
    filter: Option<Filter>,
}

impl Host for Recorder {
    fn command(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        crate::commands::find(name)?;
        if name == "show_filters" {
            self.filter = Some(Filter::from_value(arguments[0].clone(), "FILTER")?);
        }
        self.lines += &format!("{name}{}\n", Value::list(arguments)?.inspect()?);
        match name {
            "list" => Value::list(["a", "b"].map(Value::text)),
            "get_table" => Ok(Value::Table("users".parse().unwrap())),
            _ => Ok(Value::NoResult(name.into())),
        }
    }

    fn is_command(&self, name: &str) -> bool {
        crate::commands::is_known(name)
    }

    fn is_option(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case("LIMIT")
    }

    fn print(&mut self, text: &[u8]) -> Result {
        self.lines += &String::from_utf8_lossy(text);
        Ok(())
    }

    fn sleep(&mut self, _: Duration) -> Result {
        Ok(())
    }

    fn check_interrupt(&mut self) -> Result {
        Ok(())
    }
}

fn record(script: &[u8]) -> Recorder {
    let (mut lexer, mut input) = (Lexer::default(), Script::new("test", Cursor::new(script.to_vec())));
    let (mut variables, mut host) = (Variables::new(), Recorder::default());
    loop {
        let ended = match next_statement(&mut lexer, &mut input, &|name| variables.contains_key(name)) {
            Ok(None) => return host,
            Ok(Some(statement)) => run(&statement, &mut variables, &mut host),
            Err(failure) => Err(failure),
        };
        host.lines += &match ended {
            Ok(()) => continue,
            Err(Failure::Usage(cause) | Failure::Other(cause)) => {
                format!("ERROR: {cause}\n")
            }
            Err(fatal) => {
                host.lines += &format!("ERROR: {fatal:?}");
                return host;
            }
        };
    }
}

fn played(script: impl AsRef<[u8]>) -> String {
    record(script.as_ref()).lines.trim_end().into()
}

#[test]
fn a_command_can_be_written_in_many_ways() {
    for script in [
        "scan 'a', {LIMIT => 1, FILTER => 'ab'}",
        "scan('a', 'LIMIT'=>1, FILTER: \"ab\");;",
        "scan ('a', :LIMIT => 3 - 2, 'FILTER': 'ab')",
        "\u{FEFF}# it's a comment\r\n\r\n\
         scan\u{A0}'a',\r\n  { LIMIT =>\r\n 1, # {\r\n FILTER => 'a' +\r\n 'b',\r\n}\r\n",
        "# an old Mac\rscan \\\n 'a', LIMIT => 1, FILTER => 'ab'\r",
        "LIMIT = 1; key = 'FILTER'; scan'a', {LIMIT => LIMIT}.merge(key => 'ab')",
    ] {
        assert_eq!(played(script), r#"scan["a", {"LIMIT"=>1, "FILTER"=>"ab"}]"#, "{script}");
    }
}

#[test]
fn a_string_keeps_what_would_end_a_statement() {
    assert_eq!(played(b"put 'a;#\r\nb\xE9', \"\\\"\\#{\"; list"), "put[\"a;#\\x0Ab\\xE9\", \"\\\"#{\"]\nlist[]");
    assert_eq!(played("put \"he said “hi”\n\", 'it’s\n'"), r#"put["he said “hi”\x0A", "it’s\x0A"]"#);
}

#[test]
fn a_handle_becomes_the_first_argument() {
    let lines = played("t = get_table 'users'\nt.get -5\nt.scan {\nLIMIT => 1\n}");
    assert!(lines.ends_with("get[Hbase::Table - users, -5]\nscan[Hbase::Table - users, {\"LIMIT\"=>1}]"), "{lines}");
}

#[test]
fn expressions_have_rubys_values() {
    for (expression, value) in [
        ("7*24*3600 - 2 ** 3 ** 2 + (1 << 4)", "604304"),
        ("[-7 / 2, -7 % 2, 7 % -2, -2 ** 2, -2.abs, 1 / 4.0, 2 == 2.0]", "[-4, 1, -1, -4, 2, 0.25, true]"),
        ("1 < 2 && !(2 < 1) ? 'a' : 'b'", r#""a""#),
        ("nil || 'a' * 2", r#""aa""#),
        (r##""r#{"%03d" % (1 + 1)}-#{[1, 2].map { |i| "#{i}" }.join('}')}""##, r#""r002-1}2""#),
        ("format('%-3s|%5.1f|%+d|%04x|%05d|%%', 'é', 2.26, 1, 255, -42)", r#""é  |  2.3|+1|00ff|-0042|%""#),
        ("(1...7).step(2).map { |i| i.to_s.rjust(2, '0') }", r#"["01", "03", "05"]"#),
        ("[('x'..'z'), ('08'..'10'), ('9'..'11'), ('az'...'bb'), ('b'..'a')].map { |r| r.join }", {
            r#"["xyz", "080910", "91011", "azba", ""]"#
        }),
        ("3.downto(1).to_a + 2.times.select { |i| i.odd? } + %w[a b]", r#"[3, 2, 1, 1, "a", "b"]"#),
        ("['a,b,,'.split(','), [1, 2][-1], [1][5], {'k' => 1}['k']]", r#"[["a", "b"], 2, nil, 1]"#),
        ("Bytes.toBytes(7) + Bytes.toBytesBinary('\\xFF')", r#""\x00\x00\x00\x00\x00\x00\x00\x07\xFF""#),
        ("org.apache.hadoop.hbase.util.Bytes.toLong(Bytes.toBytes(-7))", "-7"),
        (r#"'é'.ljust(3, "\xFF")"#, r#""é\xFF\xFF""#),
        ("%w[x].map { |limit| {limit => 1, :class => 2, 'x' => 3} }", r#"[{"x"=>3, "class"=>2}]"#),
        ("[HConstants::FOREVER, java.lang.Long::MAX_VALUE]", "[2147483647, 9223372036854775807]"),
    ] {
        assert_eq!(played(format!("p({expression})")), value, "{expression}");
    }
}

#[test]
fn loops_and_conditions_run_their_commands() {
    for script in [
        "for i in 1..2 do drop \"t#{i}\" end",
        "for i in ['t1', 't2']\n drop i\nend",
        "(1..9).each { |i|\n next if i > 2\n drop 't' + i.to_s\n}",
        "1.upto(9) do |i|\n if i == 3 then break elsif i == 1\n drop 't1'\n else drop 't2' end\nend",
        "n = 0; 2.times { n += 1; drop \"t#{n}\" unless n > 5 }",
        "all = []\n{'1' => 't', '2' => 't'}.each { |k, v| all << v + k; all }\nall.each_with_index { |t, i| drop t }",
        "for i in [1,\n 2] do\n drop \"t#{i}\"\nend",
        "drop 't' if false and\n drop 't'\ndrop 't' if\n false\n(drop 't1'; drop 't2') unless 1 >\n 2\n__END__\ndrop 't'",
        "[1, 2].each do |i|\n seen = 't1' if i == 1\n drop seen ||\n 'T2'\n .downcase\nend",
        "require 'java'; include Java; import org.apache.hadoop.hbase.util.Bytes\ndrop 't1'; drop 't2'",
    ] {
        assert_eq!(played(script), "drop[\"t1\"]\ndrop[\"t2\"]", "{script}");
    }
    assert_eq!(played("t = 5; list.each { |t| disable t }; t"), "list[]\ndisable[\"a\"]\ndisable[\"b\"]\n=> 5");
}

#[test]
fn a_constructed_filter_is_the_one_that_its_text_gives() {
    let script = "f = SingleColumnValueFilter.new(Bytes.toBytes('f'), 'q'.to_java_bytes,
        CompareFilter::CompareOp.valueOf('EQUAL'), SubstringComparator.new('a'))
        f.setFilterIfMissing(true)
        any = FilterList.new(FilterList::Operator::MUST_PASS_ONE, f)
        any.addFilter(org.apache.hadoop.hbase.filter.RowFilter.new(CompareOperator::LESS, BinaryComparator.new('r')))
        show_filters any";
    let text = b"SingleColumnValueFilter('f', 'q', =, 'substring:a', true, true) OR RowFilter(<, 'binary:r')";
    assert_eq!(record(script.as_bytes()).filter, Some(staffa_filter::parse(text).unwrap()));
}

/// Asserts that `script` fails once, runs no command, and leaves the next line alone.
fn assert_refused(script: &str, cause: &str) {
    let lines = played(format!("{script}\nversion"));
    let (error, rest) = lines.split_once('\n').unwrap_or_default();
    assert!(error.starts_with("ERROR") && error.contains(cause) && rest == "version[]", "{script:.80}: {lines:.300}");
}

#[test]
fn ruby_past_the_edge_is_refused_whole() {
    for script in [
        "x = while false do\n drop 't'\nend",
        "def f\n 3.times do |i|\n if i\n list\n end\n end\n list\nend",
        "x = begin\n y = case 1\n when 2 then if a\n list\n end\n end\n drop 't'\nend",
        "for i in 1..3 do\n drop 't'\n drop 'u' until i\nend",
        "drop 't' rescue nil",
        "puts(<<~TEXT)\n drop 't'\n TEXT",
        "loop { drop 't' }",
        "import com.example.PrefixFilter",
        "scan 't', FILTER => MyFilter.new(1)",
        "scan 't', FILTER => PageFilter.new('a')",
        "require 'date'",
        "put 't', Time.now",
        "a = [1]; b = a; a << 2",
        "f = FilterList.new; s = SkipFilter.new(f); f.addFilter(KeyOnlyFilter.new)",
    ] {
        assert_refused(script, "not Ruby");
    }
}

#[test]
fn pasted_punctuation_is_named_and_swallows_no_line() {
    for (script, cause) in [
        ("scan 't', {FILTER => “PrefixFilter('1')”}", "“ (U+201C) is a curly quote"),
        ("deleteall 't', ‘1'", "‘ (U+2018) is a curly quote"),
        ("deleteall 't', '1’", "’ (U+2019) is a curly quote"),
        ("put('t’, 'r', 'f:q', 'v')", "’ (U+2019)"),
        ("get 't'，'r'", "， (U+FF0C) is a full-width character; type , in its place"),
        ("get('t', 'r’）", "U+2019"),
        ("exists 't” # why", "U+201D"),
        ("get ‘t’, 'r’;", "U+2018"),
        ("get('t'）", "U+FF09"),
        ("create 't',\n {NAME => ‘f’},\n {NAME => 'g'}", "curly"),
        ("2.times do\n put ‘t'\n drop 't'\nend", "curly"),
    ] {
        assert_refused(script, cause);
    }
}

#[test]
fn a_mistake_is_named() {
    for (script, cause) in [
        ("scan users", "users, and no variable"),
        ("get 't' 'é'", "expected a comma or the end, but found 'é'"),
        ("scan 't', {LIMIT = 1}", "expected => after LIMIT"),
        ("scan 't', {LIMIT => 1]", "expected a comma or }"),
        ("get 't', \"\\xZ#{1}\"", "hexadecimal"),
        ("get 't', \"\\uD800\"", "must name a character"),
        ("get 't', 09", "09 is not a number"),
        ("u.scan", "called u, and no variable"),
        ("get 't', 'r' + 1", "to_s"),
        ("get 't', 1 / 0", "divided by 0"),
        ("get 't', 2 ** 127", "128 bits"),
        ("break", "outside a loop"),
        ("x = 'a' * 2 ** 40", "over the limit"),
        ("x = (1..2 ** 40).to_a", "over the limit"),
        ("x = []; 99.times { x = [x] }", "nested at most"),
        ("x = 'a'; 99.times { x = [x, x, x, x] }", "over the limit"),
        (&format!("get {}{}", "[".repeat(100_000), "]".repeat(100_000)), "nested at most"),
        (&format!("get {}1", "- ".repeat(100_000)), "nested at most"),
    ] {
        assert_refused(script, cause);
    }
    for (script, cause) in [
        ("scan 't', {LIMIT => 1\nlist", "a bracket or an argument is missing"),
        ("scan 't\nlist", "closing quote"),
        ("=begin\nlist", "=end is missing"),
        ("names = ['a']\n  .select { |name| name == 'b' }", "cannot start with a dot"),
        ("if true\nlist", "an end is missing"),
        ("drop 'u' if flush 't'", "flush gives no result"),
    ] {
        assert!(played(script).contains(cause), "{script}");
    }
}

#[test]
fn a_long_sum_needs_no_deep_stack() {
    assert_eq!(played(format!("(''{}).size", " + 'a'".repeat(100_000))), "=> 100000");
}

#[test]
fn any_input_is_run_to_its_end() {
    const PIECES: &str =
        "t . scan do end for in if each ' \" #{ \\ x u { } [ ] ( ) , => = + - * % .. << 1 0 e # ; : | é ’ ） \n \r";
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: Vec<_> = PIECES.split(' ').chain([" "; 8]).collect();
    for _ in 0..20_000 {
        let script: String = (0..12).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert!(played(&script).lines().count() <= 12, "{script}");
    }
}

#[test]
fn a_block_comment_is_skipped() {
    let script = "\u{FEFF}=begin it's\ndrop 't'\n\n =end\n=ending\ndrop 't'\n=end list\nget 'a',\n=begin\n=end\n'b'";
    for end in ["\n", "\r\n", "\r"] {
        assert_eq!(played(script.replace('\n', end)), r#"get["a", "b"]"#);
    }
}

#[test]
fn a_word_of_ruby_can_be_a_key() {
    assert_eq!(
        played("alter 't', {class: 'a', coprocessor$1 => 'b'}"),
        r#"alter["t", {"class"=>"a", "coprocessor$1"=>"b"}]"#
    );
}
