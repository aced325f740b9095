//! Model clients on the wire, the simulated provider, and `triage eval`.

mod eval;
mod simulator;
mod stub;
mod wire;
