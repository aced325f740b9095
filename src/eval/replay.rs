//! Gives each case of a file the history and examples that it would have had, with earlier labels standing in for analysts.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};

use super::{Case, Label};
use crate::api::PromptSettings;
use crate::incident::{Earlier, EntityKind, Evidence, Verdict};
use crate::worker::CaseEvidence;

/// As many of each label as the database looks up for one entity.
const MOST_FOR_AN_ENTITY: usize = 8;

type Timed<'a> = (DateTime<Utc>, &'a Case, &'a Evidence);

/// The cases, in their order. Each sees only those that are strictly earlier, so neither its own label nor a later one.
pub fn replay(cases: &[Case], settings: &PromptSettings) -> Result<Vec<Case>> {
    let timed = cases.iter().map(|case| match (case.time, &case.evidence) {
        (Some(time), CaseEvidence::Given(evidence)) => Ok((time, case, evidence)),
        _ => None.with_context(|| format!("--replay needs a time for each case, and {:?} has none: add \"time\" to its record", case.id)),
    });
    let timed: Vec<Timed> = timed.collect::<Result<_>>()?;
    let mut in_order = Vec::from_iter(0..timed.len());
    in_order.sort_by_key(|place| timed[*place].0);
    let mut index: HashMap<_, Vec<usize>> = HashMap::new();
    for place in in_order {
        let (_, case, evidence) = timed[place];
        for (kind, key, _) in case.entities.iter() {
            index
                .entry((&evidence.tenant, kind, key, case.label))
                .or_default()
                .push(place);
        }
    }

    let replayed = timed.iter().map(|&(time, case, evidence)| {
        // What each earlier case has in common with this one.
        let (mut history, mut examples) = (BTreeMap::new(), BTreeMap::new());
        for (kind, key, value) in case.entities.iter() {
            for label in [Label::Attack, Label::Harmless] {
                let all = index
                    .get(&(&evidence.tenant, kind, key, label))
                    .map_or(&[][..], Vec::as_slice);
                let earlier = all[..all.partition_point(|place| timed[*place].0 < time)]
                    .iter()
                    .rev();
                let is_recent = |place: &&usize| {
                    (time - timed[**place].0)
                        .to_std()
                        .is_ok_and(|age| age <= settings.history.0)
                };
                let (found, places): (&mut BTreeMap<_, Vec<String>>, Vec<_>) = match kind {
                    EntityKind::Rule => (
                        &mut examples,
                        earlier.take(settings.examples as usize).collect(),
                    ),
                    _ => (
                        &mut history,
                        earlier
                            .take_while(is_recent)
                            .take(MOST_FOR_AN_ENTITY)
                            .collect(),
                    ),
                };
                for place in places {
                    found.entry(*place).or_default().push(value.into());
                }
            }
        }
        let describe = |(place, shared)| earlier(timed[place], shared);
        let without_alert = |earlier| Earlier {
            alert: None,
            ..earlier
        };
        let evidence = Evidence {
            history: history
                .into_iter()
                .map(describe)
                .map(without_alert)
                .collect(),
            examples: in_turn(
                examples.into_iter().map(describe).collect(),
                settings.examples,
            ),
            ..evidence.clone()
        };
        Case {
            evidence: CaseEvidence::Given(evidence),
            ..case.clone()
        }
    });
    Ok(replayed.collect())
}

fn earlier((at, case, evidence): Timed, shared: Vec<String>) -> Earlier {
    let gravest = evidence
        .alerts
        .iter()
        .rev()
        .max_by_key(|alert| alert.severity);
    Earlier {
        at,
        title: gravest.map(|alert| alert.title.clone()).unwrap_or_default(),
        shared,
        analyst_verdict: Some(match case.label {
            Label::Attack => Verdict::TruePositive,
            Label::Harmless => Verdict::Benign,
        }),
        alert: gravest.map(|alert| alert.payload.clone()),
        ..Earlier::default()
    }
}

/// The latest attacks and harmless ones in turn, as the database gives them.
fn in_turn(mut examples: Vec<Earlier>, most: u32) -> Vec<Earlier> {
    examples.sort_by_key(|example| std::cmp::Reverse(example.at));
    let mut seen = HashMap::new();
    let mut ranked = Vec::from_iter(examples.into_iter().map(|example| {
        let nth = seen.entry(example.analyst_verdict).or_insert(0);
        *nth += 1;
        ((*nth, example.analyst_verdict), example)
    }));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked
        .into_iter()
        .map(|(_, example)| example)
        .take(most as usize)
        .collect()
}
