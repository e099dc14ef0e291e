//! Works out the states of a job's tasks. Any process may ask, since the answer comes from the record.

mod blockage;
mod diagnosis;
pub(crate) mod history;
pub(crate) mod job_status;
pub(crate) mod many;
mod metrics;
pub(crate) mod owner;
mod readers;
mod task_reader;
mod task_state;
pub(crate) mod unfinished;
pub(crate) mod wait;
