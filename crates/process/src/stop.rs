//! Turns Ctrl-C and a scheduler's SIGTERM into a request to stop, so that results are kept.

use std::io;
use std::sync::{Arc, OnceLock};

use crate::signals::{SIGINT, SIGTERM, catch_despite_drivers, die_of};

pub const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

/// SIGINT and SIGTERM, out of every driver's reach. Until [`StopSignals::defer`] is called they end
/// the process, so a driver that hangs while it starts can still be interrupted.
pub struct StopSignals {
    deferred_to: Arc<OnceLock<Stop>>,
}

impl StopSignals {
    /// Call this before the process starts a thread or loads a driver.
    pub fn take_over() -> io::Result<Self> {
        let deferred_to = Arc::new(OnceLock::<Stop>::new());
        let stop = Arc::clone(&deferred_to);
        catch_despite_drivers(&SIGNALS, move |signal| match stop.get() {
            Some(stop) => stop.request(signal),
            None => _ = die_of(signal),
        })?;
        Ok(Self { deferred_to })
    }

    /// From now on a signal only asks to stop, and the caller ends the process.
    pub fn defer(self) -> Stop {
        self.deferred_to.get_or_init(Stop::default).clone()
    }
}

/// A request to stop, which long work checks for.
#[derive(Clone, Default)]
pub struct Stop(Arc<OnceLock<i32>>);

impl Stop {
    /// Returns the first signal that asked to stop, if one has.
    pub fn signal(&self) -> Option<i32> {
        self.0.get().copied()
    }

    pub fn request(&self, signal: i32) {
        self.0.get_or_init(|| signal);
    }
}
