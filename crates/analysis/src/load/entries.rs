//! Reads the entries that the ranks of one task wrote.

use std::path::Path;

use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_record::{Entries, Samples};

use crate::task::TaskData;

/// Reads the data of a task again, from [`TaskSummary::folder`](crate::TaskSummary::folder).
pub fn task_data(folder: &Path) -> TaskData {
    read(folder, Samples::IfFew)
}

pub(super) fn read(folder: &Path, samples: Samples) -> TaskData {
    let mut data = TaskData::default();
    match Entries(folder).read(samples, |entry| data.add(entry)) {
        Ok(0) => {}
        // The task has ended only when all its writers have.
        Ok(_unended_writers) => data.termination = None,
        Err(error) => {
            let advice = "The report has only the entries that were read before this error.";
            data.findings.push(Finding::new(
                Severity::Error,
                Code::UnreadableFile,
                Entity::Record,
                error,
                advice,
            ));
        }
    }
    data.finish();
    data
}
