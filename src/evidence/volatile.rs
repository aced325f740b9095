//! Values that differ between alerts and cannot bear on a verdict. Both the field's name and the value's shape have to
//! say so: a number may be a port, and a GUID a user or an application.

use std::{borrow::Cow, sync::LazyLock};

use heck::ToSnakeCase;
use regex::{Captures, Regex};

use super::json::{Path, unquoted};

const TIME: &str = r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]|[A-Z][a-z]{2} [ 0-9][0-9] |[0-9]{2}/[A-Z][a-z]{2}/[0-9]{4}:)?[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?(?:Z| ?[+-][0-9]{2}:?[0-9]{2})?";
/// Where systems start to take ports for outgoing connections.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// What a field's name says of its values.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A number that only tells one process, record or moment from another.
    Counter,
    /// A number whose size may matter. A range shows that, but only where it is a field of its own.
    Amount,
    /// Of one event, process or session.
    Id,
    SourcePort,
    /// A line of a log, with times and counters inside.
    LogText,
    Other,
}

impl Kind {
    /// `list` is where the record was, if it is one of a list.
    pub fn of(path: &Path, list: Option<&Path>) -> Self {
        static OF_EVENTS: LazyLock<Regex> =
            LazyLock::new(|| pattern("(?i)(alerts|events|findings|detections|logs)\"?$"));
        let is_event =
            list.is_none_or(|list| list.last().is_none_or(|key| OF_EVENTS.is_match(key)));
        let mut keys = path.iter().rev().map(|key| unquoted(key));
        match (keys.next().unwrap_or(""), keys.next()) {
            ("id" | "_id" | "Id" | "ID" | "uid" | "guid" | "uuid", None) if is_event => Self::Id,
            (name @ ("guid" | "uuid"), Some(owner)) => Self::named(&format!("{owner}_{name}")),
            (name, _) => Self::named(name),
        }
    }

    fn named(name: &str) -> Self {
        static NAMES: LazyLock<[(Kind, Regex); 5]> = LazyLock::new(|| {
            let counters = "p?pid|tid|(process|thread|record|flow|tx)_?id|(record|sequence)_?number|seq|sequence|\
                            timestamp|ts|epoch";
            let amounts = "fired_?times|count|cnt|counter|offset|time";
            let occurrences = "process|logon|activity|correlation|request|session|trace|span|event|alert|record|\
                               audit|message|transaction|operation";
            [
                (Kind::Counter, format!("(^|_)({counters})$")),
                (Kind::Amount, format!("(^|_)({amounts})$")),
                (
                    Kind::Id,
                    format!("(^|_)({occurrences})_?(guid|uuid|uid|id)$"),
                ),
                (
                    Kind::SourcePort,
                    "(^|_)(src|source|client|ip)_?port$".into(),
                ),
                (
                    Kind::LogText,
                    "(^|_)(log|message|msg|output|raw|original)$".into(),
                ),
            ]
            .map(|(kind, names)| (kind, pattern(&names)))
        });
        let name = name.to_snake_case();
        let found = NAMES.iter().find(|(_, names)| names.is_match(&name));
        found.map_or(Self::Other, |(kind, _)| *kind)
    }

    /// Whether a count and a range may stand for the value.
    pub fn may_summarise(self, value: &str) -> bool {
        static SHAPES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                pattern(&format!("^{TIME}$")),
                pattern(r"^(?:[0-9]{1,20}(?:\.[0-9]{1,12})?|0x[0-9a-fA-F]{1,16})$"),
                pattern(r"^\{?[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\}?$"),
            ]
        });
        let ([time, number, guid], value) = (&*SHAPES, unquoted(value));
        match self {
            _ if time.is_match(value) => true,
            Self::Counter | Self::Amount => number.is_match(value),
            // A short number may be a kind of event, such as Windows' 4624.
            Self::Id => guid.is_match(value) || value.len() > 9 && number.is_match(value),
            Self::SourcePort => value
                .parse()
                .is_ok_and(|port: u16| port >= FIRST_EPHEMERAL_PORT),
            Self::LogText | Self::Other => false,
        }
    }

    /// What two values have to share to count as the same. In a log line, times and counters that stand alone are left
    /// out. Inside a path or a URL they are part of it.
    pub fn gist(self, value: &str) -> Cow<'_, str> {
        static TIMES: LazyLock<Regex> =
            LazyLock::new(|| pattern(&format!(r#"(^"|[ \[(]|\\n){TIME}("$|[ \]),]|: |\\[rn])"#)));
        static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?: |\\n|\\t)([A-Za-z_.]{2,40})(?:: |=)([{}0-9a-fA-Fx-]+)|[a-z]\[[0-9]+\]:| port ([0-9]+) ssh2",
            )
        });
        if self != Self::LogText {
            return value.into();
        }
        let text = TIMES.replace_all(value, "$1\0$2");
        let masked = LABELLED.replace_all(&text, |found: &Captures| {
            let whole = found.get_match();
            let stands_alone = text[whole.end()..].starts_with([' ', '\\', '"', ',', ')']);
            let is_volatile = match (found.get(1), found.get(2)) {
                (Some(label), Some(value)) => {
                    let kind = Self::named(label.as_str());
                    stands_alone && kind != Self::Amount && kind.may_summarise(value.as_str())
                }
                _ => true,
            };
            match found.get(1).filter(|_| is_volatile) {
                Some(label) => format!(" {}\0", label.as_str()),
                None if is_volatile => whole.as_str().replace(|c: char| c.is_ascii_digit(), ""),
                None => whole.as_str().into(),
            }
        });
        masked.into_owned().into()
    }
}
