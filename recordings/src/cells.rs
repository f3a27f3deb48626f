//! Splits lines into cells and reads numbers, however a locale spells them.

use std::io::Read;

/// In order of preference: where a semicolon or tab divides cells, commas are decimal marks.
pub(crate) const DELIMITERS: [u8; 5] = *b"\t;,| ";

pub(crate) fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
    builder.from_reader(text)
}

/// The cells of a record. Spaces that line up columns divide them only once.
pub(crate) fn cell(record: &csv::ByteRecord, delimiter: u8, column: usize) -> &[u8] {
    let found = match delimiter {
        b' ' => record.iter().filter(|cell| !cell.is_empty()).nth(column),
        _ => record.get(column),
    };
    found.unwrap_or_default().trim_ascii()
}

pub(crate) fn texts(record: &csv::ByteRecord, delimiter: u8) -> Vec<String> {
    let cells = record.iter().filter(|cell| delimiter != b' ' || !cell.is_empty());
    let blank = |letter: char| letter.is_whitespace() || letter == '\0';
    cells.map(|cell| String::from_utf8_lossy(cell).trim_matches(blank).to_owned()).collect()
}

/// A finite number.
#[inline]
pub(crate) fn number(cell: &[u8]) -> Option<f64> {
    fast_float2::parse(cell).ok().or_else(|| localised(cell)).filter(|number| number.is_finite())
}

fn localised(cell: &[u8]) -> Option<f64> {
    let text = str::from_utf8(cell).ok()?;
    // The last mark is the decimal one, unless it is repeated: then it groups thousands.
    let last = text.chars().rfind(|letter| matches!(letter, '.' | ','));
    let decimal = last.filter(|mark| text.matches(*mark).count() == 1);
    let groups = text
        .split(['.', ','])
        .skip(1)
        .take(text.matches(['.', ',']).count() - usize::from(decimal.is_some()));
    if groups.map(str::len).any(|digits| digits != 3) {
        return None;
    }
    let plain = text.chars().filter_map(|letter| match letter {
        _ if Some(letter) == decimal => Some('.'),
        '−' => Some('-'),
        '.' | ',' | '\'' | '"' | '\u{a0}' | '\u{202f}' => None,
        _ => Some(letter),
    });
    fast_float2::parse(plain.collect::<String>()).ok()
}
