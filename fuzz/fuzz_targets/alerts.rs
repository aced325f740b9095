//! Any bytes must be read without a panic, into alerts that Postgres can store, and must not hide the
//! alert on the line after them.

#![no_main]

#[path = "../../src/alerts/mod.rs"]
pub mod alerts;
#[path = "../../src/incident/mod.rs"]
pub mod incident;

use alerts::{Content, MAX_ALERT_BYTES, Reader};

const WITNESS: &str = r#"{"rule":"witness","severity":"high"}"#;

/// Checks every record, and returns the last payload.
fn read(input: &[u8]) -> Option<String> {
    let limit = Some(2 * MAX_ALERT_BYTES as u64);
    let records = Reader::new(input, Some("tenant".into()), limit)
        .ok()?
        .map_while(Result::ok);
    let payloads = records.filter_map(|record| match record.content {
        Content::Alert(found) | Content::Oversized { found, .. } => {
            let alert = found.alert;
            serde_json::from_str::<serde::de::IgnoredAny>(&alert.payload)
                .expect("the payload is JSON");
            assert!(!alert.payload.replace(r"\\", "").contains(r"\u0000"));
            let key = alerts::grouping::entity_key(&alert);
            for text in [&alert.payload, &alert.rule, &alert.title, &key] {
                assert!(!text.contains('\0'));
            }
            assert!(key.len() < 1024);
            Some(alert.payload)
        }
        Content::Unreadable { reason, text } => {
            assert!(!reason.contains('\0') && !text.contains('\0'));
            None
        }
        Content::Skipped => None,
    });
    payloads.last()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
    // The first line keeps the bytes from being taken for gzip or UTF-16.
    let surrounded = [b"{}\n", input, b"\n", WITNESS.as_bytes(), b"\n"].concat();
    assert_eq!(read(&surrounded).as_deref(), Some(WITNESS));
});
