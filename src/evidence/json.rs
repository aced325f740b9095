//! JSON as slices of its own text. Nothing is parsed into values, so numbers, escapes and repeated keys stay as they were.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Each level reads its text again, so deeper objects stay in one piece.
const MOST_DEPTH: usize = 10;

/// Keys as they are written, with their quotes.
pub type Path<'a> = Vec<&'a str>;

/// `None` unless the text is an object.
pub fn members(text: &str) -> Option<Vec<(&str, &str)>> {
    struct Members;

    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(&'a str, &'a str)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            let mut members = Vec::new();
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                members.push((key.get(), value.get()));
            }
            Ok(members)
        }
    }

    let mut reader = serde_json::Deserializer::from_str(text);
    let members = text
        .starts_with('{')
        .then(|| reader.deserialize_map(Members))?;
    reader.end().and(members).ok()
}

/// `None` unless the text is an array.
pub fn items(text: &str) -> Option<Vec<&str>> {
    let items = text.starts_with('[').then(|| serde_json::from_str(text))?;
    let items: Vec<&RawValue> = items.ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// Every value that is not itself an object with fields. Text that is no object, or has more than `most` fields, is
/// one value with an empty path.
pub fn fields(text: &str, most: usize) -> Vec<(Path<'_>, &str)> {
    fn descend<'a>(
        text: &'a str,
        path: &mut Path<'a>,
        found: &mut Vec<(Path<'a>, &'a str)>,
        most: usize,
    ) -> Option<()> {
        let inner = members(text).filter(|inner| !inner.is_empty() && path.len() < MOST_DEPTH);
        let Some(inner) = inner else {
            found.push((path.clone(), text));
            return (found.len() <= most).then_some(());
        };
        inner.into_iter().try_for_each(|(key, value)| {
            path.push(key);
            descend(value, path, found, most)?;
            path.pop().map(drop)
        })
    }

    let mut found = Vec::new();
    match descend(text, &mut Path::new(), &mut found, most) {
        Some(()) => found,
        None => vec![(Path::new(), text)],
    }
}

/// Some fields as one object again.
pub fn nest<'a>(fields: impl IntoIterator<Item = (&'a Path<'a>, impl AsRef<str>)>) -> String {
    let mut text = String::from("{");
    let mut open: &[&str] = &[];
    for (path, value) in fields {
        let Some((key, parents)) = path.split_last() else {
            return value.as_ref().into();
        };
        let kept = open.iter().zip(parents).take_while(|(a, b)| a == b).count();
        text += &"}".repeat(open.len() - kept);
        text += if text.len() > 1 { "," } else { "" };
        text.extend(parents[kept..].iter().flat_map(|parent| [parent, ":{"]));
        text.extend([key, ":", value.as_ref()]);
        open = parents;
    }
    text + &"}".repeat(open.len() + 1)
}

pub fn unquoted(text: &str) -> &str {
    let inside = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    inside.unwrap_or(text)
}
