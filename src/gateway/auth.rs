//! Who is calling. A handler states the role that it needs by the extractor that it takes.

use std::ops::Deref;

use axum::extract::FromRequestParts;
use axum::http::{StatusCode, header::AUTHORIZATION, request::Parts};

use super::App;
use super::error::{ApiError, ApiResult};
use super::tokens::{Role, Token};
use crate::records::Filter;

/// A token with the role `ROLE`. Unless `BOUND_TOO`, one that is bound to a tenant is refused.
pub struct Caller<const ROLE: u8, const BOUND_TOO: bool>(Token);

pub type Sender = Caller<{ Role::Ingest as u8 }, true>;
pub type Reader = Caller<{ Role::Read as u8 }, true>;
pub type Analyst = Caller<{ Role::Operate as u8 }, true>;
/// Reads what all tenants share: queues, batches and models.
pub type Observer = Caller<{ Role::Read as u8 }, false>;
/// Changes what all tenants share.
pub type Operator = Caller<{ Role::Operate as u8 }, false>;

impl FromRequestParts<App> for Token {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let refuse = |message| ApiError::new(StatusCode::UNAUTHORIZED, message);
        let (_, presented) = (parts.headers.get(AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| refuse("send a token in the header `Authorization: Bearer TOKEN`"))?;
        let from_file = app.tokens.current();
        let mut known = from_file.iter().chain(&app.local_token).peekable();
        if known.peek().is_none() {
            return Err(refuse("this gateway has no tokens, so it lets nothing in"));
        }
        known
            .find(|token| token.matches(presented.trim()))
            .cloned()
            .ok_or_else(|| refuse("the token is not known"))
    }
}

impl<const ROLE: u8, const BOUND_TOO: bool> FromRequestParts<App> for Caller<ROLE, BOUND_TOO> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let token = Token::from_request_parts(parts, app).await?;
        let role = const { Role::from_repr(ROLE).unwrap() };
        if !token.has(role) {
            return Err(forbidden(&token, &format!("lacks the role {role}")));
        }
        if !BOUND_TOO && token.tenant.is_some() {
            return Err(forbidden(
                &token,
                "is bound to a tenant, and this route is about all of them",
            ));
        }
        Ok(Self(token))
    }
}

impl<const ROLE: u8, const BOUND_TOO: bool> Deref for Caller<ROLE, BOUND_TOO> {
    type Target = Token;

    fn deref(&self) -> &Token {
        &self.0
    }
}

impl Token {
    /// The tenant that a request is about: a bound token's own, whatever the request names.
    pub fn tenant_for(&self, named: Option<String>) -> Option<String> {
        self.tenant.clone().or(named)
    }

    pub fn narrow(&self, filter: Filter) -> Filter {
        let tenant = self.tenant_for(filter.tenant);
        Filter { tenant, ..filter }
    }

    /// The queue that a request is about, if the token may use it.
    pub fn queue_for(&self, named: Option<String>) -> ApiResult<String> {
        match (&self.queues, named) {
            (Some(allowed), Some(named)) if !allowed.contains(&named) => {
                Err(forbidden(self, &format!("may not use the queue {named:?}")))
            }
            (_, Some(named)) => Ok(named),
            (Some(allowed), None) => Ok(allowed[0].clone()),
            (None, None) => Ok("default".into()),
        }
    }
}

fn forbidden(token: &Token, why: &str) -> ApiError {
    ApiError::new(
        StatusCode::FORBIDDEN,
        format!("the token {:?} {why}", token.name),
    )
}
