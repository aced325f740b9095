//! The wrappers that vendors' APIs put around alerts.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::frames::Frame;
use super::{MAX_DOCUMENT_BYTES, scanner, wrappers::Inside};

const LISTS: [&str; 13] = [
    "data",
    "items",
    "results",
    "Messages",
    "Findings",
    "findings",
    "value",
    "hits",
    "alerts",
    "Records",
    "records",
    "tables",
    "receivedMessages",
];

/// An object with any key but these beside its list says something itself, and is kept whole.
const PAGING: [&str; 15] = [
    "nexttoken",
    "nextlink",
    "responsemetadata",
    "count",
    "total",
    "page",
    "next",
    "took",
    "timed_out",
    "terminated_early",
    "_shards",
    "_scroll_id",
    "pit_id",
    "max_score",
    "aggregations",
];
/// Likewise, all that these wrappers hold of their own.
const HIT: [&str; 8] = [
    "_index",
    "_id",
    "_score",
    "_ignored",
    "_version",
    "sort",
    "highlight",
    "fields",
];
const SNS_RECORD: [&str; 4] = ["EventSource", "EventVersion", "EventSubscriptionArn", "Sns"];
const SQS_MESSAGE: [&str; 10] = [
    "MessageId",
    "ReceiptHandle",
    "Body",
    "MD5OfBody",
    "Attributes",
    "MessageAttributes",
    "MD5OfMessageAttributes",
    "eventSource",
    "eventSourceARN",
    "awsRegion",
];
const MOST_KEYS: usize = 64;

/// The JSON texts inside an envelope, cut out one at a time.
pub struct Contents {
    /// Compact values with commas between them.
    values: String,
    at: usize,
    /// For a Log Analytics table, whose values are rows.
    columns: Option<Vec<Column>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

impl Iterator for Contents {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let mut rest = serde_json::Deserializer::from_str(self.values.get(self.at..)?);
        let value = <&RawValue>::deserialize(&mut rest).ok()?.get();
        self.at += value.len() + 1;
        let row = self
            .columns
            .as_ref()
            .and_then(|columns| named_cells(columns, value));
        Some(row.unwrap_or_else(|| value.to_owned()))
    }
}

fn named_cells(columns: &[Column], row: &str) -> Option<String> {
    let cells: BTreeMap<_, _> = columns
        .iter()
        .zip(list(row)?)
        .map(|(column, cell)| Some((&column.name, RawValue::from_string(cell).ok()?)))
        .collect::<Option<_>>()?;
    serde_json::to_string(&cells).ok()
}

fn one(json: &str) -> Contents {
    Contents {
        values: json.to_owned(),
        at: 0,
        columns: None,
    }
}

pub fn list(json: &str) -> Option<Contents> {
    Some(one(json.strip_prefix('[')?.strip_suffix(']')?))
}

/// The keys of a small object, with their values left as text.
struct Outer<'a>(BTreeMap<&'a str, &'a str>);

impl<'de> serde::de::Visitor<'de> for Outer<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object with few keys")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while self.0.len() < MOST_KEYS
            && let Some((key, value)) = map.next_entry::<_, &RawValue>()?
        {
            self.0.insert(key, value.get());
        }
        Ok(self)
    }
}

/// What the compact object `json` wraps, if it is an envelope.
pub fn open(json: &str) -> Option<Inside> {
    let contents = contents(json)?;
    // Every row repeats the names, so long ones would multiply the input.
    let names: usize = contents
        .columns
        .iter()
        .flatten()
        .map(|it| it.name.len())
        .sum();
    let rows = || one(&contents.values).count();
    if names > 0 && names.saturating_mul(rows()) > MAX_DOCUMENT_BYTES {
        let reason = format!(
            "with the column names in each row, this table is over {} MiB",
            MAX_DOCUMENT_BYTES >> 20
        );
        return Some(Box::new(
            [Frame::damaged(reason, json.as_bytes())].into_iter(),
        ));
    }
    Some(Box::new(contents.map(Frame::Object)))
}

fn contents(json: &str) -> Option<Contents> {
    let mut text = serde_json::Deserializer::from_str(json);
    let Outer(outer) =
        serde::Deserializer::deserialize_map(&mut text, Outer(BTreeMap::new())).ok()?;
    let get = |key: &str| outer.get(key).copied();
    let has_any = |keys: &[&str]| keys.iter().any(|key| outer.contains_key(key));
    let has_only = |keys: &[&str]| {
        let listed = |key: &&str| keys.iter().any(|name| name.eq_ignore_ascii_case(key));
        outer.keys().all(listed)
    };

    let source = get("_source").filter(|_| has_any(&["_index", "_id"]));
    let hit = source.or(get("fields").filter(|_| has_any(&["_index"]) && has_only(&HIT)));
    if let Some(hit) = hit.filter(|hit| hit.starts_with('{')) {
        return Some(one(hit));
    }
    if matches!(
        get("source"),
        Some(r#""aws.guardduty""# | r#""aws.securityhub""#)
    ) {
        let detail = get("detail")
            .filter(|it| it.starts_with('{') && !has_any(&["rule", "severity", "title"]))?;
        // Security Hub's custom actions put the action's name beside the findings.
        let findings = serde_json::from_str::<Findings>(detail)
            .ok()
            .and_then(|detail| list(detail.findings.get()));
        return findings.or_else(|| Some(one(detail)));
    }
    // What SQS and Lambda put around a message.
    if let Some(notification) = get("Sns").filter(|_| has_only(&SNS_RECORD)) {
        return Some(one(notification));
    }
    if has_any(&["MessageId", "messageId"]) && has_only(&SQS_MESSAGE) {
        return object_in_string(get("Body").or(get("body"))?);
    }
    if get("Type") == Some(r#""Notification""#) && has_any(&["TopicArn"]) {
        return object_in_string(get("Message")?);
    }
    if let (Some(columns), Some(rows)) = (get("columns"), get("rows"))
        && outer
            .keys()
            .all(|key| matches!(*key, "name" | "columns" | "rows"))
    {
        let columns = Some(columns).filter(|columns| columns.len() <= 64 << 10)?;
        return Some(Contents {
            columns: Some(serde_json::from_str(columns).ok()?),
            ..list(rows)?
        });
    }
    if has_any(&["incidentName", "incidentWebUrl"]) {
        return list(get("alerts").filter(|alerts| alerts.starts_with("[{"))?);
    }
    let is_paging = |key: &str| {
        key.starts_with("@odata") || PAGING.iter().any(|name| name.eq_ignore_ascii_case(key))
    };
    let mut others = outer.iter().filter(|(key, _)| !is_paging(key));
    match (others.next()?, others.next()) {
        ((&"hits", hits), None) if hits.starts_with('{') && hits.contains(r#""hits":["#) => {
            Some(one(hits))
        }
        ((key, values), None)
            if LISTS.contains(key) && (values.starts_with("[{") || *values == "[]") =>
        {
            list(values)
        }
        _ => None,
    }
}

fn object_in_string(json: &str) -> Option<Contents> {
    let text: String = serde_json::from_str(json).ok()?;
    scanner::whole_object(text.trim().as_bytes()).map(|json| one(&json))
}

#[derive(Deserialize)]
struct Findings<'a> {
    #[serde(borrow)]
    findings: &'a RawValue,
}

/// Where the list begins, if `head` is the start of an envelope.
pub fn list_offset(head: &[u8]) -> Option<usize> {
    let bracket = head.iter().position(|&byte| byte == b'[')?;
    let before = &head[..bracket];
    let key = before
        .trim_ascii_end()
        .strip_suffix(b":")?
        .trim_ascii_end()
        .strip_suffix(b"\"")?;
    let key = key.rsplit(|&byte| byte == b'"').next()?;
    let same_record = !before.windows(2).any(|pair| pair == b"\n{");
    (same_record && LISTS.iter().any(|name| name.as_bytes() == key)).then_some(bracket)
}
