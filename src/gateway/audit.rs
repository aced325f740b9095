//! Changes that all tenants feel are logged with the name of the token that made them.

use super::error::{ApiError, ApiResult};
use super::tokens::Token;
use crate::{records::Action, store::Store};

impl Token {
    pub fn action(&self, action: &str, target: &str, detail: String) -> Action {
        Action {
            actor: self.name.clone(),
            action: action.into(),
            target: target.into(),
            tenant: None,
            detail,
        }
    }
}

/// Makes a change and logs it, in a task of its own so that hanging up does not escape the log.
/// One that was not confirmed is logged too, since it may still take effect.
pub async fn logged<T: Send + 'static, E: Into<ApiError>>(
    store: Store,
    mut action: Action,
    change: impl Future<Output = Result<T, E>> + Send + 'static,
) -> ApiResult<T> {
    let task = tokio::spawn(async move {
        let result = change.await.map_err(Into::into);
        match &result {
            Ok(_) => {}
            Err(refusal) if refusal.status.is_client_error() => return result,
            Err(failure) => action.detail += &format!(" (not confirmed: {})", failure.error),
        }
        tracing::info!(
            action.actor,
            action.action,
            action.target,
            action.detail,
            "action"
        );
        if let Err(error) = store.log_action(&action).await {
            tracing::error!(%error, "the action above is missing from the database's log");
        }
        result
    });
    task.await.expect("a change does not panic")
}
