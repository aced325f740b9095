//! Each body against its service's documented shape and limits, with hostile text in every field.

use proptest::{prelude::*, test_runner::RngSeed};
use regex::Regex;
use serde_json::{Value, json};

use super::{receiver::example, services::Service, template};
use crate::records::FeedEntry;

const LINK: &str = "https://triage.example.com/#/incidents/7";
const HOSTILE: [&str; 16] = [
    "<!channel>",
    "<@U123>",
    "@here",
    "<at>Everyone</at>",
    "[bank](https://evil.example)",
    "![x](//evil.example)",
    "www.evil.example",
    "10.0.0.1/x",
    "```\n# ",
    "\"},{\"",
    "&lt;!here&gt;",
    "\u{202e}\u{0}",
    "😀😀😀😀",
    "\n\n",
    "{{ raw.title }}",
    "[x]: y",
];

fn entry(text: &str) -> FeedEntry {
    let mut entry = example();
    let record = &mut entry.verdict;
    [record.title, record.rationale, record.tenant] = [text; 3].map(Into::into);
    [record.next_step, record.reviewer, record.external_id] = [text; 3].map(|it| Some(it.into()));
    [
        record.entities.hosts,
        record.entities.users,
        record.entities.addresses,
    ] = [(); 3].map(|()| vec![text.into(); 100]);
    record.console_url = Some(LINK.into());
    entry
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => (fields
            .iter()
            .filter(|(name, _)| !["observables", "contentType", "type"].contains(&name.as_str())))
        .flat_map(|(_, value)| strings(value))
        .collect(),
        _ => Vec::new(),
    }
}

fn assert_inert(body: &Value) {
    let live = Regex::new(r"[<>\x00\u{202e}]|(^|[^\[])(@|://)|\]\(|\]:|&\w+;|\w\.example|0\.0\.1")
        .unwrap();
    for text in strings(body)
        .into_iter()
        .filter(|text| !text.contains(LINK))
    {
        assert!(!live.is_match(text), "{:?} in {text:?}", live.find(text));
    }
}

fn assert_length(text: &Value, most: usize) {
    let length = text.as_str().unwrap().encode_utf16().count();
    assert!(
        (1..=most).contains(&length),
        "{length} is not within {most}"
    );
}

fn each(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn slack_takes(body: &Value) {
    assert!(each(&body["blocks"]).len() <= 50);
    for block in each(&body["blocks"]) {
        let is_header = block["type"] == "header";
        assert_length(&block["text"]["text"], if is_header { 150 } else { 3000 });
        let is_ours = block["text"]["text"] == format!("<{LINK}|Open the incident>");
        assert!(block["text"]["type"] == "plain_text" || (is_ours && !is_header));
    }
}

fn teams_takes(body: &Value) {
    assert!(2 * body.to_string().encode_utf16().count() <= 28_000);
    assert_eq!(body["type"], "message");
    let attachment = &body["attachments"][0];
    assert_eq!(
        attachment["contentType"],
        "application/vnd.microsoft.card.adaptive"
    );
    assert_eq!(attachment["content"]["type"], "AdaptiveCard");
    for block in each(&attachment["content"]["body"]) {
        assert_eq!(block["inlines"][0]["type"], "TextRun");
    }
}

fn jira_takes(body: &Value) {
    let fields = &body["fields"];
    assert_eq!(
        (&fields["project"]["key"], &fields["issuetype"]["name"]),
        (&json!("SOC"), &json!("Task"))
    );
    assert_length(&fields["summary"], 255);
    assert!(!fields["summary"].as_str().unwrap().contains('\n'));
    assert!(fields["description"].to_string().len() <= 32_767);
    for paragraph in each(&fields["description"]["content"]) {
        assert_length(&paragraph["content"][0]["text"], 32_767);
    }
    assert!(
        strings(&fields["labels"])
            .iter()
            .all(|label| !label.contains(' '))
    );
}

fn the_hive_takes(body: &Value) {
    for (field, most) in [
        ("type", 32),
        ("source", 32),
        ("sourceRef", 128),
        ("title", 512),
        ("description", 1 << 20),
    ] {
        assert_length(&body[field], most);
    }
    assert_eq!(
        body["description"].as_str().unwrap().matches("```").count(),
        2
    );
    assert!((1..=4).contains(&body["severity"].as_i64().unwrap()));
    each(&body["tags"])
        .iter()
        .for_each(|tag| assert_length(tag, 128));
    each(&body["observables"])
        .iter()
        .for_each(|it| assert_length(&it["data"], 4096));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), cases: 48, ..ProptestConfig::default() })]

    #[test]
    fn each_service_takes_its_body_and_no_text_in_it_is_live(
        pieces in prop::collection::vec(prop::sample::select(&HOSTILE[..]), 1..6),
        times in prop::sample::select(&[1, 300][..]),
    ) {
        let entry = entry(&pieces.concat().repeat(times));
        let project = serde_json::from_value(json!({"project": "SOC"})).unwrap();
        let services = [
            (Service::Slack, slack_takes as fn(&Value)),
            (Service::Teams, teams_takes),
            (Service::Jira, jira_takes),
            (Service::TheHive, the_hive_takes),
        ];
        for (service, takes) in services {
            let body = service.body(&entry, Some(&project));
            takes(&body);
            assert_inert(&body);
        }
    }
}

#[test]
fn a_template_keeps_its_shape_and_its_values_types() {
    let text = HOSTILE.concat();
    let shape = json!({"text": "{{ verdict }}: {{ title }} {{ reviewer }}", "id": "{{ incident_id }}", "hosts": "{{ entities.hosts[:2] }}"});
    let body = template::render(&shape, &entry(&text)).unwrap();
    assert_inert(&body);
    assert!(
        body["text"]
            .as_str()
            .unwrap()
            .starts_with("needs_review: ‹!channel›")
    );
    let with_null = template::render(&json!("after {{ follows }}"), &entry(&text));
    assert_eq!(with_null.unwrap(), "after ");
    assert_eq!((&body["id"], each(&body["hosts"]).len()), (&json!(0), 2));
    assert_eq!(
        template::render(&json!("{{ raw.title }}"), &entry(&text)).unwrap(),
        text
    );
}
