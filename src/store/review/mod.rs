//! Verdicts on their way out, and what people read and do through the gateway.

mod actions;
mod activity;
mod detail;
mod feed;
mod incidents;
mod outbox;
mod retention;
mod search;
mod verdicts;

pub use outbox::{Delivery, Outbox, Settled, Subscription};
pub use retention::RetentionStep;
