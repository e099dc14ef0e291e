//! Adds to the tasks' metrics what only some commands need: their curves, and other definitions.

use indexmap::IndexMap;
use rankwise_jobs::Metric;

use super::job_status::JobStatus;
use super::readers::for_each_task;
use crate::error::Result;
use crate::job_run::JobRun;
use crate::metrics;

/// The curves of a larger job would fill the memory, and no chart could show them.
const MAX_TASKS_WITH_CURVES: usize = 20_000;

impl JobStatus<'_> {
    /// Takes the job's metrics from the tasks' output, where they differ from the `recorded` ones.
    pub fn retake_metrics(&mut self, recorded: &IndexMap<String, Metric>) -> Result<()> {
        let run = self.run;
        if !metrics::differ(recorded, &run.job.metrics) {
            return Ok(());
        }
        for_each_task(&mut self.tasks, |task| metrics::retake_task(run, task, recorded))
    }

    pub fn read_curves(&mut self) -> Result<()> {
        let JobRun { record, job } = self.run;
        if job.metrics.is_empty() || self.tasks.len() > MAX_TASKS_WITH_CURVES {
            return Ok(());
        }
        for_each_task(&mut self.tasks, |task| {
            if let Some(summary) = &mut task.latest
                && summary.curves.is_empty()
            {
                summary.curves = record.attempt(task.index, task.attempts).curves();
                summary.curves.retain(|(name, _)| job.metrics.contains_key(name));
            }
            Ok(())
        })
    }
}
