//! An alert's identity: its content, whatever the order of its keys or the spelling of its text.

use serde_json::Value;
use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

pub fn of_bytes(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

/// `value` is `json`, parsed.
pub fn of_json(json: &str, value: &Value) -> Digest {
    let mut canonical = Vec::with_capacity(2048);
    write(value, &mut canonical);
    if was_rounded(value) {
        let digits = json.split(|c: char| !c.is_ascii_digit());
        let mut long: Vec<_> = digits.filter(|run| run.len() >= 19).collect();
        long.sort_unstable();
        canonical.extend(long.join(" ").bytes());
    }
    of_bytes(&canonical)
}

/// A whole number beyond 64 bits loses its last digits, which may be all that tells two alerts apart.
fn was_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|size| size.abs() > 9e18)
        }
        Value::Array(items) => items.iter().any(was_rounded),
        Value::Object(fields) => fields.values().any(was_rounded),
        _ => false,
    }
}

/// Bytes that UTF-8 never uses end each text, so that no two values share a spelling.
fn write(value: &Value, out: &mut Vec<u8>) {
    let mut text = |kind: u8, text: &str| {
        out.push(kind);
        out.extend_from_slice(text.as_bytes());
        out.push(0xff);
    };
    match value {
        Value::Null => out.push(b'n'),
        Value::Bool(flag) => out.push(if *flag { b't' } else { b'f' }),
        Value::Number(number) => text(b'#', number.to_string().trim_end_matches(".0")),
        Value::String(string) => text(b'"', string),
        Value::Array(items) => {
            out.push(b'[');
            items.iter().for_each(|item| write(item, out));
            out.push(0xfe);
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            out.push(b'{');
            for (key, value) in fields {
                out.extend_from_slice(key.as_bytes());
                out.push(0xff);
                write(value, out);
            }
            out.push(0xfe);
        }
    }
}
