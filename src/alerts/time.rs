//! Event times, as tools and people write them.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Utc};

const YEAR_FIRST_OR_NAMED: [&str; 9] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%Y%m%d",
];
const CLOCKS: [&str; 5] = [
    "%I:%M:%S%.f %p",
    "%I:%M %p",
    "%H:%M:%S%.f",
    "%H:%M",
    "%H%M%S",
];
const UNREADABLE: &str = "is not a date that can be read";

/// A time without a zone is UTC. The error completes the sentence "the time … ".
pub fn parse(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let time = match DateTime::parse_from_str(text, "%+")
        .or_else(|_| DateTime::parse_from_rfc2822(text))
    {
        Ok(time) => time.to_utc(),
        Err(_) => match text.parse().ok().and_then(since_epoch) {
            Some(time) => time,
            None => spelt_out(text)?,
        },
    };
    // Zero and maximum values stand for "unknown" in many tools. A leap second would not fit Postgres.
    let plausible = DateTime::from_timestamp_micros(time.timestamp_micros())
        .filter(|_| is_plausible(time.year()));
    plausible.ok_or("is not a possible time for an alert")
}

fn is_plausible(year: i32) -> bool {
    (1980..2200).contains(&year)
}

/// Seconds, milliseconds, microseconds and nanoseconds do not overlap within the plausible years.
fn since_epoch(number: f64) -> Option<DateTime<Utc>> {
    [1e6, 1e3, 1.0, 1e-3]
        .iter()
        .filter_map(|micros| DateTime::from_timestamp_micros((number * micros).round() as i64))
        .find(|time| is_plausible(time.year()))
}

fn spelt_out(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let date = |format: &str| {
        NaiveDate::parse_and_remainder(text, format)
            .ok()
            .filter(|(day, _)| day.year() >= 1000)
    };
    let (day, rest) = match (date("%d/%m/%Y"), date("%m/%d/%Y")) {
        (Some(one), Some(other)) if one != other => {
            return Err("could be day first or month first (write it as YYYY-MM-DD)");
        }
        (one, other) => one
            .or(other)
            .or_else(|| YEAR_FIRST_OR_NAMED.into_iter().find_map(date))
            .ok_or(UNREADABLE)?,
    };
    let rest = rest.trim_start_matches(['T', 't', ' ', ',', ':', '@']);
    let (clock, zone) = CLOCKS
        .iter()
        .find_map(|clock| NaiveTime::parse_and_remainder(rest, clock).ok())
        .unwrap_or((NaiveTime::MIN, rest));
    in_zone(day.and_time(clock), zone).ok_or(UNREADABLE)
}

fn in_zone(local: NaiveDateTime, zone: &str) -> Option<DateTime<Utc>> {
    let offset = zone
        .trim()
        .trim_start_matches("UTC")
        .trim_start_matches("GMT")
        .trim_end_matches(" UTC");
    let offset = if offset.is_empty() { "Z" } else { offset };
    DateTime::parse_from_str(&format!("{local} {offset}"), "%Y-%m-%d %H:%M:%S%.f %#z")
        .ok()
        .map(|time| time.to_utc())
}
