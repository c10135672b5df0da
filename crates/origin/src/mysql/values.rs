//! A row as a value: one column as it is, and several as a JSON object.

use std::fmt::Write;

use bytes::Bytes;
use mysql_async::consts::ColumnFlags;
use mysql_async::consts::ColumnType::*;
use mysql_async::{Column, Row, Value};
use serde::de::IgnoredAny;

const BINARY_CHARACTER_SET: u16 = 63;

/// A column's value, and what it is to JSON.
enum Cell {
    Null,
    Literal(Vec<u8>),
    Text(Vec<u8>),
    Binary(Vec<u8>),
}

/// Whether a column may be MariaDB's JSON, which is long text with a binary collation.
pub(super) fn is_json_text(column: &Column) -> bool {
    column.flags().contains(ColumnFlags::BLOB_FLAG | ColumnFlags::BINARY_FLAG)
        && column.column_length() == u32::MAX
}

/// The columns from the `first` on, some of which `are_json` text. There is no value if they are
/// one null.
pub(super) fn of_row(row: Row, first: usize, are_json: &[bool]) -> Option<Bytes> {
    let columns = row.columns();
    let cells = columns.iter().zip(row.unwrap()).skip(first).enumerate();
    let mut cells = cells.map(|(at, (column, value))| {
        (column, Cell::of(column, value, are_json.get(at) == Some(&true)))
    });
    if columns.len() == first + 1 {
        return match cells.next()?.1 {
            Cell::Null => None,
            Cell::Literal(bytes) | Cell::Text(bytes) | Cell::Binary(bytes) => Some(bytes.into()),
        };
    }
    let mut json = Vec::new();
    for (column, cell) in cells {
        json.push(if json.is_empty() { b'{' } else { b',' });
        write_string(&column.name_str(), &mut json);
        json.push(b':');
        match cell {
            Cell::Null => json.extend(b"null"),
            Cell::Literal(text) => json.extend(text),
            Cell::Text(text) => write_string(&String::from_utf8_lossy(&text), &mut json),
            Cell::Binary(bytes) => {
                // As PostgreSQL writes it.
                let mut hex = String::from("\\x");
                bytes.iter().for_each(|byte| _ = write!(hex, "{byte:02x}"));
                write_string(&hex, &mut json);
            }
        }
    }
    json.push(b'}');
    Some(json.into())
}

fn write_string(text: &str, json: &mut Vec<u8>) {
    serde_json::to_writer(json, text).expect("a vector takes anything");
}

impl Cell {
    fn of(column: &Column, value: Value, is_json: bool) -> Self {
        let number = |text: String| Self::Literal(text.into());
        let fraction = |micros: u32| match usize::from(column.decimals()) {
            0 => String::new(),
            digits => format!(".{micros:06}")[..=digits.min(6)].to_owned(),
        };
        match value {
            Value::NULL => Self::Null,
            Value::Int(value) => number(value.to_string()),
            Value::UInt(value) => number(value.to_string()),
            Value::Float(value) => number(format!("{value:?}")),
            Value::Double(value) => number(format!("{value:?}")),
            Value::Date(year, month, day, hour, minute, second, micros) => {
                let mut text = format!("{year:04}-{month:02}-{day:02}");
                if !matches!(column.column_type(), MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE) {
                    _ = write!(text, "T{hour:02}:{minute:02}:{second:02}{}", fraction(micros));
                }
                Self::Text(text.into())
            }
            Value::Time(is_negative, days, hours, minute, second, micros) => {
                let (sign, hours) =
                    (if is_negative { "-" } else { "" }, 24 * days + u32::from(hours));
                let text = format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros));
                Self::Text(text.into())
            }
            Value::Bytes(bytes) => Self::of_bytes(column, bytes, is_json),
        }
    }

    fn of_bytes(column: &Column, bytes: Vec<u8>, is_json: bool) -> Self {
        match column.column_type() {
            MYSQL_TYPE_JSON => Self::Literal(bytes),
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
                // `ZEROFILL` gives it zeros that JSON does not allow.
                let zeros =
                    bytes.windows(2).take_while(|it| it[0] == b'0' && it[1] != b'.').count();
                Self::Literal(bytes[zeros..].into())
            }
            MYSQL_TYPE_BIT => {
                let number = bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
                Self::Literal(number.to_string().into())
            }
            _ if column.character_set() == BINARY_CHARACTER_SET => Self::Binary(bytes),
            _ if is_json && serde_json::from_slice::<IgnoredAny>(&bytes).is_ok() => {
                Self::Literal(bytes)
            }
            _ => Self::Text(bytes),
        }
    }
}
