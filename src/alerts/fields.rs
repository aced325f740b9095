//! Reads a field however the route that carried the alert has spelt it.

use serde_json::Value;

/// Ids, rules, titles and entities are indexed and listed; the payload keeps them whole.
const LONGEST_FIELD: usize = 300;

/// The first plain value at a dotted `path` that `read` accepts. Keys may be nested or hold dots
/// themselves, in any case; arrays are searched; `*` stands for any one key.
pub fn find<'a, T>(
    value: &'a Value,
    path: &str,
    read: &impl Fn(&'a Value) -> Option<T>,
) -> Option<T> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| find(item, path, read)),
        Value::Object(fields) if !path.is_empty() => fields
            .iter()
            .find_map(|(key, value)| find(value, after_key(path, key)?, read)),
        Value::Object(_) | Value::Null => None,
        _ => path.is_empty().then(|| read(value))?,
    }
}

fn after_key<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    if let Some(rest) = path.strip_prefix("*.") {
        return Some(rest);
    }
    let (head, rest) = path.split_at_checked(key.len())?;
    let rest = if rest.is_empty() {
        rest
    } else {
        rest.strip_prefix('.')?
    };
    head.eq_ignore_ascii_case(key).then_some(rest)
}

pub fn has(value: &Value, path: &str) -> bool {
    find(value, path, &Some).is_some()
}

/// The first of `paths` that holds a number, or text with something in it.
pub fn text(value: &Value, paths: &[&str]) -> Option<String> {
    paths.iter().find_map(|path| find(value, path, &as_text))
}

pub fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => {
            let text = text.trim();
            let absent = matches!(text, "" | "-" | "<NA>" | "N/A");
            (!absent)
                .then(|| text[..text.floor_char_boundary(LONGEST_FIELD)].replace('\0', "\u{fffd}"))
        }
        Value::Number(number) => Some(number.to_string().trim_end_matches(".0").to_owned()),
        _ => None,
    }
}

pub fn number(value: &Value, path: &str) -> Option<f64> {
    let read = |value: &Value| {
        value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())
    };
    find(value, path, &|value| {
        read(value).filter(|number: &f64| number.is_finite())
    })
}

/// The first item of an array whose field `tag` is one of `kinds`.
pub fn item_of_kind<'a>(items: &'a Value, tag: &str, kinds: &[&str]) -> Option<&'a Value> {
    let is_kind = |found: String| kinds.iter().any(|kind| kind.eq_ignore_ascii_case(&found));
    items
        .as_array()?
        .iter()
        .find(|item| text(item, &[tag]).is_some_and(is_kind))
}
