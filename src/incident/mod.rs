//! Alert, incident and verdict types. No I/O.

mod alert;
mod evidence;
mod verdict;

pub use alert::{Alert, Entities, Severity};
pub use evidence::{BYTES_PER_TOKEN, Evidence, RuleSummary, Sample};
pub use verdict::{Conclusion, Confidence, Source, Verdict};
