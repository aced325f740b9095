//! Fills one prompt with the next of an incident's evidence, and says where the one after it starts.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::{Deserialize, Serialize};

use super::{
    compact::{Compact, Content, Item},
    context::context,
    overview::overview,
    text::{as_data, middle},
};
use crate::incident::Evidence;

const OPEN: &str = "<evidence>\n";
const CLOSE: &str = "</evidence>\n";
const PARTIAL: &str = "This is one part of the incident's evidence. Judge what it shows; other parts are judged apart.\n";
const CONTINUED: &str = "[continued] ";
const CONTINUES: &str = " [continues]";
/// A command or URL of up to this length is whole in one part or the next.
const OVERLAP: usize = 512;
/// An item starts in a part that it does not fit only if this much of it does.
const LEAST_PIECE: usize = 4 * OVERLAP;

/// A place in an incident's evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    item: usize,
    offset: usize,
    /// Of all the text up to here. Another release may lay the evidence out differently, and the place then means nothing.
    check: u32,
}

#[derive(Debug)]
pub struct Part {
    /// With its tags, and whatever stands before the evidence.
    pub text: String,
    /// Where it starts: at the cursor asked for, or at the beginning if that was no place in this evidence.
    pub from: Cursor,
    pub next: Option<Cursor>,
    /// The alerts that it shows something of.
    pub alerts: Vec<i64>,
    /// How many alerts this part and those before it leave unread, or partly so.
    pub unread: usize,
    pub note_was_cut: bool,
}

/// The part that starts at `from`, in at most `room` bytes.
pub fn read(evidence: &Evidence, from: Cursor, room: usize) -> Part {
    let context = context(evidence, room);
    let room = room - context.text.len() - OPEN.len() - CLOSE.len();
    let head = format!("{}{OPEN}", context.text);
    let overview = overview(&evidence.alerts, room / 5);
    let room = room - overview.len();
    let not_loaded = evidence.alerts.iter().filter(|alert| !alert.is_whole);
    let mut unread: BTreeSet<_> = not_loaded.map(|alert| alert.id).collect();

    let filled = verbatim(evidence, from, room).unwrap_or_else(|| {
        let compact = Compact::new(&evidence.alerts);
        let filled = fill(&compact, from, room - PARTIAL.len());
        let rest = filled
            .next
            .map_or(&[][..], |next| &compact.items[next.item..]);
        unread.extend(rest.iter().flat_map(|item| compact.alerts(item)));
        filled
    });
    let is_partial = filled.from != Cursor::default() || !unread.is_empty();
    let notice = if is_partial { PARTIAL } else { "" };
    Part {
        text: [&head, &overview, &filled.text, CLOSE, notice].concat(),
        from: filled.from,
        next: filled.next,
        alerts: Vec::from_iter(filled.alerts),
        unread: unread.len(),
        note_was_cut: context.note_was_cut,
    }
}

/// The evidence in a prompt's user text, or all of it if it is not one of ours.
pub fn evidence_in(user: &str) -> &str {
    let inside = user
        .split_once(OPEN)
        .and_then(|(_, rest)| rest.split_once(CLOSE));
    inside.map_or(user, |(evidence, _)| evidence)
}

#[derive(Default)]
struct Filled {
    text: String,
    from: Cursor,
    next: Option<Cursor>,
    alerts: BTreeSet<i64>,
}

/// A lone alert that fits has nothing to be compared with.
fn verbatim(evidence: &Evidence, from: Cursor, room: usize) -> Option<Filled> {
    let [alert] = &evidence.alerts[..] else {
        return None;
    };
    let may_fit = from == Cursor::default() && alert.is_whole && alert.payload.len() < room;
    let text = may_fit.then(|| format!("Alert: {}\n", as_data(&alert.payload)))?;
    (text.len() <= room).then(|| Filled {
        text,
        alerts: [alert.id].into(),
        ..Filled::default()
    })
}

fn fill(compact: &Compact, from: Cursor, room: usize) -> Filled {
    let mut filled = Filled {
        from,
        ..Filled::default()
    };
    // Items are chosen by rank, and shown together with the others of their group.
    let mut sections: Vec<(usize, String)> = Vec::new();
    let (mut left, mut hasher) = (room, DefaultHasher::new());
    for (place, item) in compact.items.iter().enumerate() {
        let text = compact.text(item);
        text.hash(&mut hasher);
        let here = |offset| Cursor {
            item: place,
            offset,
            check: hasher.finish() as u32,
        };
        if place < from.item {
            continue;
        }
        let offset = if place == from.item { from.offset } else { 0 };
        if place == from.item && from != Cursor::default() && from != here(offset) {
            break;
        }
        let section = sections.iter().position(|(group, _)| *group == item.group);
        let mut piece = section.map_or_else(|| heading(compact, item, room / 3), |_| String::new());
        piece += if offset > 0 { CONTINUED } else { "" };
        let space = left.saturating_sub(piece.len() + CONTINUES.len() + 1);
        let end = text.floor_char_boundary(offset + space);
        if end < text.len() {
            let is_huge = text.len() > room / 2;
            let starts_here = sections.is_empty() || is_huge && space >= LEAST_PIECE;
            if !starts_here {
                filled.next = Some(here(offset));
                break;
            }
            filled.next = Some(here(text.floor_char_boundary(end - OVERLAP.min(space / 2))));
        }
        piece.extend([
            &text[offset..end],
            filled.next.map_or("", |_| CONTINUES),
            "\n",
        ]);
        left -= piece.len();
        filled.alerts.extend(compact.alerts(item));
        match section {
            Some(section) => sections[section].1 += &piece,
            None => sections.push((item.group, piece)),
        }
        if filled.next.is_some() {
            break;
        }
    }
    if sections.is_empty() && from != Cursor::default() {
        return fill(compact, Cursor::default(), room);
    }
    filled.text = sections.into_iter().map(|(_, text)| text).collect();
    filled
}

/// Names the group, and repeats what fits of the shared fields that an earlier part showed whole.
fn heading(compact: &Compact, item: &Item, room: usize) -> String {
    let mut heading = compact.groups[item.group].heading() + "\n";
    if item.content != Content::Shared {
        heading += &as_data(&compact.shared(item.group));
    }
    middle(heading.trim_end(), room.saturating_sub(1)).into_owned() + "\n"
}
