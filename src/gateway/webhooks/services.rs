//! Ready-made bodies, each within its service's documented limits.

use serde::Deserialize;
use serde_json::{Value, json};

use super::inert::{cut, inert};
use crate::records::{FeedEntry, VerdictRecord};

const MOST_LISTED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Slack,
    Teams,
    Jira,
    TheHive,
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct JiraProject {
    project: String,
    issue_type: Option<String>,
}

/// A verdict in words, all of it inert.
struct Message<'a> {
    headline: String,
    /// Never empty, since no service takes an empty text.
    paragraphs: Vec<String>,
    link: Option<&'a str>,
}

impl Service {
    pub fn body(self, entry: &FeedEntry, jira: Option<&JiraProject>) -> Value {
        let message = Message::new(&entry.verdict);
        match (self, jira) {
            (Self::Slack, _) => message.slack(),
            (Self::Teams, _) => message.teams(),
            (Self::Jira, Some(project)) => message.jira(project, &entry.verdict),
            (Self::Jira, None) => unreachable!("a receiver is checked before it is used"),
            (Self::TheHive, _) => message.the_hive(entry),
        }
    }
}

impl<'a> Message<'a> {
    fn new(record: &'a VerdictRecord) -> Self {
        let verdict = record.verdict.replace('_', " ");
        let simulated = if record.simulated { "[simulated] " } else { "" };
        let title = record
            .title
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let decider = record.reviewer.as_deref().or(record.model.as_deref());
        let mut facts = vec![
            format!("Tenant: {}", record.tenant),
            format!(
                "Incident {}, severity {}, alerts: {}",
                record.incident_id, record.severity, record.alert_count
            ),
            match record.source.as_str() {
                "failure" => "Triage failed".into(),
                _ => format!("Decided by {}", decider.unwrap_or("the model")),
            },
        ];
        let entities = &record.entities;
        for (name, all) in [
            ("Hosts", &entities.hosts),
            ("Users", &entities.users),
            ("Addresses", &entities.addresses),
        ] {
            let more = if all.len() > MOST_LISTED { ", …" } else { "" };
            let listed =
                Vec::from_iter(all.iter().take(MOST_LISTED).map(|it| cut(it, 80))).join(", ");
            facts.extend((!all.is_empty()).then(|| format!("{name}: {listed}{more}")));
        }
        let next_step = record
            .next_step
            .as_ref()
            .map(|step| format!("Next step: {step}"));
        let paragraphs = [
            Some(record.rationale.clone()),
            next_step,
            Some(facts.join("\n")),
        ];
        let paragraphs = paragraphs
            .into_iter()
            .flatten()
            .filter(|text| !text.trim().is_empty());
        Self {
            headline: inert(&format!("{simulated}{verdict}: {title}")),
            paragraphs: paragraphs.map(|text| cut(&inert(&text), 2000)).collect(),
            link: record.console_url.as_deref(),
        }
    }

    fn slack(&self) -> Value {
        let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
        let mut blocks = vec![json!({"type": "header", "text": plain(&cut(&self.headline, 150))})];
        blocks.extend(
            self.paragraphs
                .iter()
                .map(|text| json!({"type": "section", "text": plain(text)})),
        );
        blocks.extend(self.link.map(|url| {
            json!({"type": "section", "text": {"type": "mrkdwn", "text": format!("<{url}|Open the incident>")}})
        }));
        json!({"text": cut(&self.headline, 150), "mrkdwn": false, "unfurl_links": false, "blocks": blocks})
    }

    /// A text run, unlike a text block, has no Markdown.
    fn teams(&self) -> Value {
        let run = |text: &str, weight| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, "weight": weight}]});
        let mut body = vec![run(&cut(&self.headline, 300), "Bolder")];
        body.extend(self.paragraphs.iter().map(|text| run(text, "Default")));
        let open = self
            .link
            .map(|url| json!({"type": "Action.OpenUrl", "title": "Open the incident", "url": url}));
        let card = json!({"type": "AdaptiveCard", "version": "1.4", "body": body, "actions": Vec::from_iter(open)});
        json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
    }

    /// For version 3 of Jira Cloud's API, whose text nodes have no markup.
    fn jira(&self, project: &JiraProject, record: &VerdictRecord) -> Value {
        let lines = self
            .paragraphs
            .iter()
            .flat_map(|text| text.lines().take(40));
        let nodes = (lines.filter(|line| !line.is_empty()))
            .map(|line| json!({"type": "text", "text": line}));
        let link = self.link.map(|url| {
            json!({"type": "text", "text": "Open the incident", "marks": [{"type": "link", "attrs": {"href": url}}]})
        });
        let content = nodes
            .chain(link)
            .map(|node| json!({"type": "paragraph", "content": [node]}));
        json!({"fields": {
            "project": {"key": project.project},
            "issuetype": {"name": project.issue_type.as_deref().unwrap_or("Task")},
            "summary": cut(&self.headline, 255),
            "description": {"type": "doc", "version": 1, "content": Vec::from_iter(content)},
            "labels": [record.verdict, format!("triage-{}", record.incident_id)],
        }})
    }

    /// An alert for TheHive 5, which refuses a second one with the same `sourceRef`.
    fn the_hive(
        &self,
        FeedEntry {
            position,
            verdict: record,
        }: &FeedEntry,
    ) -> Value {
        let level = ["medium", "high", "critical"]
            .iter()
            .position(|it| *it == record.severity);
        let entities = &record.entities;
        let kinds = [
            ("hostname", &entities.hosts),
            ("other", &entities.users),
            ("ip", &entities.addresses),
        ];
        // Observables are data to TheHive, and must be exact to be of use.
        let observables = kinds.into_iter().flat_map(|(kind, all)| {
            all.iter()
                .map(move |value| json!({"dataType": kind, "data": cut(value, 1000)}))
        });
        let mut alert = json!({
            "type": "triage", "source": "triage-operator", "sourceRef": format!("{}-{position}", record.incident_id),
            "title": cut(&self.headline, 512), "description": format!("```\n{}\n```", self.paragraphs.join("\n\n")),
            "severity": level.map_or(1, |level| level + 2), "date": record.first_event_at.timestamp_millis(),
            "tags": [record.verdict, cut(&inert(&record.tenant), 128)], "observables": Vec::from_iter(observables),
        });
        if let Some(url) = self.link {
            alert["externalLink"] = url.into();
        }
        alert
    }
}
