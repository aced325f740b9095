//! Making any text safe to put into a prompt, and shorter.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

const LONGEST_PATTERN: usize = 32;
const LEAST_PADDING_BYTES: usize = 96;
const CUT: &str = "[...]";

/// Disarms our own tags and chat templates' control tokens, with an escape that keeps JSON valid.
pub fn as_data(text: &str) -> Cow<'_, str> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i)<([\s\\/\p{Cf}]*(?:evidence|tenant_note|history|examples|think|thought|reasoning|(?:start|end)_of_turn)|[|｜])",
        )
        .expect("a valid pattern")
    });
    TAG.replace_all(text, r"\u003c$1")
}

/// For text that is not evidence, or is shown whole elsewhere.
pub fn middle(text: &str, room: usize) -> Cow<'_, str> {
    if text.len() <= room {
        return text.into();
    }
    let Some(kept) = room.checked_sub(CUT.len()) else {
        return "".into();
    };
    let head = &text[..text.floor_char_boundary(kept / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - (kept - head.len()))..];
    format!("{head}{CUT}{tail}").into()
}

/// Replaces each long repetition of a short pattern, or of any white space, by a count. The pattern stays.
pub fn squeeze(text: &str) -> String {
    let bytes = text.as_bytes();
    let repeats = |at: usize, period: usize| {
        let (now, before) = (bytes[at], bytes[at - period]);
        now == before || (now.is_ascii_whitespace() && before.is_ascii_whitespace())
    };
    let mut squeezed = String::new();
    let mut runs = [0; LONGEST_PATTERN + 1];
    let (mut copied, mut at) = (0, 0);
    while at < bytes.len() {
        let padding = (1..=LONGEST_PATTERN.min(at - copied)).find(|&period| {
            runs[period] = if repeats(at, period) {
                runs[period] + 1
            } else {
                0
            };
            runs[period] >= LEAST_PADDING_BYTES
        });
        at += 1;
        if let Some(period) = padding {
            let start = text.ceil_char_boundary(at - LEAST_PADDING_BYTES);
            let end = (at..bytes.len()).find(|&next| !repeats(next, period));
            let end = text.floor_char_boundary(end.unwrap_or(bytes.len()));
            squeezed += &format!(
                "{}[repeats for {} bytes]",
                &text[copied..start],
                end - start
            );
            (copied, at, runs) = (end, end, [0; LONGEST_PATTERN + 1]);
        }
    }
    squeezed + &text[copied..]
}
