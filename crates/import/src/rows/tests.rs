use std::io;

use clap::Parser;
use staffa_model::Edit;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

fn open(file: impl Read + 'static, flags: &[&str]) -> Result<Rows> {
    let key: &[&str] = if flags.contains(&"--key") { &[] } else { &["--key", "id"] };
    Rows::open(
        file,
        &Partition::default(),
        &Command::parse_from([&["import", "t", "-", "--family", "f"], key, flags].concat()).args,
    )
}

/// Each row as `KEY name=value ...`, and each refusal as `LINE: REASON`.
fn read(file: impl Into<Vec<u8>>, flags: &[&str]) -> Result<Vec<String>> {
    let (mut rows, mut lines) = (open(Cursor::new(file.into()), flags)?, Vec::new());
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    while let Some(Line { span, row }) = rows.next()? {
        lines.push(match row {
            Err(reason) => format!("{}: {reason}", span.first),
            Ok(row) => row.edits.iter().fold(text(&row.row), |line, edit| {
                let Edit::Put { qualifier, value, .. } = edit else { panic!("{edit:?} is not a put") };
                format!("{line} {}={}", text(qualifier), text(value))
            }),
        });
    }
    Ok(lines)
}

const CLEAN: &str = "id,name,city\n1,\"Hopper, Grace\",New York\n2,Zoë,\n";
const ROWS: [&str; 2] = ["1 id=1 name=Hopper, Grace city=New York", "2 id=2 name=Zoë"];

#[test]
fn only_a_file_that_an_export_marked_loses_apostrophes_and_has_empty_values() {
    let records = "'@ada,'=1,\"\"\n'tis,''=1,\n";
    let marked = read(format!("\u{feff}\"id\",a,b\n{records}"), &[]).unwrap();
    assert_eq!(marked, ["@ada id=@ada a==1 b=", "'tis id='tis a='=1"]);
    for header in ["id,a,b\n", "\"id\",a,b\n", "\u{feff}\"id\",\"a\",\"b\"\n", "\u{feff}\"id\",a,b\r\n"] {
        let foreign = read(format!("{header}{records}"), &[]).unwrap();
        assert_eq!(foreign, ["'@ada id='@ada a='=1", "'tis id='tis a=''=1"], "{header}");
    }
    assert_eq!(read("\u{feff}\"id\",a\n1,x\r2,y\n", &[]).unwrap(), ["2: it has a CR outside quotes"]);
}

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; _] = [
        CLEAN.into(),
        utf16,
        format!("\u{feff}{CLEAN}").into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\n\n  \n,,\n").into(),
        CLEAN.replace('\n', ",\n").into(),
        format!("People, by id\nExported: today\n,,\n{CLEAN}").into(),
        format!("id\n{CLEAN}").into(),
        "sep=;\nid;name;city\n1;Hopper, Grace;New York\n2;Zoë;\n".into(),
        "id\tname\tcity\n1\tHopper, Grace\tNew York\n2\tZoë\t\n".into(),
        "id|name|city\n1|Hopper, Grace|New York\n2|Zoë|\n".into(),
        "id , name , city\n1, \"Hopper, Grace\" , New York \n2, Zoë, \n".into(),
        "\"id\",\"name\",\"city\"\n\"1\",\"Hopper, Grace\",\"New York\"\n\"2\",\"Zoë\",\"\"\n".into(),
    ];
    for file in files {
        assert_eq!(read(file.clone(), &[]).unwrap(), ROWS, "{}", file.escape_ascii());
    }
}

#[test]
fn another_encoding_is_refused_until_it_is_named() {
    let file = encoding_rs::WINDOWS_1252.encode(CLEAN).0;
    let refusal = "on line 3, it is not UTF-8 text; --encoding takes the name of its real encoding";
    assert_eq!(read(file.clone(), &[]).unwrap_err().message(), refusal);
    assert_eq!(read(file, &["--encoding", "latin1"]).unwrap(), ROWS);
}

#[test]
fn the_key_joins_its_columns_in_any_letter_case() {
    assert_eq!(read("A,b\n1,2\n", &["--key", "B,a"]).unwrap(), ["2#1 A=1 b=2"]);
    assert_eq!(read("A,a\n1,2\n", &["--key", "a,A", "--key-separator", "::"]).unwrap(), ["2::1 A=1 a=2"]);
    assert_eq!(read("id\nx\n", &[]).unwrap(), ["x id=x"]);
}

#[test]
fn notes_say_what_was_assumed() {
    let notes = [
        "the header is on line 2; the text above it is left out",
        "column 1 has no name, so it is stored as 'column1'",
        "the key column 'id' is 'ID' here; columns keep the header's letter case",
    ];
    assert_eq!(open(&b"Title\n,ID\n"[..], &[]).unwrap().notes(), notes);
    assert!(open(CLEAN.as_bytes(), &[]).unwrap().notes().is_empty());
}

#[test]
fn quotes_keep_spaces_line_breaks_and_quotes() {
    let long = "x\"".repeat(1000);
    let file = format!("id,v\n1,\" a \"\n2,\"a\r\n\r\nb\"\n3,5\" nail\n4,\"{}\"\n", long.replace('"', "\"\""));
    let rows = ["1 id=1 v= a ", "2 id=2 v=a\n\nb", "3 id=3 v=5\" nail", &format!("4 id=4 v={long}")];
    assert_eq!(read(file, &[]).unwrap(), rows);
    assert_eq!(read("id\tv\n1\t\"a\" b\n", &["--no-quotes"]).unwrap(), ["1 id=1 v=\"a\" b"]);
    assert_eq!(read("id:v\n1: a \n", &["--keep-spaces", "--delimiter", ":"]).unwrap(), ["1 id=1 v= a "]);
}

#[test]
fn refusals_give_the_line_that_an_editor_shows() {
    let lines = ["id,v", "", "1,\"two", "lines\"", "2", "3,a,b", ",a", "id,v", "4,\"a\" b", "5,ok", "6,\"open", "7,a"];
    for end in ["\n", "\r\n", "\r"] {
        let expected = [
            "1 id=1 v=two\nlines",
            "5: it has 1 field, and the header has 2",
            "6: it has 3 fields, and the header has 2",
            "7: the key column 'id' is empty",
            "8: it repeats the header",
            "9: field 2 goes on after its closing quote; double the inner quotes, or use --no-quotes",
            "5 id=5 v=ok",
            "11: the quote that opens field 2 is never closed; close it, or use --no-quotes (a quote carries it on to line 12)",
        ];
        assert_eq!(read(lines.join(end), &[]).unwrap(), expected);
    }
}

#[test]
fn a_file_without_a_usable_header_says_why() {
    let cases: [(&[u8], &str); _] = [
        (b"", "it has no header"),
        (b"key,name\n1,a\n", "has the key column 'id'; line 1 has 'key', 'name'"),
        (b"id:name\n", "give --delimiter"),
        (b"id,a,a\n", "two columns are named 'a'"),
        ("学号,姓名\n".as_bytes(), "line 1 has '学号', '姓名'"),
        (b"i\0d\0\n\0", "it is not UTF-8 text"),
        (b"PK\x03\x04\0\0\xffrows.csv", "it is a ZIP archive"),
        (b"PK\x03\x04\0\0\xffxl/workbook.xml", "it is a spreadsheet; save it as CSV"),
        (b"\x1f\x8b\x08", "end its name with .gz"),
    ];
    for (file, cause) in cases {
        let error = read(file, &[]).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn an_endless_record_is_cut_off() {
    let mut rows = open(b"id,v\n1,\"".chain(io::repeat(b'x')), &[]).unwrap();
    let error = rows.next().err().unwrap();
    assert!(error.message().contains("line 2 is over the limit"), "{error}");
}

#[test]
fn every_short_text_ends_without_a_panic() {
    const ALPHABET: [&str; 7] = ["a", ",", "\"", " ", "\n", "\r", "\u{feff}"];
    for number in 0..ALPHABET.len().pow(5) {
        let text: String = (0..5).map(|place| ALPHABET[number / ALPHABET.len().pow(place) % ALPHABET.len()]).collect();
        let mut records = Records::new(
            text.as_bytes(),
            Dialect { delimiter: b',', quotes: true, keep_spaces: false, is_marked: false },
        );
        assert!(std::iter::from_fn(|| records.next().unwrap()).take(5).count() <= 3, "{text:?}");
    }
}

#[test]
fn a_file_that_is_malformed_in_its_encoding_names_the_line() {
    let error = read(b"id,v\r2,\x93\x8C\r3,\x93", &["--encoding", "shift_jis"]).unwrap_err();
    assert!(error.message().starts_with("on line 3, it is not Shift_JIS text"), "{error}");

    let long = "東\u{fffd}".repeat(100_000);
    let text = format!("\u{feff}id,v\n1,{long}\n");
    let utf16 =
        |end: &[u16]| -> Vec<u8> { text.encode_utf16().chain(end.to_vec()).flat_map(u16::to_be_bytes).collect() };
    assert_eq!(read(utf16(&[]), &[]).unwrap(), [format!("1 id=1 v={long}")]);
    let error = read(utf16(&[0xD800, 10]), &[]).unwrap_err();
    assert!(error.message().starts_with("on line 3, it is not UTF-16BE text"), "{error}");
}

#[test]
fn a_value_that_spells_the_key_does_not_make_a_header() {
    for file in ["code,name\n1,a\nID,Idaho\n2,b\n", "Title,,\n,code,name\n0,ID,\n", "code\nCA\nID\nNY\n"] {
        let error = read(file, &[]).unwrap_err();
        assert!(error.message().contains("if line 3 is the header and not data"), "{error}");
    }
    assert_eq!(read("Exported,today,\n,,Sales\nid,a,b\n1,,\n", &[]).unwrap(), ["1 id=1"]);
}

#[test]
fn messages_escape_control_characters_in_names() {
    assert!(read("id,é\x1b,é\x1b\n", &[]).unwrap_err().message().contains(r"named 'é\x1B'"));
    assert_eq!(read("a\x07,b\n,1\n", &["--key", "a\x07"]).unwrap(), [r"2: the key column 'a\x07' is empty"]);
}
