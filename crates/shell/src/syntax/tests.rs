use std::io::Cursor;

use super::*;
use crate::input::Script;

/// Each statement of `script`, or the message with which it is refused.
fn parse(script: impl AsRef<[u8]>) -> Vec<Result<Statement, String>> {
    let (mut lexer, mut input) = (Lexer::default(), Script::new("test", Cursor::new(script.as_ref().to_vec())));
    let variables = Variables::from([("t".into(), Value::Table("users".parse().unwrap()))]);
    let statements = std::iter::from_fn(|| next_statement(&mut lexer, &mut input, &variables).transpose());
    let message = |failure| match failure {
        Failure::Usage(message) | Failure::Other(message) | Failure::Input(message) => message,
        other => panic!("{other:?}"),
    };
    statements.map(|statement| statement.map_err(message)).collect()
}

fn text(text: &'static [u8]) -> Value {
    Value::Text(text.into())
}

fn command(name: &str, arguments: Vec<Value>) -> Result<Statement, String> {
    Ok(Statement { variable: None, action: Action::Command { name: name.into(), arguments } })
}

#[test]
fn a_command_can_be_written_in_many_ways() {
    let options = Value::Hash(vec![("LIMIT".into(), Value::Integer(1)), ("FILTER".into(), text(b"ab"))]);
    for script in [
        "scan 'a', {LIMIT => 1, FILTER => 'ab'}",
        "scan('a', 'LIMIT'=>1, FILTER: \"ab\");;",
        "\u{FEFF}# it's a comment\r\n\r\n\
         scan\u{A0}'a',\r\n  { LIMIT =>\r\n 1, # {\r\n FILTER => 'a' +\r\n 'b',\r\n}\r\n",
        "# an old Mac\rscan \\\n 'a', LIMIT => 1, FILTER => 'ab'\r",
    ] {
        assert_eq!(parse(script), [command("scan", vec![text(b"a"), options.clone()])], "{script}");
    }
}

#[test]
fn a_string_keeps_what_would_end_a_statement() {
    let wanted = [command("put", vec![text(b"a;#\nb\xE9"), text(b"\"\\")]), command("list", vec![])];
    assert_eq!(parse(b"put 'a;#\r\nb\xE9', \"\\\"\\\\\"; list"), wanted);
}

#[test]
fn a_handle_becomes_the_first_argument() {
    assert_eq!(parse("t.get 5"), [command("get", vec![Value::Table("users".parse().unwrap()), Value::Integer(5)])]);
}

#[test]
fn ruby_is_refused_whole_and_the_next_statement_is_read() {
    for script in [
        "for i in 1..3 do\n put 't', 'r', 'f:q', 'v'\nend",
        "for i in '0'..'9' do for j in '0'..'9' do\n put 't', \"#{i}\", 'f:q', 'v' end\n list\n end",
        "3.times do |i|\n if i\n list\n end\n list\nend",
        "x = if false\n drop 't'\nend",
        "x = while false do\n drop 't'\nend",
        "x ||= begin\n y = case 1\n when 2 then if a\n list\n end\n end\n drop 't'\nend",
        "put 't', 'r', 'f:q', if a\n drop 't'\nend",
        "(1..3).each { |i|\n list\n}",
        "list.each { |name| disable name }",
        "put 't', \"r#{1}\", 'f:q', 'v'",
        "put 't', 'r', 'f:q', Bytes.toBytes(1)",
        "import org.apache.hadoop.hbase.util.Bytes",
        "scan 't', FILTER => PageFilter.new(1)",
        "alter 't', NAME => 'f', TTL => 60 * 60",
    ] {
        let statements = parse(format!("{script}\nversion"));
        assert!(statements[0].as_ref().is_err_and(|message| message.contains("not Ruby")), "{script}: {statements:?}");
        assert_eq!(statements[1..], [command("version", vec![])], "{script}");
    }
}

#[test]
fn a_mistake_is_named() {
    for (script, cause) in [
        ("scan users", "users is not a variable"),
        ("scan ‘users’", "curly quote"),
        ("get 't'，'r'", "U+FF0C"),
        ("get 't' 'r'", "expected a comma, but found 'r'"),
        ("scan 't', {LIMIT = 1}", "expected => after LIMIT"),
        ("scan 't', {LIMIT => 1]", "expected a comma or }"),
        ("scan 't', {LIMIT => 1\nlist", "a bracket or an argument is missing"),
        ("scan 't\nlist", "closing quote"),
        ("get 't', \"\\xZ\"", "hexadecimal"),
        ("get 't', \"\\uD800\"", "must name a character"),
        ("get 't', 09", "09 is not a number"),
        ("=begin\nlist", "=end is missing"),
        ("u.scan", "u is not a table"),
        (&format!("get {}{}", "[".repeat(100_000), "]".repeat(100_000)), "nested at most"),
    ] {
        let statements = parse(script);
        assert!(matches!(&statements[..], [Err(message)] if message.contains(cause)), "{script:.40}: {statements:?}");
    }
}

#[test]
fn any_input_is_read_to_its_end() {
    const PIECES: &str = "t . scan do end for ' \" \\ x u { } [ ] ( ) , => = + - 1 0 e # ; : | é \n \r";
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: Vec<_> = PIECES.split(' ').chain([" "]).collect();
    for _ in 0..20_000 {
        let script: String = (0..12).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert!(parse(&script).len() <= 12, "{script}");
    }
}

#[test]
fn a_block_comment_is_skipped() {
    let script = "\u{FEFF}=begin it's\ndrop 't'\n\n =end\n=ending\ndrop 't'\n=end list\nget 'a',\n=begin\n=end\n'b'";
    for end in ["\n", "\r\n", "\r"] {
        assert_eq!(parse(script.replace('\n', end)), [command("get", vec![text(b"a"), text(b"b")])]);
    }
}

#[test]
fn a_word_of_ruby_can_be_a_key() {
    assert!(matches!(parse("alter 't', METADATA => {class: 'a'}\nlist")[..], [Ok(_), Ok(_)]));
}
