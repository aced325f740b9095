//! Points in time as people type them.

use anyhow::{Result, anyhow};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Utc};

/// Reads `2h` (ago), `2026-01-31` (UTC) or an RFC 3339 time.
pub fn parse_moment(text: &str) -> Result<DateTime<Utc>> {
    let ago = || {
        Utc::now().checked_sub_signed(
            chrono::Duration::from_std(humantime::parse_duration(text).ok()?).ok()?,
        )
    };
    let day = || {
        Some(
            text.parse::<NaiveDate>()
                .ok()?
                .and_time(NaiveTime::MIN)
                .and_utc(),
        )
    };
    let moment = text.parse().ok().or_else(day).or_else(ago);
    // Postgres has no times as early as the earliest that can be written.
    moment.filter(|at| at.year() > 0).ok_or_else(|| {
        anyhow!(
            "expected a time ago such as 2h, a date such as 2026-01-31, or 2026-01-31T08:00:00Z"
        )
    })
}
