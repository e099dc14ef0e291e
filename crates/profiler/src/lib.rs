//! Profiles a command's ranks from outside their processes. Nothing is preloaded or injected.
//!
//! A [`Profiler`] has one thread for each rank. At each tick of its `schedule`, that thread takes
//! these steps:
//!
//! 1. `tree` knows the rank's processes and threads, and `lead` chooses the ones to look at.
//! 2. `capture` copies a thread's registers and the top of its stack, and `python` its Python frames.
//! 3. `native` unwinds the copy and names its frames, while the program runs on.
//! 4. `classify` decides what the thread was doing. It is pure.
//! 5. `recording` adds the time to the rank's profile, in bounded memory.
//! 6. `stall` notices whether the rank still makes progress, and `latest` keeps the sample.
//!
//! The caller must be an ancestor of the command, since many systems let nobody else read it.

mod arch;
mod capture;
mod classify;
mod core_speed;
mod first_batch;
mod latest;
mod lead;
mod member;
mod memory;
mod native;
mod observation;
mod process;
mod profiler;
mod python;
mod rank;
mod recent;
mod recording;
mod schedule;
mod session;
mod stall;
mod thread;
mod tree;

pub use classify::origin_of_python_file;
pub use native::PrintedAddress;
pub use profiler::Profiler;
pub use schedule::SamplingRate;
pub use session::{CommandKind, RankLabel};
