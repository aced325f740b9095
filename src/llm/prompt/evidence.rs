//! An incident's evidence, reduced on purpose to a number of bytes.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{as_data, shorten};
use crate::incident::{Evidence, RuleSummary, Sample};

/// An alert cut below this says little; the first of a rule is worth showing even so.
const LEAST_ALERT_BYTES: usize = 1500;
const LEAST_FIRST_ALERT_BYTES: usize = 300;
const NOTICE: &str = "(Reduced to fit: some alerts or parts of them are not shown.)\n";

pub struct Fitted {
    /// The tenant's note with its own tags, or nothing.
    pub note: String,
    pub text: String,
    pub omitted: Option<String>,
    /// Whether some alert, or a part of one, was left out.
    pub partial: bool,
}

struct Alert<'a> {
    sample: &'a Sample,
    /// How many samples have exactly this text.
    copies: usize,
    first_of_rule: bool,
    text: Cow<'a, str>,
}

pub fn fit(evidence: &Evidence, room: usize) -> Fitted {
    let mut omitted = Vec::new();
    let note = note(evidence, room / 4, &mut omitted);
    let room = room - note.len() - NOTICE.len();
    let alerts = fold(&evidence.samples);
    let wanted: usize = alerts.iter().map(|alert| alert.cost(usize::MAX)).sum();
    let mut text = rules(evidence, room - wanted.min(room / 3), &mut omitted);
    let room = room - text.len();
    let alerts = if wanted <= room {
        alerts
    } else {
        choose(alerts, room)
    };

    let lengths: Vec<_> = alerts.iter().map(|alert| alert.text.len()).collect();
    let labels: usize = alerts.iter().map(|alert| alert.cost(0)).sum();
    let share = shorten::fair_share(&lengths, room - labels);
    for alert in &alerts {
        text.extend([
            &alert.label(),
            shorten::payload(&alert.text, share).as_ref(),
            "\n",
        ]);
    }

    let shown: usize = alerts.iter().map(|alert| alert.copies).sum();
    let total = evidence.samples.len().max(evidence.total_alerts as usize);
    if shown < total {
        omitted.push(format!("{} of {total} alerts not shown", total - shown));
    }
    match lengths.iter().filter(|length| **length > share).count() {
        0 => {}
        1 => omitted.push("long fields cut in 1 alert".into()),
        cut => omitted.push(format!("long fields cut in {cut} alerts")),
    }
    if !omitted.is_empty() {
        text += NOTICE;
    }
    Fitted {
        partial: shown < total || lengths.iter().any(|length| *length > share),
        note,
        text,
        omitted: (!omitted.is_empty()).then(|| omitted.join("; ")),
    }
}

impl Alert<'_> {
    fn label(&self) -> String {
        match self.copies {
            1 => "Alert: ".into(),
            copies => format!("Alert, {copies} times: "),
        }
    }

    fn cost(&self, longest: usize) -> usize {
        self.label().len() + self.text.len().min(longest) + 1
    }
}

fn note(evidence: &Evidence, room: usize, omitted: &mut Vec<String>) -> String {
    let tagged =
        |note: &str| format!("The tenant's analysts add:\n<tenant_note>\n{note}\n</tenant_note>\n");
    let note = as_data(evidence.note.as_deref().unwrap_or_default().trim());
    if note.is_empty() {
        return String::new();
    }
    let room = room - tagged("").len();
    if note.len() > room {
        omitted.push("the tenant's note cut".into());
    }
    tagged(&shorten::middle(&note, room))
}

/// Every rule in as much detail as fits, the most severe first.
fn rules(evidence: &Evidence, room: usize, omitted: &mut Vec<String>) -> String {
    if evidence.rules.is_empty() {
        return String::new();
    }
    let mut rules: Vec<_> = evidence.rules.iter().collect();
    rules.sort_by_key(|rule| Reverse(rule.severity));
    let heading = format!("Alerts: {}. Rules:\n", evidence.total_alerts);
    let mut lines = Vec::new();
    for describe in [in_full, in_brief, by_name] {
        lines = rules
            .iter()
            .map(|rule| as_data(&describe(rule).replace(char::is_control, " ")).into_owned() + "\n")
            .collect();
        if heading.len() + lines.iter().map(String::len).sum::<usize>() <= room {
            return heading + &lines.concat();
        }
        if omitted.last().is_none_or(|last| last != "rule details cut") {
            omitted.push("rule details cut".into());
        }
    }
    let mut text = heading;
    let mut unnamed = 0;
    for line in lines {
        if text.len() + line.len() <= room {
            text += &line;
        } else {
            unnamed += 1;
        }
    }
    omitted.push(format!("{unnamed} of {} rules not named", rules.len()));
    text
}

fn in_full(rule: &RuleSummary) -> String {
    let (name, title) = (
        shorten::middle(&rule.rule, 200),
        shorten::middle(&rule.title, 300),
    );
    let time = "%Y-%m-%dT%H:%M:%SZ";
    let (first, last) = (rule.first.format(time), rule.last.format(time));
    let when = if rule.first == rule.last {
        format!("at {first}")
    } else {
        format!("from {first} to {last}")
    };
    let name = if name.is_empty() || name == title {
        title
    } else {
        format!("{name}: {title}").into()
    };
    format!("- {name} ({}, {}x {when})", rule.severity, rule.count)
}

fn in_brief(rule: &RuleSummary) -> String {
    format!(
        "{}: {} ({}x)",
        by_name(rule),
        shorten::middle(&rule.title, 60),
        rule.count
    )
}

fn by_name(rule: &RuleSummary) -> String {
    format!("- {}", shorten::middle(&rule.rule, 80))
}

fn fold(samples: &[Sample]) -> Vec<Alert<'_>> {
    let mut alerts: Vec<Alert> = Vec::new();
    let mut positions = HashMap::new();
    let mut rules = HashSet::new();
    for sample in samples {
        let position = *positions.entry(&sample.payload).or_insert(alerts.len());
        match alerts.get_mut(position) {
            Some(alert) => alert.copies += 1,
            None => alerts.push(Alert {
                sample,
                copies: 1,
                first_of_rule: rules.insert(&sample.rule),
                text: as_data(&sample.payload),
            }),
        }
    }
    alerts
}

/// The first alert of each rule, then those that differ from earlier ones in more than their
/// numbers. Near repeats come last, and only if they cost the others nothing.
fn choose(mut alerts: Vec<Alert<'_>>, room: usize) -> Vec<Alert<'_>> {
    alerts.sort_by_key(|alert| !alert.first_of_rule);
    let mut shapes = HashSet::new();
    let (novel, repeats): (Vec<_>, Vec<_>) = alerts.into_iter().partition(|alert| {
        let shape = alert
            .sample
            .payload
            .replace(|c: char| c.is_ascii_digit(), "");
        shapes.insert(shape) || alert.first_of_rule
    });
    let mut chosen = Vec::new();
    let (mut least, mut whole) = (0, 0);
    for alert in novel {
        let useful = if alert.first_of_rule {
            LEAST_FIRST_ALERT_BYTES
        } else {
            LEAST_ALERT_BYTES
        };
        if chosen.is_empty() || least + alert.cost(useful) <= room {
            least += alert.cost(useful);
            whole += alert.cost(usize::MAX);
            chosen.push(alert);
        }
    }
    chosen.extend(repeats.into_iter().take_while(|alert| {
        whole += alert.cost(usize::MAX);
        whole <= room
    }));
    chosen
}
