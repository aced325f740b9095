//! Named bearer tokens and what each may do.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

use super::watched::{Entry, not_null};
use crate::store::intake::check_tenant;

const SHORTEST_TOKEN: usize = 16;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::FromRepr,
)]
#[repr(u8)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Ingest,
    Read,
    Operate,
}

/// It has no `Debug`, so that the secret cannot reach a log.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub name: String,
    token: String,
    pub roles: Vec<Role>,
    /// The only tenant whose data it can read or write.
    #[serde(default, deserialize_with = "not_null")]
    pub tenant: Option<String>,
    /// The only queues that it can send to or change. The first is its default.
    #[serde(default, deserialize_with = "not_null")]
    pub queues: Option<Vec<String>>,
}

impl Token {
    /// The token of whoever started `triage run`.
    pub fn local(token: String) -> Self {
        Self {
            name: "local".into(),
            token,
            roles: vec![Role::Ingest, Role::Read, Role::Operate],
            tenant: None,
            queues: None,
        }
    }

    pub fn matches(&self, presented: &str) -> bool {
        self.token.as_bytes().ct_eq(presented.as_bytes()).into()
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role) || (role == Role::Read && self.has(Role::Operate))
    }
}

impl Entry for Token {
    fn name(&self) -> &str {
        &self.name
    }

    /// Two entries may share a name, which is how a token is rotated.
    fn check(&self, earlier: &[Self]) -> Result<()> {
        ensure!(
            self.token.len() >= SHORTEST_TOKEN && self.token.bytes().all(|b| b.is_ascii_graphic()),
            "token must be at least {SHORTEST_TOKEN} ASCII characters, without spaces"
        );
        ensure!(
            earlier.iter().all(|other| other.token != self.token),
            "an earlier entry has the same token"
        );
        ensure!(!self.roles.is_empty(), "roles must not be empty");
        self.tenant.as_deref().map(check_tenant).transpose()?;
        ensure!(self.queues != Some(Vec::new()), "queues must not be empty");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::watched::parse;

    #[test]
    fn a_mistake_is_named_without_quoting_the_token() {
        let good = "- {name: a, token: hunter2-hunter2-hunter2, roles: [read]}\n";
        for (text, expected) in [
            (
                good.replace("read", "raed"),
                "entry 1: roles[0]: expected one of",
            ),
            (good.replace("]", "], tennant: acme"), "unknown field"),
            (
                good.replace("]", "], tenant: "),
                "tenant: expected a string",
            ),
            (
                good.replace("]", "], queues: "),
                "queues: expected a sequence",
            ),
            (good.replace(", roles: [read]", ""), "missing field `roles`"),
            (good.replace("token: ", "token:"), "entry 1"),
            (good.replace("-hunter2", ""), "at least 16"),
            (good.replace("]}", ""), "not valid YAML"),
            (good.replace("- ", ""), "must be a YAML list"),
            (good.repeat(2), "entry 2: an earlier entry"),
            ("- hunter2-hunter2-hunter2".into(), "entry 1"),
        ] {
            let message = format!("{:#}", parse::<Token>(&text).err().expect(expected));
            assert!(message.contains(expected), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn files_from_any_editor_are_read() {
        let text =
            "\u{feff}- name: a\r\n  token: hunter2-hunter2-hunter2\r\n  roles: [operate]\r\n";
        let tokens = parse::<Token>(text).unwrap();
        assert!(tokens[0].matches("hunter2-hunter2-hunter2"));
        assert!(tokens[0].has(Role::Read) && !tokens[0].has(Role::Ingest));
        assert!(parse::<Token>("# none yet\n").unwrap().is_empty());
    }
}
