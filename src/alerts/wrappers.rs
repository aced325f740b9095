//! Wrappers that are known by what is inside them: a page of a vendor's API, and the bodies of Splunk's HTTP Event
//! Collector, of Amazon Data Firehose and of Google's Pub/Sub.

use std::{collections::BTreeMap, io::Cursor};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::frames::{Frame, Frames};
use super::{Formats, envelope, reader::skim, scanner, text::event_line, window::Window};

const HEC_KEYS: [&str; 7] = [
    "event",
    "time",
    "host",
    "source",
    "sourcetype",
    "index",
    "fields",
];

const PUB_SUB_KEYS: [&str; 5] = [
    "message",
    "subscription",
    "ackId",
    "ackStatus",
    "deliveryAttempt",
];

pub type Inside = Box<dyn Iterator<Item = Frame>>;

/// What the object wraps. `value` is the object, perhaps without its large parts, and `is_own` whether it can be read
/// as an alert itself.
pub fn open(json: &str, value: &Value, is_own: bool, formats: &Formats) -> Option<Inside> {
    let fields = value.as_object()?;
    if fields.contains_key("event") && fields.keys().all(|key| HEC_KEYS.contains(&key.as_str())) {
        return event_collector(at(json, "event")?, formats)
            .map(|frame| Box::new([frame].into_iter()) as Inside);
    }
    if fields.contains_key("requestId") && fields.contains_key("records") && fields.len() <= 3 {
        return firehose(at(json, "records")?);
    }
    if value["message"]["messageId"].is_string()
        && fields
            .keys()
            .all(|key| PUB_SUB_KEYS.contains(&key.as_str()))
    {
        return Some(in_base64(at(json, "message")?, "Pub/Sub message"));
    }
    let mut lists = formats.lists().filter(|_| !is_own);
    lists.find_map(|(path, format)| {
        fields.get(path.split('.').next()?)?;
        let list = at(json, path)?;
        let first = envelope::list(list)?.next();
        let fits =
            first.is_none_or(|first| skim(&first).is_ok_and(|it| format.claim(&it).is_some()));
        fits.then(|| Some(Box::new(envelope::list(list)?.map(Frame::Object)) as Inside))?
    })
}

/// The text of the value at a dotted path of exact keys.
fn at<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    path.split('.').try_fold(json, |json, key| {
        Some(
            serde_json::from_str::<BTreeMap<String, &RawValue>>(json)
                .ok()?
                .get(key)?
                .get(),
        )
    })
}

/// An event of no known format keeps its wrapper, which has its time and host.
fn event_collector(event: &str, formats: &Formats) -> Option<Frame> {
    let json = match serde_json::from_str::<String>(event) {
        Ok(text) => scanner::whole_object(text.trim().as_bytes())
            .or_else(|| event_line::parse(text.trim().as_bytes())?.ok())?,
        Err(_) => event.starts_with('{').then(|| event.to_owned())?,
    };
    let is_known =
        envelope::open(&json).is_some() || skim(&json).is_ok_and(|it| formats.is_known(&it));
    is_known.then_some(Frame::Object(json))
}

fn firehose(records: &str) -> Option<Inside> {
    let frames = |record: String| in_base64(&record, "Firehose record");
    Some(Box::new(envelope::list(records)?.flat_map(frames)))
}

/// What the object has under `data`.
fn in_base64(json: &str, what: &str) -> Inside {
    #[derive(Deserialize)]
    struct Record {
        data: String,
    }
    let data = serde_json::from_str(json).ok();
    match data.and_then(|Record { data }| BASE64_STANDARD.decode(data).ok()) {
        Some(bytes) => {
            Box::new(Frames::new(Window::plain(Cursor::new(bytes), None)).map(|(_, frame)| frame))
        }
        None => {
            let why = format!("this {what} has no data in base64");
            Box::new([Frame::damaged(why, json.as_bytes())].into_iter())
        }
    }
}
