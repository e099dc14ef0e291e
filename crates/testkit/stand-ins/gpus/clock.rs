//! The virtual clock of each GPU.

use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Default)]
struct Clocks {
    seconds: [f64; 32],
    /// The time of each operation since the first of two events, until the second comes.
    timed: Option<BTreeMap<Vec<usize>, f64>>,
}

thread_local! {
    static CLOCKS: RefCell<Clocks> = RefCell::default();
}

/// Returns a device's time, and begins or ends a timed pass.
pub fn record_event(device: usize) -> f64 {
    CLOCKS.with_borrow_mut(|clocks| {
        clocks.timed = if clocks.timed.is_none() { Some(BTreeMap::new()) } else { None };
        clocks.seconds[device]
    })
}

/// Advances a device's clock by the time that `operation` returns. A timed pass repeats its
/// operations up to a thousand times, so one with the same `arguments` is carried out only once.
pub fn run(device: usize, arguments: &[usize], operation: impl FnOnce() -> f64) -> i32 {
    CLOCKS.with_borrow_mut(|clocks| {
        clocks.seconds[device] += match &mut clocks.timed {
            Some(done) => *done.entry(arguments.to_vec()).or_insert_with(operation),
            None => operation(),
        };
    });
    crate::SUCCESS
}
