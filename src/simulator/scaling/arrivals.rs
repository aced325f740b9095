//! Arrivals from a CSV file with a `time` column and, optionally, a `count` column.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, FixedOffset, NaiveDateTime};
use csv::{ReaderBuilder, StringRecord, Trim};
use encoding_rs_io::DecodeReaderBytes;

const MAX_BYTES: usize = 64 << 20;
const MAX_DAYS: f64 = 31.0;
const MAX_INCIDENTS: u64 = 10_000_000;
/// The years 2000 to 2099, in a cell that has lost its date format.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;
/// Played after the last arrival, so that the way down is part of the cost.
const TAIL_SECONDS: usize = 1800;

/// Incidents that arrive in each second, from the earliest row on.
pub fn read(input: impl Read) -> Result<Vec<u32>> {
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(input)
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MAX_BYTES,
        "the file is over 64 MiB: sum the rows by second or minute"
    );
    let rows = rows(&String::from_utf8_lossy(&bytes))?;

    let total: u64 = rows.iter().map(|(_, count)| u64::from(*count)).sum();
    ensure!(total > 0, "the file has no arrivals");
    ensure!(
        total <= MAX_INCIDENTS,
        "the file has {total} incidents, and the limit is {MAX_INCIDENTS}"
    );
    let first = rows.iter().map(|(time, _)| *time).fold(f64::MAX, f64::min);
    let span = rows
        .iter()
        .map(|(time, _)| time - first)
        .fold(0.0, f64::max);
    ensure!(
        !(SPREADSHEET_DAYS.contains(&first) && span > 0.0 && span <= MAX_DAYS),
        "the time {first} looks like a spreadsheet's day number: write dates such as 2026-03-01T09:30:00Z, or seconds from 0"
    );
    let days = span / 86_400.0;
    ensure!(
        days <= MAX_DAYS,
        "the times span {days:.0} days, and the limit is {MAX_DAYS}; numbers are read as seconds"
    );

    let mut arrivals = vec![0; span as usize + TAIL_SECONDS];
    for (time, count) in rows {
        arrivals[(time - first) as usize] += count;
    }
    Ok(arrivals)
}

fn rows(text: &str) -> Result<Vec<(f64, u32)>> {
    // The header says how fields are separated, and whatever stands above it is a title.
    for delimiter in *b",;\t|" {
        let mut records = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(text.as_bytes())
            .into_records();
        let Some(header) = records
            .by_ref()
            .flatten()
            .find(|record| column(record, "time").is_some())
        else {
            continue;
        };
        let mut rows = Vec::new();
        for record in records {
            let record = record?;
            if record.iter().any(|field| !field.is_empty()) {
                let line = record.position().map_or(0, csv::Position::line);
                rows.push(row(&header, &record).with_context(|| format!("line {line}"))?);
            }
        }
        return Ok(rows);
    }
    bail!(
        "no header has a column named time: start the file with the line `time,count`, or `time` for one incident a row"
    )
}

fn column(header: &StringRecord, name: &str) -> Option<usize> {
    header
        .iter()
        .position(|field| field.eq_ignore_ascii_case(name))
}

fn row(header: &StringRecord, record: &StringRecord) -> Result<(f64, u32)> {
    let surplus = record
        .iter()
        .skip(header.len())
        .any(|field| !field.is_empty());
    ensure!(
        !surplus,
        "more fields than the header has: write numbers without separators"
    );
    let field = |name| column(header, name).map(|index| record.get(index).unwrap_or_default());
    let time = field("time").unwrap_or_default();
    let seconds = seconds(time).with_context(|| {
        format!("time {time:?} is neither seconds nor a date such as 2026-03-01T09:30:00Z")
    })?;
    let named = header.iter().filter(|name| !name.is_empty()).count();
    let count = match field("count") {
        Some(count) => count,
        None if named == 1 => "1",
        // One of the other columns may be the count under another name.
        None => bail!("no column is named count: add one, or keep only the time column"),
    };
    let whole = whole(count)
        .with_context(|| format!("count {count:?} is not a whole number such as 1500"))?;
    Ok((seconds, whole))
}

fn whole(count: &str) -> Option<u32> {
    // In much of the world 2.000 is two thousand.
    let ambiguous = count
        .split_once('.')
        .is_some_and(|(_, after)| after.len() == 3);
    let number: f64 = count.parse().ok()?;
    (!ambiguous && f64::from(number as u32) == number).then_some(number as u32)
}

/// Only the distance between rows matters, so a date with no zone is read as UTC.
fn seconds(time: &str) -> Option<f64> {
    if let Ok(number) = time.parse::<f64>() {
        // As Unix time in seconds such a number is thousands of years away, so its unit is a smaller one.
        let in_seconds = std::iter::successors(Some(number), |number| Some(number / 1000.0));
        return in_seconds.take(4).find(|seconds| seconds.abs() < 1e11);
    }
    let spaced = time.replacen('T', " ", 1);
    let zoned = (time.parse::<DateTime<FixedOffset>>())
        .or_else(|_| DateTime::parse_from_str(&spaced, "%F %T%.f%#z"))
        .map(|date| date.naive_utc());
    let plain = ["%F %T%.f", "%F %R"].map(|format| NaiveDateTime::parse_from_str(&spaced, format));
    let date = plain.into_iter().chain([zoned]).flatten().next()?;
    Some(date.and_utc().timestamp_millis() as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_arrivals() {
        let utf16 = "\u{feff}time\tcount\r\n0\t2\r\n60\t1\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes);
        let spellings = [
            "time,count\n0,2\n60,1\n",
            "time,count\n1772357400000,2\n1772357460000,1\n",
            "\u{feff}Arrivals in March\n\n Count ;TIME\r\n1.0;1772357460\r\n;\r\n2;1772357400\r\n",
            "time\n2026-03-01T09:30:00Z\n2026-03-01T10:30:00.4+01:00\n2026-03-01 09:31\n",
            "time,count,note\n2026-03-01 09:30:00+00,2,psql\n2026-03-01 09:31:00,1,\n",
        ];
        for text in spellings
            .map(Vec::from)
            .into_iter()
            .chain([utf16.collect()])
        {
            let arrivals = read(&text[..]).unwrap();
            assert_eq!(
                (arrivals[0], arrivals[60], arrivals.iter().sum::<u32>()),
                (2, 1, 3)
            );
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (text, cause) in [
            ("0,2\n60,1\n", "no header has a column named time"),
            ("time,count\n", "no arrivals"),
            ("time,incidents\n0,5\n", "no column is named count"),
            ("time,count\n0,1\n5,1,500\n", "line 3: more fields"),
            ("time,count\n0,1.500\n", "line 2: count \"1.500\""),
            ("time,count\n0,-1\n", "line 2: count \"-1\""),
            (
                "time\n01/02/2026 09:30\n",
                "line 2: time \"01/02/2026 09:30\"",
            ),
            ("time,count\n0,2.000\n", "line 2: count \"2.000\""),
            ("time\n46082.39\n46082.41\n", "spreadsheet's day number"),
            ("time\nNaN\n", "line 2: time"),
            ("time\n0\n1e12\n", "the limit is 31"),
            (
                "time,count\n0,4000000000\n1,4000000000\n",
                "the limit is 10000000",
            ),
        ] {
            let message = format!("{:#}", read(text.as_bytes()).unwrap_err());
            assert!(message.contains(cause), "{text:?} gave {message}");
        }
    }
}
