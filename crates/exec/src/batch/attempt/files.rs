//! Creates the folders and the log that an attempt's command writes to.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rankwise_record::AttemptFolder;

use crate::error::{Result, at_path};
use crate::job_run::JobRun;

pub(super) fn create_folders(run: &JobRun, task: u32, folder: &AttemptFolder) -> Result<()> {
    let job = &run.job;
    let create = |path: &Path| fs::create_dir_all(path).map_err(at_path(path));
    match job.outputs_of_run(run.record.directory()) {
        Some(parent) => folder.create_output_in(&parent)?,
        None => create(&folder.output())?,
    }
    if !job.templates.is_empty() || job.stage.is_none() && job.mentions("input") {
        create(&folder.input())?;
    }
    if job.mentions("checkpoint") {
        create(&run.record.checkpoint(task))?;
    }
    if job.tool.is_some() {
        // A profile holds the command's whole environment.
        let reports = folder.reports();
        DirBuilder::new().mode(0o700).create(&reports).map_err(at_path(&reports))?;
    }
    Ok(())
}

pub(super) fn create_log(run: &JobRun, folder: &AttemptFolder) -> Result<File> {
    // A `set -x` would print the job's variables, and a file in `source` may read a private one.
    let may_have_secrets = !run.job.env.is_empty() || !run.job.source.is_empty();
    let mode = if may_have_secrets { 0o600 } else { run.record.mode()? };
    let path = folder.log();
    File::options().create_new(true).append(true).mode(mode).open(&path).map_err(at_path(&path))
}
