//! Tells whether a thread has come back from the call that it is in.
//!
//! Samples cannot tell one `MPI_Allreduce` that never returns from a million that do. A hardware
//! breakpoint on the return address can. It changes no code, costs nothing until it is reached, and
//! then disables itself.

use std::io;

use perf_event::events::Breakpoint;
use perf_event::{Builder, Counter};

use super::perf::enable_for_one_sample;

pub(crate) struct ReturnWatch(Counter);

impl ReturnWatch {
    pub(super) fn arm(tid: u32, return_address: u64) -> io::Result<Self> {
        let counter = Builder::new(Breakpoint::execute(return_address))
            .observe_pid(tid.cast_signed())
            .sample_period(1)
            .build()?;
        enable_for_one_sample(&counter)?;
        Ok(Self(counter))
    }

    pub(crate) fn has_returned(&mut self) -> bool {
        self.0.read().map_or(true, |hits| hits > 0)
    }
}
