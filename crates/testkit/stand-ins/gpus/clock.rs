//! The virtual clock of each GPU.

use std::cell::RefCell;
use std::collections::BTreeSet;

#[derive(Default)]
struct Clocks {
    seconds: [f64; 32],
    /// The operations since the first of two events, while the second is still to come.
    timed: Option<BTreeSet<Vec<usize>>>,
}

thread_local! {
    static CLOCKS: RefCell<Clocks> = RefCell::default();
}

/// Returns a device's time, and begins or ends a timed pass.
pub fn record_event(device: usize) -> f64 {
    CLOCKS.with_borrow_mut(|clocks| {
        clocks.timed = if clocks.timed.is_none() { Some(BTreeSet::new()) } else { None };
        clocks.seconds[device]
    })
}

pub fn advance(device: usize, seconds: f64) {
    CLOCKS.with_borrow_mut(|clocks| clocks.seconds[device] += seconds);
}

/// Returns whether the operation with these arguments must be carried out. A timed pass repeats its
/// operations up to a thousand times, which changes nothing but the clock.
pub fn is_new(arguments: &[usize]) -> bool {
    CLOCKS.with_borrow_mut(|clocks| {
        clocks.timed.as_mut().is_none_or(|done| done.insert(arguments.to_vec()))
    })
}
