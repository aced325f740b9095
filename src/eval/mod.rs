//! Scores a model and prompt on labelled alerts. Nothing here writes to the database.

mod cases;
mod pacer;
mod report;
mod run;
mod statistics;
mod text;

pub use cases::{Case, Label, analyst_cases, read_cases};
pub use report::{Comparison, Report, Scores, Thresholds};
pub use run::{Candidate, Judged};
pub use text::render;
