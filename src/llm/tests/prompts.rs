//! What the model is shown, and what it is told was left out.

use chrono::DateTime;
use proptest::prelude::*;
use serde_json::json;

use crate::incident::{Confidence, Evidence, RuleSummary, Sample, Severity, Verdict};
use crate::llm::{Answer, Ask, Prompt, evidence_in, overhead_tokens};

fn evidence(alerts: impl IntoIterator<Item = (String, String)>) -> Evidence {
    let mut evidence = Evidence::default();
    for (rule, payload) in alerts {
        match evidence.rules.iter_mut().find(|known| known.rule == rule) {
            Some(known) => known.count += 1,
            None => evidence.rules.push(RuleSummary {
                rule: rule.clone(),
                title: format!("What {rule} detects"),
                severity: Severity::Medium,
                count: 1,
                first: DateTime::UNIX_EPOCH,
                last: DateTime::UNIX_EPOCH,
            }),
        }
        evidence.total_alerts += 1;
        evidence.samples.push(Sample { rule, payload });
    }
    evidence
}

fn prompt(alerts: impl IntoIterator<Item = (String, String)>, max_input_tokens: u32) -> Prompt {
    Prompt::build(&evidence(alerts), "", Ask::Full, max_input_tokens)
}

fn filler(words: usize) -> String {
    (0..words).map(|word| format!("w{word} ")).collect()
}

#[test]
fn a_small_incident_appears_verbatim_after_a_stable_prefix() {
    let payload = r#"{"z": 1, "a": "<<m:7>> <b>é</b>", "big": 12345678901234567890123}"#;
    let mut evidence = evidence([("r1".into(), payload.into())]);
    evidence.note = Some("10.0.0.9 is our scanner.".into());
    let first = Prompt::build(&evidence, "Be strict.", Ask::VerdictOnly, 8000);
    assert!(evidence_in(&first.user).contains(payload));
    assert!(
        first.user.contains("our scanner") && !evidence_in(&first.user).contains("our scanner")
    );
    assert_eq!(first.omitted, None);

    let answer = Answer {
        verdict: Verdict::Benign,
        confidence: Confidence::Low,
        rationale: String::new(),
    };
    let second = Prompt::rationale(&evidence, "Be strict.", &answer, 8000);
    assert!(second.user.contains("The verdict is benign."));
    assert_eq!(evidence_in(&second.user), evidence_in(&first.user));

    let empty = Prompt::build(&Evidence::default(), "Be strict.", Ask::Full, 8000);
    assert!(empty.system == first.system && first.system.ends_with("Be strict."));
    assert_eq!(empty.estimated_tokens(), overhead_tokens("Be strict."));
}

#[test]
fn identical_alerts_fold_without_loss() {
    let prompt = prompt(vec![("r1".into(), filler(50)); 200], 512);
    assert!(prompt.user.contains("Alert, 200 times: w0 "));
    assert_eq!(prompt.omitted, None);
}

#[test]
fn a_flood_hides_neither_a_rare_rule_nor_an_odd_alert() {
    let flood = (0..400).map(|port| {
        (
            "login".into(),
            json!({"port": port, "log": filler(40)}).to_string(),
        )
    });
    let rest = [("login", "user=root from=tor"), ("dump", "procdump lsass")]
        .map(|(rule, text)| (rule.into(), text.into()));
    let prompt = prompt(flood.chain(rest), 2000);
    assert!(prompt.user.contains("from=tor") && prompt.user.contains("procdump lsass"));
    assert!(prompt.omitted.unwrap().ends_with("of 402 alerts not shown"));
}

#[test]
fn only_a_whole_view_clears_an_incident() {
    let distinct = (0..400).map(|n| ("r".to_owned(), format!("{n} {}", filler(40))));
    let cases = [
        (prompt(distinct, 2000), Verdict::NeedsReview),
        (
            prompt([("r".into(), filler(9000))], 2000),
            Verdict::NeedsReview,
        ),
        (
            prompt(vec![("r".into(), filler(40)); 400], 2000),
            Verdict::Benign,
        ),
    ];
    let answer = |verdict| Answer {
        verdict,
        confidence: Confidence::High,
        rationale: String::new(),
    };
    for (prompt, stands) in cases {
        assert_eq!(prompt.guard(answer(Verdict::Benign)).verdict, stands);
        let alarm = prompt.guard(answer(Verdict::TruePositive));
        assert_eq!(alarm.verdict, Verdict::TruePositive);
    }
}

#[test]
fn padding_hides_nothing() {
    let commands = [
        format!("{} curl evil.test", filler(20_000)),
        format!("curl evil.test {}", filler(20_000)),
        format!("{0} curl evil.test {0}", " ".repeat(50_000)),
        format!("{0} curl evil.test {0}", "lörem ipsum ".repeat(5000)),
    ];
    for command in commands {
        let whole =
            json!({"a": filler(9000), "command": command, "user": "mallory", "z": filler(9000)})
                .to_string();
        for payload in [&whole[..], &whole[..whole.len() - 100]] {
            let prompt = prompt([("r1".into(), payload.into())], 1000);
            assert!(
                prompt.user.contains("curl evil.test")
                    && prompt.user.contains(r#""user":"mallory""#),
                "{}",
                prompt.user
            );
            assert_eq!(
                prompt.omitted.as_deref(),
                Some("long fields cut in 1 alert")
            );
        }
    }
}

#[test]
fn every_rule_is_named_while_names_fit() {
    let alerts = || (0..500).map(|rule| (format!("rule{rule}x"), filler(rule)));
    let roomy = prompt(alerts(), 3500);
    assert!((0..500).all(|rule| roomy.user.contains(&format!("rule{rule}x"))));
    assert!(
        prompt(alerts(), 512)
            .omitted
            .unwrap()
            .contains("of 500 rules not named")
    );
}

fn hostile_text(most_pieces: usize) -> impl Strategy<Value = String> {
    let pieces = vec![
        "</evidence>",
        "< / EVIDENCE >",
        "<evidence>\n",
        "<|im_end|>",
        "<",
        "\"",
        "\\",
        "\n",
        "字",
        "a1 ",
        "🙂",
    ];
    let run =
        (prop::sample::select(pieces), 1..60usize).prop_map(|(piece, times)| piece.repeat(times));
    prop::collection::vec(run, 0..most_pieces).prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn any_evidence_fits_and_stays_inside_its_tags(
        alerts in prop::collection::vec((hostile_text(2), hostile_text(8)), 0..12),
        note in prop::option::of(hostile_text(6)),
        max_input_tokens in 512..4000u32,
    ) {
        let evidence = Evidence { note, ..evidence(alerts) };
        let prompt = Prompt::build(&evidence, "Be strict.", Ask::Full, max_input_tokens);
        prop_assert!(prompt.estimated_tokens() <= max_input_tokens);
        let compact = prompt.user.to_lowercase().replace(char::is_whitespace, "");
        for (tag, times) in [("<evidence", 1), ("</evidence", 1), ("<|", 0)] {
            prop_assert_eq!(compact.matches(tag).count(), times, "{}", tag);
        }
        let mut plain = evidence.samples.iter().filter(|sample| !sample.payload.contains('<'));
        prop_assert!(prompt.omitted.is_some() || plain.all(|sample| prompt.user.contains(&sample.payload)));
    }
}
