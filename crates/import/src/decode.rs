//! Turns a file into UTF-8, or says why it is not text.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

const CHUNK_BYTES: usize = 8 << 10;
/// Enough to tell a spreadsheet from another ZIP archive.
const START_BYTES: u64 = 64 << 10;
const SPREADSHEET: &str = "it is a spreadsheet; save it as CSV UTF-8, and import that";
/// How files begin that are mistaken for text, and what to do with each.
const SIGNATURES: [(&[u8], &str); 10] = [
    (b"PAR1\x15", "it is a Parquet file; give --format parquet"),
    (b"\xD0\xCF\x11\xE0", SPREADSHEET),
    (b"PK\x03\x04", "it is a ZIP archive; unpack it"),
    (b"\x1F\x8B", "it is compressed with gzip; end its name with .gz, or unpack it"),
    (b"\x28\xB5\x2F\xFD", "it is compressed with zstd; end its name with .zst, or unpack it"),
    (b"BZh91AY&SY", "it is compressed with bzip2; unpack it"),
    (b"\xFD7zXZ", "it is compressed with xz; unpack it"),
    (b"Obj\x01", "it is an Avro file; write it as Parquet"),
    (b"ORC\x00", "it is an ORC file; write it as Parquet"),
    (b"SEQ\x06", "it is a SequenceFile; if HBase's Export wrote it, load it with HBase's Import"),
];

/// The text of `input`, its encoding, and whether a byte-order mark gave that. Otherwise it is the `given` one.
pub fn decode(
    mut input: impl Read + 'static,
    given: Option<&'static Encoding>,
) -> io::Result<(Box<dyn Read>, &'static Encoding, bool)> {
    let mut start = Vec::new();
    input.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    if let Some(advice) = other_kind(&start) {
        return Err(io::Error::other(advice));
    }
    let (encoding, mark_bytes) = Encoding::for_bom(&start).unwrap_or((given.unwrap_or(UTF_8), 0));
    let input = BufReader::new(Cursor::new(start.split_off(mark_bytes)).chain(input));
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    Ok((Box::new(Decoded { input, decoder, text: Cursor::default(), lfs: 0, crs: 0 }), encoding, mark_bytes > 0))
}

fn other_kind(start: &[u8]) -> Option<&'static str> {
    let (_, advice) = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature))?;
    let has = |name: &str| start.windows(name.len()).any(|bytes| bytes == name.as_bytes());
    let is_workbook = start.starts_with(b"PK") && ["xl/work", "xl/_rels", ".spreadsheet"].into_iter().any(has);
    Some(if is_workbook { SPREADSHEET } else { advice })
}

pub fn not_text(encoding: &'static Encoding) -> String {
    format!("it is not {} text; --encoding takes the name of its real encoding", encoding.name())
}

struct Decoded<R> {
    input: R,
    /// None once the input has ended.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
    /// Lines end with either or both.
    lfs: usize,
    crs: usize,
}

impl<R: BufRead> Read for Decoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (bytes, mut chunk) = (self.input.fill_buf()?, vec![0; CHUNK_BYTES]);
            let is_last = bytes.is_empty();
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut chunk, is_last);
            self.input.consume(read);
            chunk.truncate(written);
            self.lfs += chunk.iter().filter(|&&byte| byte == b'\n').count();
            self.crs += chunk.iter().filter(|&&byte| byte == b'\r').count();
            match result {
                DecoderResult::Malformed(..) => {
                    let line = self.lfs.max(self.crs) + 1;
                    return Err(io::Error::other(format!("on line {line}, {}", not_text(decoder.encoding()))));
                }
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
            self.text = Cursor::new(chunk);
        }
        self.text.read(out)
    }
}
