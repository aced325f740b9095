//! A configured receiver, and the request that it gets, signed to the Standard Webhooks spec.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::json;
use sha2::Sha256;
use url::Url;

use crate::gateway::watched::{Entry, not_null};
use crate::incident::Verdict;
use crate::{records::FeedEntry, store::review::Subscription};

const SHORTEST_KEY: usize = 24;

/// It has no `Debug`: the URL may be as secret as the key.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    pub name: String,
    url: String,
    secret: String,
    #[serde(default, deserialize_with = "not_null")]
    verdicts: Option<Vec<Verdict>>,
    #[serde(default, deserialize_with = "not_null")]
    tenants: Option<Vec<String>>,
}

impl Entry for Receiver {
    fn name(&self) -> &str {
        &self.name
    }

    fn check(&self, earlier: &[Self]) -> Result<()> {
        ensure!(
            earlier.iter().all(|other| other.name != self.name),
            "an earlier entry has the same name"
        );
        ensure!(
            Url::parse(&self.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
            "url must be an http or https URL"
        );
        ensure!(
            self.verdicts != Some(Vec::new()),
            "verdicts must not be empty"
        );
        ensure!(
            self.tenants != Some(Vec::new()),
            "tenants must not be empty"
        );
        self.key().map(drop)
    }
}

impl Receiver {
    pub fn subscription(&self) -> Subscription {
        let names = |verdicts: &Vec<Verdict>| verdicts.iter().map(Verdict::to_string).collect();
        Subscription {
            verdicts: self.verdicts.as_ref().map(names),
            tenants: self.tenants.clone(),
        }
    }

    /// Its outbox may hold entries from before `tenants` was narrowed.
    pub fn may_see(&self, entry: &FeedEntry) -> bool {
        (self.tenants.as_ref()).is_none_or(|tenants| tenants.contains(&entry.verdict.tenant))
    }

    pub async fn send(&self, client: &Client, entry: &FeedEntry) -> Result<()> {
        let decided_at = entry.verdict.decided_at;
        // Positions start again in a new database; with the time the id is still new.
        let id = format!("msg_{}_{}", entry.position, decided_at.timestamp_micros());
        let body =
            json!({"type": "incident.verdict", "timestamp": decided_at, "data": entry}).to_string();
        let now = Utc::now().timestamp();
        let response = client
            .post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-signature", sign(&self.key()?, &id, now, &body))
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .body(body)
            .send()
            .await
            .map_err(reqwest::Error::without_url)?;
        let status = response.status();
        ensure!(status.is_success(), "the receiver answered {status}");
        Ok(())
    }

    fn key(&self) -> Result<Vec<u8>> {
        let encoded = self.secret.strip_prefix("whsec_").unwrap_or(&self.secret);
        (BASE64_STANDARD.decode(encoded).ok())
            .filter(|key| key.len() >= SHORTEST_KEY)
            .with_context(|| {
                format!("secret must be whsec_ and at least {SHORTEST_KEY} bytes in base64")
            })
    }
}

fn sign(key: &[u8], id: &str, timestamp: i64, body: &str) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.update(format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::watched::parse;

    const GOOD: &str = "- {name: soar, url: 'https://soar.example/hook', secret: whsec_a2V5LW9mLXR3ZW50eS1mb3VyLWJ5dGVz}";

    /// The expected value is from the spec's own Python library, `standardwebhooks`.
    #[test]
    fn the_signature_is_that_of_the_reference_library() {
        let key = parse::<Receiver>(GOOD).unwrap()[0].key().unwrap();
        assert_eq!(
            sign(&key, "msg_7", 1_700_000_000, r#"{"verdict":"bénign"}"#),
            "v1,cYdFdgvRoftDckKCdVhcoRqznvHI8vlf5TNa5UmDkWo="
        );
    }

    #[test]
    fn a_bad_receiver_is_refused_by_field() {
        for (text, expected) in [
            (GOOD.replace("https", "ftp"), "url must be"),
            (GOOD.replace("a2V5", ""), "secret must be"),
            (
                GOOD.replace("}", ", verdicts: [malicious]}"),
                "verdicts[0]: expected",
            ),
            (GOOD.replace("}", ", tenants: }"), "tenants: expected"),
            (format!("{GOOD}\n{GOOD}"), "same name"),
        ] {
            let message = format!("{:#}", parse::<Receiver>(&text).err().expect(expected));
            assert!(message.contains(expected), "{message}");
        }
    }
}
