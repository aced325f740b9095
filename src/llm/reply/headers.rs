//! Advertised limits and hints of how long to wait.

use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Advertised;

/// A limit for a minute is whole again within this time.
const MINUTE_AT_MOST: Duration = Duration::from_secs(90);

/// LiteLLM passes on its upstream's headers under a prefix.
pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers
        .get(name)
        .or_else(|| headers.get(format!("llm_provider-{name}")))?;
    value.to_str().ok().map(str::trim)
}

pub fn advertised(headers: &HeaderMap) -> Advertised {
    // Azure sends -1 or 0 for "not known".
    let lowest = |names: &[&str]| {
        let limits = names
            .iter()
            .filter_map(|name| text(headers, name)?.parse::<u64>().ok());
        limits
            .filter(|limit| *limit > 0)
            .min()
            .map(|limit| limit.min(i32::MAX as u64))
    };
    Advertised {
        requests_per_minute: lowest(&[
            "x-ratelimit-limit-requests",
            "anthropic-ratelimit-requests-limit",
        ])
        .filter(|_| !counts_requests_by_the_day(headers))
        .map(|limit| limit as u32),
        // Anthropic's plain `tokens` limit may be that on output.
        tokens_per_minute: lowest(&["anthropic-ratelimit-input-tokens-limit"]).or(lowest(&[
            "x-ratelimit-limit-tokens",
            "x-ratelimit-limit-project-tokens",
            "anthropic-ratelimit-tokens-limit",
        ])),
        output_per_minute: lowest(&["anthropic-ratelimit-output-tokens-limit"]),
    }
}

/// Groq's does, under the same name. The reset is the time that it takes to get back what was used.
fn counts_requests_by_the_day(headers: &HeaderMap) -> bool {
    const DAY: f64 = 86_400.0;
    let header = |part: &str| text(headers, &format!("x-ratelimit-{part}-requests"));
    let refill = || {
        let reset = humantime::parse_duration(header("reset")?).ok()?;
        let limit: f64 = header("limit")?.parse().ok()?;
        let used = limit - header("remaining")?.parse::<f64>().ok()?;
        Some((reset, reset.as_secs_f64() * limit / used))
    };
    refill()
        .is_some_and(|(reset, whole)| reset > MINUTE_AT_MOST || (whole / DAY - 1.0).abs() < 0.05)
}

/// OpenAI's and Anthropic's `reset` headers are left out: they tell when the whole quota is back,
/// which is long after the next call would be admitted.
pub fn wait_hint(headers: &HeaderMap) -> Option<Duration> {
    let seconds = |name: &str| Duration::try_from_secs_f64(text(headers, name)?.parse().ok()?).ok();
    let until = |time: DateTime<Utc>| (time - Utc::now()).to_std().ok();
    let exhausted = |counter: &str| {
        (text(headers, &format!("x-ratelimit-remaining-{counter}"))? == "0")
            .then(|| seconds(&format!("x-ratelimit-reset-{counter}")))?
    };
    (seconds("retry-after-ms").map(|wait| wait / 1000))
        .or_else(|| seconds("retry-after"))
        .or_else(|| {
            until(
                DateTime::parse_from_rfc2822(text(headers, "retry-after")?)
                    .ok()?
                    .to_utc(),
            )
        })
        .or_else(|| {
            until(DateTime::from_timestamp_millis(
                text(headers, "x-ratelimit-reset")?.parse().ok()?,
            )?)
        })
        .or_else(|| exhausted("requests").max(exhausted("tokens")))
}

/// Gemini's `retryDelay`, or a phrase such as "Please try again in 1m2.5s".
pub fn wait_in_body(error: &Value, message: &str) -> Option<Duration> {
    static ADVICE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:[Tt]ry again in|[Rr]etry (?:in|after)) ((?:[0-9]{1,6}(?:\.[0-9]{1,9})? ?(?:ms|seconds?|s|m|h))+)")
            .expect("a valid pattern")
    });
    let mut details = error["details"].as_array().into_iter().flatten();
    let delay = details.find_map(|detail| {
        detail["retryDelay"]
            .as_str()
            .filter(|delay| delay.len() < 16)
    });
    let delay = delay.or_else(|| Some(ADVICE.captures(message)?.get(1)?.as_str()))?;
    humantime::parse_duration(&delay.replace(' ', "")).ok()
}
