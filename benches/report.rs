//! One line of the benchmark's table.

pub struct Row {
    pub scenario: String,
    pub measured: String,
    pub target: String,
    /// `None` for a figure that is only reported.
    pub met: Option<bool>,
}
