//! Ways to shorten text that keep what an attacker would most like to push out of sight.

use std::borrow::Cow;

/// Shorter fields, such as hashes and most paths, are never cut on their own.
const LEAST_FIELD_BYTES: usize = 96;
const LONGEST_PATTERN: usize = 32;
const LEAST_PADDING_BYTES: usize = 96;
const CUT: &str = "[…cut…]";

/// Squeezes padding out, then cuts the longest fields, and only then the text as a whole.
/// Fields are found by their quotes, so the text need not be complete JSON, or JSON at all.
pub fn payload(text: &str, room: usize) -> Cow<'_, str> {
    if text.len() <= room {
        return text.into();
    }
    let text = squeeze(text);
    let fields = fields(&text);
    let lengths: Vec<_> = fields.iter().map(|field| field.len()).collect();
    let longest = fair_share(&lengths, room).max(LEAST_FIELD_BYTES);
    let text: String = fields.iter().map(|field| middle(field, longest)).collect();
    middle(&text, room).into_owned().into()
}

/// Keeps both ends: what follows padding matters as much as what precedes it.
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

/// The greatest length to which the longer items can be capped so that all fit in `room`.
pub fn fair_share(lengths: &[usize], mut room: usize) -> usize {
    let mut lengths = lengths.to_vec();
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if *length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

fn fields(text: &str) -> Vec<&str> {
    let mut escaped = false;
    let ends_field = |c: char| {
        let ends = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        ends
    };
    text.split_inclusive(ends_field).collect()
}

/// Replaces each long repetition of a short pattern, or of any white space, by a count.
fn squeeze(text: &str) -> String {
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
                "{}[…repeats for {} bytes…]",
                &text[copied..start],
                end - start
            );
            (copied, at, runs) = (end, end, [0; LONGEST_PATTERN + 1]);
        }
    }
    squeezed + &text[copied..]
}
