//! An attacker's text, made harmless for chat and ticket tools. Each has markup of its own and turns addresses into
//! links, so this takes away what all of them act on, as analysts do when they defang an indicator.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub fn inert(text: &str) -> String {
    static CHANGES: LazyLock<[(Regex, &str); 9]> = LazyLock::new(|| {
        [
            // Controls, and the marks that hide text or turn it round.
            (r"[\p{Cc}\p{Cf}&&[^\n\t]]", "\u{fffd}"),
            ("<", "‹"),
            (">", "›"),
            ("`", "'"),
            // An entity could spell any of these.
            (r"&(#?\w+;)", "＆$1"),
            ("@|://", "[$0]"),
            (r"[.。．](\p{L}{2})", "[.]$1"),
            (r"(\d\.\d{1,3}\.\d{1,3})\.(\d)", "$1[.]$2"),
            (r"\]([(:\[])", "] $1"),
        ]
        .map(|(pattern, instead)| (Regex::new(pattern).expect("a valid pattern"), instead))
    });
    let change = |text: String, (pattern, instead): &(Regex, &str)| {
        pattern.replace_all(&text, *instead).into_owned()
    };
    CHANGES.iter().fold(text.replace("\r\n", "\n"), change)
}

/// Changes every string in it.
pub fn make_inert(value: &mut Value) {
    match value {
        Value::String(text) => *text = inert(text),
        Value::Array(items) => items.iter_mut().for_each(make_inert),
        Value::Object(fields) => fields.values_mut().for_each(make_inert),
        _ => {}
    }
}

/// Within that many bytes, and so within as many characters by any count.
pub fn cut(text: &str, most: usize) -> String {
    match text.len() > most {
        true => format!(
            "{}…",
            &text[..text.floor_char_boundary(most - '…'.len_utf8())]
        ),
        false => text.into(),
    }
}
