//! Reads whose alert it is. Unlike other fields this one is matched exactly, since a guess could give an alert
//! to another tenant, and from the text, so that it is found in an alert of any size.

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, value::RawValue};

/// A longer value is no tenant's name, and is not parsed.
const LONGEST_VALUE: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Tenant {
    /// The field is missing, null or empty, or none was asked for.
    #[default]
    Unnamed,
    Named(String),
    /// The field is there and is not one name, or the record breaks off before it.
    Unclear,
}

/// Keys along the dotted `path` may be nested or hold dots themselves.
pub fn find(json: &str, path: &str) -> Tenant {
    let mut found = Tenant::Unnamed;
    if search(json, path, &mut found).is_err() && found == Tenant::Unnamed {
        return Tenant::Unclear;
    }
    found
}

fn search(json: &str, path: &str, found: &mut Tenant) -> serde_json::Result<()> {
    serde_json::Deserializer::from_str(json).deserialize_map(Search { path, found })
}

struct Search<'a> {
    path: &'a str,
    found: &'a mut Tenant,
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            let rest = self.path.strip_prefix(&key);
            if rest == Some("") {
                self.found
                    .meet(name(fields.next_value::<&RawValue>()?.get()));
            } else if let Some(rest) = rest.and_then(|rest| rest.strip_prefix('.')) {
                let inner = fields.next_value::<&RawValue>()?.get();
                if inner != "null" && search(inner, rest, self.found).is_err() {
                    self.found.meet(Tenant::Unclear);
                }
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

impl Tenant {
    /// A field may be given twice, as a dotted key and a nested one.
    fn meet(&mut self, other: Self) {
        if *self == Self::Unnamed {
            *self = other;
        } else if other != Self::Unnamed && other != *self {
            *self = Self::Unclear;
        }
    }
}

/// Some routes wrap every value in an array.
fn name(json: &str) -> Tenant {
    let value = (json.len() <= LONGEST_VALUE).then(|| serde_json::from_str(json));
    let Some(Ok(value)) = value else {
        return Tenant::Unclear;
    };
    let only = match &value {
        Value::Array(items) if items.len() == 1 => &items[0],
        other => other,
    };
    match only {
        Value::Null => Tenant::Unnamed,
        Value::String(text) if text.trim().is_empty() => Tenant::Unnamed,
        Value::String(text) => Tenant::Named(text.trim().into()),
        Value::Number(number) if !number.is_f64() => Tenant::Named(number.to_string()),
        _ => Tenant::Unclear,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_exact_name_counts() {
        let acme = || Tenant::Named("acme".into());
        for (json, expected) in [
            ("{'site':{'customer':' acme'}}", acme()),
            ("{'site.customer':['acme']}", acme()),
            ("{'site':{'Customer':'globex','customer':'acme'}}", acme()),
            ("{'site':{'customer':'acme'},'cut':'sho", acme()),
            ("{'site':{'customer':17}}", Tenant::Named("17".into())),
            ("{'site':{'customer':''},'sites':1}", Tenant::Unnamed),
            ("{'site':null}", Tenant::Unnamed),
            ("{'site':{'customer':['acme','globex']}}", Tenant::Unclear),
            ("{'site':{'customer':{'name':'acme'}}}", Tenant::Unclear),
            ("{'site':[{'customer':'acme'}]}", Tenant::Unclear),
            (
                "{'site.customer':'globex','site':{'customer':'acme'}}",
                Tenant::Unclear,
            ),
            ("{'cut':'sho", Tenant::Unclear),
        ] {
            assert_eq!(
                find(&json.replace('\'', "\""), "site.customer"),
                expected,
                "{json}"
            );
        }
    }
}
