//! Takes a task's metrics from what its attempts have printed or written.
//!
//! An attempt follows its metrics while it runs, so that `status` and `top` read one small file and no
//! log. When it has succeeded, it reads all of its output once more for the values that count.

mod follower;
mod output;
mod recorder;
mod retake;

pub(crate) use recorder::MetricRecorder;
pub(crate) use retake::{bring_up_to_date, differ, retake_task};
