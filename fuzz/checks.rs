//! What must hold for every record of any input.

use crate::alerts::{Content, Formats, MAX_ALERT_BYTES, ReadOptions, Reader, grouping};

/// Checks every record, and returns the last payload.
pub fn read(input: &[u8], formats: Formats) -> Option<String> {
    let options = ReadOptions {
        lacks_format: false,
        formats,
        dates: None,
        tenant_field: Some("tenant".into()),
        max_bytes: Some(2 * MAX_ALERT_BYTES as u64),
    };
    let records = Reader::new(input, options)
        .ok()?
        .map_while(Result::ok);
    let payloads = records.filter_map(|record| match record.content {
        Content::Alert(found) | Content::Oversized { found, .. } => {
            let alert = found.alert;
            serde_json::from_str::<serde::de::IgnoredAny>(&alert.payload)
                .expect("the payload is JSON");
            assert!(!alert.payload.replace(r"\\", "").contains(r"\u0000"));
            let key = grouping::entity_key(&alert).unwrap_or_default();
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
