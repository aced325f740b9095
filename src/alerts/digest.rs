//! An alert's identity: its content, whatever the order of its keys or the spelling of its text.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};
use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

pub fn of_bytes(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

/// `value` is `json`, parsed.
pub fn of_json(json: &str, value: &Value) -> Digest {
    let mut canonical = Vec::with_capacity(2048);
    write(value, &mut canonical);
    finish(canonical, Some(json).filter(|_| was_rounded(value)))
}

/// The same digest without parsing all of `json` at once, and without the keys at the `ignored` dotted paths.
pub fn of_text(json: &str, ignored: &[String]) -> Digest {
    let mut canonical = Vec::new();
    let rounded = write_text(json, ignored, &mut canonical);
    finish(canonical, Some(json).filter(|_| rounded))
}

fn finish(mut canonical: Vec<u8>, with_long_numbers: Option<&str>) -> Digest {
    if let Some(json) = with_long_numbers {
        let digits = json.split(|c: char| !c.is_ascii_digit());
        let mut long: Vec<_> = digits.filter(|run| run.len() >= 19).collect();
        long.sort_unstable();
        canonical.extend(long.join(" ").bytes());
    }
    of_bytes(&canonical)
}

/// As [`write`] does. True if a number was rounded.
fn write_text(json: &str, ignored: &[String], out: &mut Vec<u8>) -> bool {
    let mut rounded = false;
    if json.starts_with('{') {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
        out.push(b'{');
        for (key, value) in fields.iter().filter(|(key, _)| !ignored.contains(key)) {
            out.extend(key.bytes().chain([0xff]));
            let below = |path: &String| Some(path.strip_prefix(key)?.strip_prefix('.')?.to_owned());
            rounded |= write_text(
                value.get(),
                &Vec::from_iter(ignored.iter().filter_map(below)),
                out,
            );
        }
    } else if json.starts_with('[') {
        out.push(b'[');
        for item in serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default() {
            rounded |= write_text(item.get(), &[], out);
        }
    } else {
        let value = serde_json::from_str(json).unwrap_or_else(|_| Value::from(json));
        write(&value, out);
        return was_rounded(&value);
    }
    out.push(0xfe);
    rounded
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_value_have_one_digest() {
        for json in [
            r#"{"b":[1.0,{"\u0061":null},[]],"a":"x","a":true}"#,
            r#"{"n":123456789012345678901234,"o":{}}"#,
        ] {
            assert_eq!(
                of_text(json, &[]),
                of_json(json, &serde_json::from_str(json).unwrap())
            );
        }
        assert_eq!(
            of_text(r#"{"a":1,"uuid":2}"#, &["uuid".into()]),
            of_text(r#"{"a":1}"#, &[])
        );
    }
}
