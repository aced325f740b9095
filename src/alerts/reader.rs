//! Turns an input into records: alerts, and everything that is not one.

use std::io::{self, Read};

use serde::Deserialize;
use serde_json::{Value, json};

use super::frames::{Frame, Frames};
use super::window::Window;
use super::{
    Digest, KEPT_BYTES, MAX_ALERT_BYTES, MAX_DEPTH, Tenant, digest, envelope, formats, storable,
    tenant,
};
use crate::incident::Alert;

const MOST_ENVELOPES: usize = 5;

#[derive(Debug)]
pub struct Record {
    /// Where the record starts; for an alert in an envelope, where the envelope does.
    pub line: u64,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Alert(Found),
    /// Past a limit. The payload holds only its first part, and a person has to look at it.
    Oversized {
        found: Found,
        reason: String,
    },
    /// Readable, but no alert: a flow record, say.
    Skipped,
    Unreadable {
        reason: String,
        text: String,
    },
}

#[derive(Debug)]
pub struct Found {
    pub alert: Alert,
    pub digest: Digest,
    pub tenant: Tenant,
    /// What was wrong with an alert that was read all the same.
    pub warning: Option<String>,
}

/// Reads NDJSON, arrays, concatenated and indented objects and vendors' envelopes, plain or gzipped,
/// in bounded memory. An I/O error comes after every record that was read before it.
pub struct Reader<'a> {
    frames: Frames<'a>,
    envelopes: Vec<envelope::Contents>,
    line: u64,
    tenant_field: Option<String>,
}

impl<'a> Reader<'a> {
    /// Past `max_bytes` of decompressed input, reading ends with [`io::ErrorKind::FileTooLarge`].
    pub fn new(
        input: impl Read + 'a,
        tenant_field: Option<String>,
        max_bytes: Option<u64>,
    ) -> io::Result<Self> {
        let frames = Frames::new(Window::open(input, max_bytes)?);
        Ok(Self {
            frames,
            envelopes: Vec::new(),
            line: 0,
            tenant_field,
        })
    }

    fn next_frame(&mut self) -> Option<Frame> {
        while let Some(contents) = self.envelopes.last_mut() {
            match contents.next() {
                Some(json) => return Some(Frame::Object(json)),
                None => self.envelopes.pop(),
            };
        }
        let (line, frame) = self.frames.next()?;
        self.line = line;
        Some(frame)
    }

    fn object(&self, json: String) -> Content {
        if json.len() > MAX_ALERT_BYTES {
            return self.oversized(&json, too_large(json.len()));
        }
        if storable::is_deeper_than(&json, MAX_DEPTH) {
            return self.oversized(
                &json,
                format!("nested deeper than the limit of {MAX_DEPTH} levels"),
            );
        }
        let mut text = serde_json::Deserializer::from_str(&json);
        text.disable_recursion_limit();
        match Value::deserialize(&mut text) {
            Ok(value) => match formats::recognise(&value) {
                Some(summary) => {
                    let (tenant, digest) = (self.tenant(&json), digest::of_json(&json, &value));
                    Content::Alert(Found::new(summary, json, digest, tenant))
                }
                None => Content::Skipped,
            },
            Err(error) => Content::Unreadable {
                reason: format!("invalid JSON: {error}"),
                text: storable::first_part(json.as_bytes(), KEPT_BYTES),
            },
        }
    }

    fn oversized(&self, text: &str, reason: String) -> Content {
        let mut outlines = [usize::MAX, KEPT_BYTES]
            .into_iter()
            .map(|largest| storable::outline(text, largest));
        let outline = outlines.find(|outline| outline.len() <= MAX_ALERT_BYTES);
        let value = outline
            .and_then(|outline| serde_json::from_str(&outline).ok())
            .unwrap_or_default();
        let summary = formats::recognise(&value)
            .unwrap_or_else(|| formats::Summary::untitled("Oversized alert"));
        let payload = json!({ "oversized": reason, "first_part": storable::first_part(text.as_bytes(), KEPT_BYTES) });
        let digest = digest::of_bytes(text.as_bytes());
        let found = Found::new(summary, payload.to_string(), digest, self.tenant(text));
        Content::Oversized { found, reason }
    }

    fn tenant(&self, json: &str) -> Tenant {
        let field = self.tenant_field.as_deref();
        field.map_or(Tenant::Unnamed, |field| tenant::find(json, field))
    }
}

impl Found {
    fn new(summary: formats::Summary, payload: String, digest: Digest, tenant: Tenant) -> Self {
        let (alert, warning) = summary.into_alert(payload);
        Self {
            alert,
            digest,
            tenant,
            warning,
        }
    }
}

fn too_large(bytes: usize) -> String {
    format!(
        "at least {bytes} bytes, over the limit of {} MiB for one alert",
        MAX_ALERT_BYTES >> 20
    )
}

impl Iterator for Reader<'_> {
    type Item = io::Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some(frame) = self.next_frame() else {
                return self.frames.window.failure.take().map(Err);
            };
            let content = match frame {
                Frame::Object(json) => match envelope::open(&json) {
                    Some(contents) if self.envelopes.len() < MOST_ENVELOPES => {
                        self.envelopes.push(contents);
                        continue;
                    }
                    _ => self.object(json),
                },
                Frame::Damaged { text, bytes, .. } if bytes > MAX_ALERT_BYTES => {
                    self.oversized(&text, too_large(bytes))
                }
                Frame::Damaged { reason, text, .. } => Content::Unreadable { reason, text },
            };
            return Some(Ok(Record {
                line: self.line,
                content,
            }));
        }
    }
}
