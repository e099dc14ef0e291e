//! Works out how a job stands. Any process may ask, since the answer comes from the record.

pub(crate) mod history;
pub(crate) mod job_status;
pub(crate) mod owner;
pub(crate) mod task_state;
pub(crate) mod unfinished;
