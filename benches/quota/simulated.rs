//! The learner of limits against all the seeded providers, on a simulated clock.

use triage_operator::simulator::quota::{
    FURTHER_SEEDS, Family, HELD_OUT_SEEDS, Run, Score, TUNING_SEEDS,
};

use crate::report::{Row, median};

pub fn simulated() -> Vec<Row> {
    let seeds = TUNING_SEEDS.chain(HELD_OUT_SEEDS);
    let all: Vec<_> = seeds
        .map(|seed| (seed, Run::seeded(seed).score()))
        .collect();
    let those = |keep: &dyn Fn(u64) -> bool| -> Vec<Score> {
        all.iter()
            .filter(|(seed, _)| keep(*seed))
            .map(|(_, score)| *score)
            .collect()
    };
    let by_family = Family::ALL.map(|family| {
        let scores = those(&|seed| Family::of(seed) == family);
        Row::reported(&format!("Simulated: {family:?}"), summary(&scores))
    });
    let by_use = [
        ("used in tuning", TUNING_SEEDS),
        ("kept out of tuning", HELD_OUT_SEEDS),
    ];
    let by_use = by_use.map(|(name, seeds)| {
        let scores = those(&|seed| seeds.contains(&seed));
        Row::reported(&format!("Simulated: seeds {name}"), summary(&scores))
    });
    let scores = those(&|_| true);
    let good = scores.iter().filter(|score| score.is_good()).count();
    let judged = Row::judged(
        "Simulated: all seeds",
        summary(&scores),
        "95% at 93% and 2%; none past 85% or 5%",
        100 * good >= 95 * scores.len() && !scores.iter().any(|score| score.is_bad()),
    );
    let further = Vec::from_iter(FURTHER_SEEDS.map(|seed| Run::seeded(seed).score()));
    let further = Row::reported("Simulated: further seeds", summary(&further));
    (by_family.into_iter().chain(by_use).chain([judged, further])).collect()
}

fn summary(scores: &[Score]) -> String {
    let (used, refused) = (
        scores.iter().map(|it| it.used),
        scores.iter().map(|it| it.refused),
    );
    format!(
        "{} of {} at 93% and 2%; median {:.1}% and {:.2}%; worst {:.1}% and {:.2}%",
        scores.iter().filter(|score| score.is_good()).count(),
        scores.len(),
        median(used.clone()),
        median(refused.clone()),
        used.fold(f64::INFINITY, f64::min),
        refused.fold(0.0, f64::max),
    )
}
