//! Every host, user and address that an alert names, whatever its format.

use std::{collections::BTreeMap, net::IpAddr};

use super::json;
use crate::incident::{Entities, EntityKind, is_placeholder};

const MOST_DEPTH: usize = 12;
const MOST_OF_ONE_ALERT: usize = 5000;
const LONGEST: usize = 300;

/// Field names in lower case, without punctuation.
const HOSTS: &[&str] = &[
    "host",
    "hosts",
    "hostname",
    "hostnames",
    "computer",
    "computername",
    "computerdnsname",
    "devicename",
    "devicednsname",
    "dnshostname",
    "fqdn",
    "netbiosname",
    "workstation",
    "workstationname",
    "instanceid",
    "machinename",
    "endpointname",
    "agentname",
    "srchost",
    "dsthost",
    "desthost",
    "sourcehostname",
    "destinationhostname",
];
const USERS: &[&str] = &[
    "user",
    "users",
    "username",
    "usernames",
    "srcuser",
    "dstuser",
    "destuser",
    "parentuser",
    "sourceuser",
    "targetuser",
    "targetusername",
    "subjectusername",
    "sourceusername",
    "destinationusername",
    "accountname",
    "samaccountname",
    "userprincipalname",
    "upn",
    "accountupn",
    "principalname",
    "principalemail",
    "userid",
];
/// Objects whose `name` is one.
const HOST_OBJECTS: &[&str] = &["host", "hosts", "agent", "device", "computer", "machine"];
const USER_OBJECTS: &[&str] = &["user", "users", "account", "actor"];
/// The tool that saw the event, which all of a tenant's incidents would have in common.
const OBSERVERS: &[&str] = &["manager", "observer", "sensor"];

/// Each entity once, whatever its case, as it was first written.
#[derive(Debug, Default)]
pub struct Found(BTreeMap<(EntityKind, String), String>);

impl Found {
    /// `named` are those that the alert's format gave it.
    pub fn add_alert(&mut self, rule: &str, named: &Entities, payload: &str) {
        let most = self.0.len() + MOST_OF_ONE_ALERT;
        for (kind, value) in [
            (EntityKind::Rule, Some(rule)),
            (EntityKind::Host, named.host.as_deref()),
            (EntityKind::User, named.user.as_deref()),
            (EntityKind::Address, named.source_ip.as_deref()),
        ] {
            self.add(Some(kind), value.unwrap_or_default());
        }
        self.walk(payload.trim(), ("", ""), 0, most);
    }

    /// The kind, the key by which it is looked up, and the value.
    pub fn iter(&self) -> impl Iterator<Item = (EntityKind, &str, &str)> {
        (self.0.iter()).map(|((kind, key), value)| (*kind, key.as_str(), value.as_str()))
    }

    fn walk(&mut self, text: &str, (parent, name): (&str, &str), depth: usize, most: usize) {
        if depth > MOST_DEPTH || self.0.len() >= most || OBSERVERS.contains(&name) {
            return;
        }
        if let Some(members) = json::members(text) {
            // In Suricata's records, `host` is the sensor.
            let has = |wanted| members.iter().any(|(key, _)| *key == wanted);
            let is_suricata = has("\"event_type\"") && has("\"flow_id\"");
            for (key, value) in members
                .iter()
                .filter(|(key, _)| !is_suricata || *key != "\"host\"")
            {
                let mut names = json::unquoted(key).rsplit('.').map(plain);
                let (inner, outer) = (names.next().unwrap_or_default(), names.next());
                self.walk(
                    value,
                    (outer.as_deref().unwrap_or(name), &inner),
                    depth + 1,
                    most,
                );
            }
        } else if let Some(items) = json::items(text) {
            for item in items {
                self.walk(item, (parent, name), depth + 1, most);
            }
        } else if text.len() <= LONGEST
            && !name.contains("version")
            && let Ok(value) = serde_json::from_str::<String>(text)
        {
            let is = |names: &[&str], objects: &[&str]| {
                names.contains(&name) || name == "name" && objects.contains(&parent)
            };
            let host = is(HOSTS, HOST_OBJECTS).then_some(EntityKind::Host);
            let user = is(USERS, USER_OBJECTS).then_some(EntityKind::User);
            self.add(host.or(user), &value);
        }
    }

    fn add(&mut self, kind: Option<EntityKind>, value: &str) {
        let value = value.trim();
        let (kind, key) = match (kind, value.parse::<IpAddr>().map(|it| it.to_canonical())) {
            _ if is_placeholder(value) || value.contains('\0') => return,
            (Some(kind @ EntityKind::Rule), _) => (kind, value.to_lowercase()),
            (_, Ok(address)) if address.is_loopback() || address.is_unspecified() => return,
            (_, Ok(address)) => (EntityKind::Address, address.to_string()),
            // Wazuh doubles the backslash in DOMAIN\user.
            (Some(kind), _) => (kind, value.to_lowercase().replace(r"\\", r"\")),
            (None, _) => return,
        };
        self.0.entry((kind, key)).or_insert_with(|| value.into());
    }
}

fn plain(name: &str) -> String {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}
