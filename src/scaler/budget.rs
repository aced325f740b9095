//! Dividing a fixed number of pods among queues.

use std::cmp::Reverse;

#[derive(Clone, Copy, Debug)]
pub struct Wish {
    pub priority: i32,
    pub pods: u32,
    /// Nothing waits or is in flight.
    pub idle: bool,
}

/// The pods that each wish gets. Every queue gets its first before any gets a second, those with work
/// before idle ones; the rest go to the highest priority, evenly among equals.
pub fn share(budget: u32, wishes: &[Wish]) -> Vec<u32> {
    let mut pods: Vec<_> = (wishes.iter().enumerate())
        .flat_map(|(queue, wish)| {
            let rank = move |nth| (nth > 0, nth == 0 && wish.idle, Reverse(wish.priority));
            (0..wish.pods).map(move |nth| (rank(nth), nth, queue))
        })
        .collect();
    pods.sort_unstable();
    let mut shares = vec![0; wishes.len()];
    for (.., queue) in pods.into_iter().take(budget as usize) {
        shares[queue] += 1;
    }
    shares
}
