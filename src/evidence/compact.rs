//! Says each thing once: for alerts of one rule and shape, the fields that they share, then what differs.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use super::{
    json::{self, Path, unquoted},
    text,
    volatile::Kind,
};
use crate::incident::StoredAlert;

/// A longer value is an item of its own, so that it does not keep the short fields of other alerts waiting.
const LONG_VALUE_BYTES: usize = 4096;
/// These bound the memory that taking alerts apart needs. Past them, an alert stays in one piece.
const MOST_FIELDS: usize = 300_000;
const MOST_FIELDS_OF_ONE: usize = 1000;
/// A whole incident may bring its alerts in a list. One with this many objects is taken apart like alerts.
const LEAST_LISTED: usize = 4;
const LISTED: &str = r#""[a list, whose records are shown separately]""#;

/// Everything in the alerts, as items in the order in which to read them: the gravest and rarest first.
pub struct Compact<'a> {
    pub groups: Vec<Group<'a>>,
    pub items: Vec<Item>,
    /// Each distinct long value, and where it is first found.
    long_values: Vec<(&'a str, usize, usize)>,
    long_numbers: HashMap<&'a str, usize>,
}

pub struct Group<'a> {
    first: &'a StoredAlert,
    /// Set for the records of a list.
    list: Option<Path<'a>>,
    paths: Vec<Path<'a>>,
    kinds: Vec<Kind>,
    records: Vec<(&'a StoredAlert, Vec<&'a str>)>,
    /// For each field, whether its values differ in something that matters.
    differs: Vec<bool>,
}

pub struct Item {
    pub group: usize,
    pub content: Content,
    /// Of its group.
    records: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Shared,
    /// What some records have, and the group's others do not.
    Variant,
    Long(usize),
}

impl<'a> Compact<'a> {
    pub fn new(alerts: &'a [StoredAlert]) -> Self {
        let mut compact = Self {
            groups: group(alerts),
            items: Vec::new(),
            long_values: Vec::new(),
            long_numbers: HashMap::new(),
        };
        let mut ranked = Vec::new();
        for place in 0..compact.groups.len() {
            let variants = compact.groups[place].fold();
            let mut contents = vec![(Content::Shared, variants[0].0, Vec::new())];
            for (rarity, records) in variants {
                let long = compact.number_long_values(place, records[0]);
                contents.extend(long.map(|it| (Content::Long(it), rarity, records.clone())));
                contents[0].2.extend(&records);
                if compact.groups[place].differs.contains(&true) {
                    contents.push((Content::Variant, rarity, records));
                }
            }
            let severity = Reverse(compact.groups[place].first.severity);
            ranked.extend(contents.into_iter().map(|(content, rarity, records)| {
                let is_long = matches!(content, Content::Long(_));
                let item = Item {
                    group: place,
                    content,
                    records,
                };
                ((severity, is_long, rarity), item)
            }));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        compact.items = ranked.into_iter().map(|(_, item)| item).collect();
        compact
    }

    /// Numbers those of a record's long values that are new, and returns the numbers.
    fn number_long_values(&mut self, group: usize, record: usize) -> std::ops::Range<usize> {
        let before = self.long_values.len();
        for (field, value) in self.groups[group].records[record].1.iter().enumerate() {
            if value.len() > LONG_VALUE_BYTES && !self.long_numbers.contains_key(value) {
                self.long_numbers.insert(value, self.long_values.len());
                self.long_values.push((value, group, field));
            }
        }
        before..self.long_values.len()
    }

    fn shown(&self, value: &'a str) -> Cow<'a, str> {
        let is_long = value.len() > LONG_VALUE_BYTES;
        match is_long.then(|| self.long_numbers[value]) {
            Some(number) => format!(r#""[long field {}]""#, number + 1).into(),
            None => value.into(),
        }
    }

    pub fn alerts(&self, item: &Item) -> impl Iterator<Item = i64> {
        let records = &self.groups[item.group].records;
        item.records.iter().map(|record| records[*record].0.id)
    }

    /// One line, but for any line breaks in an alert that is not JSON.
    pub fn text(&self, item: &Item) -> String {
        let group = &self.groups[item.group];
        let line = match item.content {
            Content::Shared => self.shared(item.group),
            Content::Variant => {
                let values = group.records[item.records[0]].1.iter().enumerate();
                let own = values.filter(|(field, value)| {
                    group.differs[*field] && !group.kinds[*field].may_summarise(value)
                });
                let own = own.map(|(field, value)| (&group.paths[field], self.shown(value)));
                format!("{}: {}", group.label(&item.records), json::nest(own))
            }
            Content::Long(number) => {
                let (value, group, field) = self.long_values[number];
                let name = dotted(&self.groups[group].paths[field]);
                let name = text::middle(&name, 100);
                format!(
                    "Long field {} ({name}): {}",
                    number + 1,
                    text::squeeze(value)
                )
            }
        };
        text::as_data(&line).into_owned()
    }

    /// The fields that a group's records share, and a count and range for those that do not matter.
    pub fn shared(&self, group: usize) -> String {
        let group = &self.groups[group];
        let fields = group.paths.iter().enumerate().filter_map(|(field, path)| {
            let first = group.records[0].1[field];
            let values = group.records.iter().map(|(_, values)| values[field]);
            let volatile = values.filter(|value| group.kinds[field].may_summarise(value));
            let volatile: HashSet<_> = volatile.map(unquoted).collect();
            let by_size = volatile.iter().map(|value| (size(value), *value));
            let range = by_size.clone().min().zip(by_size.max());
            let range = range.map(|((_, least), (_, most))| (least, most));
            let value = match range {
                Some((least, most)) if least != most => {
                    format!(r#""[{} values, {least} to {most}]""#, volatile.len()).into()
                }
                Some((only, _)) if group.differs[field] => format!(r#""[in some, {only}]""#).into(),
                _ if group.differs[field] => return None,
                _ => self.shown(first),
            };
            Some((path, value))
        });
        let label = match (group.records.len(), &group.list) {
            (1, None) => "Alert",
            (1, Some(_)) => "Record",
            _ => "They share",
        };
        format!("{label}: {}", json::nest(fields))
    }
}

impl Group<'_> {
    pub fn heading(&self) -> String {
        let (count, severity) = (self.records.len(), self.first.severity);
        let heading = match &self.list {
            Some(path) => format!("In the list {}, {count}x:", text::middle(&dotted(path), 80)),
            None => format!(
                "Rule {} ({severity}), {count}x:",
                text::middle(&self.first.rule, 80)
            ),
        };
        text::as_data(&heading.replace(char::is_control, " ")).into_owned()
    }

    fn label(&self, records: &[usize]) -> String {
        let count = records.len();
        let times = records.iter().map(|record| self.records[*record].0.time);
        let (first, last) = (times.clone().min(), times.max());
        let [first, last] = [first, last].map(|time| time.unwrap_or_default().format("%H:%M:%S"));
        match (count, &self.list) {
            (_, Some(_)) => format!("{count}x"),
            (1, None) => format!("1x at {first}"),
            (_, None) => format!("{count}x from {first} to {last}"),
        }
    }

    /// The records that count as the same, the rarest first, each with how many others resemble it.
    fn fold(&mut self) -> Vec<(usize, Vec<usize>)> {
        let mut identities = vec![Vec::new(); self.records.len()];
        let mut rarities = vec![self.records.len(); self.records.len()];
        for (field, kind) in self.kinds.iter().enumerate() {
            let values: Vec<_> = self
                .records
                .iter()
                .map(|(_, values)| values[field])
                .collect();
            let mut numbers = HashMap::new();
            if values.iter().any(|value| *value != values[0]) {
                for (identity, value) in identities.iter_mut().zip(&values) {
                    let gist = (!kind.may_summarise(value)).then(|| kind.gist(value));
                    let next = numbers.len();
                    identity.push(*numbers.entry(gist).or_insert(next));
                }
            }
            self.differs.push(numbers.len() > 1);
            if numbers.len() > 1 {
                for likeness in [without_numbers, opening] {
                    note_rarities(&mut rarities, values.iter().map(|value| likeness(value)));
                }
            }
        }
        let mut variants: Vec<(usize, Vec<usize>)> = Vec::new();
        let mut places = HashMap::new();
        for (record, identity) in identities.into_iter().enumerate() {
            let place = *places.entry(identity).or_insert(variants.len());
            if place == variants.len() {
                variants.push((rarities[record], Vec::new()));
            }
            variants[place].1.push(record);
        }
        variants.sort_by_key(|(rarity, _)| *rarity);
        variants
    }
}

/// With the text itself, it orders numbers and times: more digits before the point make a larger one.
fn size(value: &str) -> usize {
    value.find('.').unwrap_or(value.len())
}

/// A field in which every record differs singles none out. One in which most are alike does.
fn note_rarities(rarities: &mut [usize], likenesses: impl Iterator<Item = String>) {
    let likenesses: Vec<_> = likenesses.collect();
    let mut counts = HashMap::new();
    for likeness in &likenesses {
        *counts.entry(likeness).or_insert(0) += 1;
    }
    if counts.len() * 2 <= likenesses.len() {
        for (rarity, likeness) in rarities.iter_mut().zip(&likenesses) {
            *rarity = counts[likeness].min(*rarity);
        }
    }
}

fn without_numbers(value: &str) -> String {
    let words = value.split(|c: char| !c.is_alphanumeric()).take(200);
    words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect()
}

fn opening(value: &str) -> String {
    without_numbers(value).chars().take(8).collect()
}

fn dotted(path: &Path) -> String {
    Vec::from_iter(path.iter().map(|key| unquoted(key))).join(".")
}

fn group(alerts: &[StoredAlert]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut places = HashMap::new();
    let loaded = alerts.iter().filter(|alert| !alert.payload.is_empty());
    let mut records: Vec<_> = loaded
        .map(|alert| (alert, None, alert.payload.trim()))
        .collect();
    let (mut next, mut fields_left) = (0, MOST_FIELDS);
    while let Some((alert, list, text)) = records.get(next).cloned() {
        next += 1;
        let fields = json::fields(text, MOST_FIELDS_OF_ONE.min(fields_left));
        fields_left = fields_left.saturating_sub(fields.len());
        let (paths, mut values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        for (path, value) in paths
            .iter()
            .zip(&mut values)
            .filter(|_| alerts.len() == 1 && list.is_none())
        {
            if let Some(listed) = listed_records(value, fields_left) {
                fields_left -= listed.len();
                records.extend(listed.into_iter().map(|it| (alert, Some(path.clone()), it)));
                *value = LISTED;
            }
        }
        let key = (&alert.rule, alert.severity, list.clone(), paths.clone());
        let place = *places.entry(key).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Group {
                first: alert,
                kinds: (paths.iter().map(|path| Kind::of(path, list.as_ref()))).collect(),
                list,
                paths,
                records: Vec::new(),
                differs: Vec::new(),
            });
        }
        groups[place].records.push((alert, values));
    }
    groups
}

fn listed_records(value: &str, most: usize) -> Option<Vec<&str>> {
    let items = json::items(value).filter(|_| value.len() > LONG_VALUE_BYTES)?;
    let are_objects = items.iter().all(|item| item.starts_with('{'));
    (are_objects && (LEAST_LISTED..=most).contains(&items.len())).then_some(items)
}
