//! Verdicts on their way out, and what people read and do through the gateway.

mod actions;
mod activity;
mod detail;
mod feed;
mod filter;
mod incidents;
mod outbox;
mod retention;
mod verdicts;

pub use actions::{Action, Agreement, LoggedAction};
pub use activity::{Batch, QueueUse, TenantQueue, TenantWork};
pub use detail::{AlertRecord, Attempt, IncidentDetail, VerdictDetail};
pub use feed::FeedEntry;
pub use filter::Filter;
pub use incidents::{Incident, ListPlace};
pub use outbox::{Delivery, Subscription};
pub use retention::RetentionStep;
pub use verdicts::VerdictRecord;
