//! Alert, incident and verdict types. No I/O.

mod alert;
mod evidence;
mod verdict;

pub use alert::{Alert, Entities, Severity};
pub use evidence::{Evidence, RuleSummary, Sample};
pub use verdict::{Confidence, Source, Verdict};
