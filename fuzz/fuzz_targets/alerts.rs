//! Any bytes must be read without a panic, into alerts that Postgres can store, and must not hide the
//! alert on the line after them.

#![no_main]

#[path = "../../src/alerts/mod.rs"]
pub mod alerts;
#[path = "../../src/incident/mod.rs"]
pub mod incident;

#[path = "../checks.rs"]
mod checks;

use alerts::Formats;
use checks::read;

const WITNESS: &str = r#"{"rule":"witness","severity":"high"}"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input, Formats::default());
    // The first line keeps the bytes from being taken for gzip or UTF-16.
    let surrounded = [b"{}\n", input, b"\n", WITNESS.as_bytes(), b"\n"].concat();
    assert_eq!(read(&surrounded, Formats::default()).as_deref(), Some(WITNESS));
});
