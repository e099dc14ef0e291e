//! A job together with its record.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rankwise_jobs::container::check_mountable;
use rankwise_jobs::{Job, Places};
use rankwise_process::{debug_log, own_program};
use rankwise_record::{JobRecord, Location};

use crate::error::{Error, Result, about};

/// A job and its record.
pub struct JobRun {
    pub record: JobRecord,
    pub job: Job,
}

impl JobRun {
    /// Freezes the job, so that what becomes of its files changes no task.
    pub fn create(location: &Location, job: Job, arguments: Vec<String>) -> Result<Self> {
        let (Location::Under(path) | Location::In(path) | Location::Attempt(path)) = location;
        let path = std::path::absolute(path)?;
        if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
            return Err(Error::Refused(format!(
                "{path:?} cannot be named in a script; give another --run-dir"
            )));
        }
        if job.is_under_pyxis() {
            let mut mounted = [&*path, &job.here, Path::new(own_program())].into_iter();
            mounted
                .try_for_each(|path| check_mountable(&path.to_string_lossy()))
                .map_err(Error::Refused)?;
        }
        let header = rankwise_record::recorder::header(arguments, None);
        Ok(Self {
            record: JobRecord::create(location, &header, &job, &job.env, &job.read_from)?,
            job,
        })
    }

    /// To look at. It lacks the job's variables, which only its owner can read.
    pub fn open(record: JobRecord) -> Result<Self> {
        Ok(Self { job: record.job()?, record })
    }

    /// Opens a job in order to run its tasks, and moves the debug log into its record.
    pub fn open_to_run(record: JobRecord) -> Result<Self> {
        debug_log::write_into(record.directory());
        Self::open_with_env(record)
    }

    /// Opens a job with its `[env]`, and writes nothing.
    pub fn open_with_env(record: JobRecord) -> Result<Self> {
        let mut run = Self::open(record)?;
        run.job.env = run.record.env()?;
        Ok(run)
    }

    pub(crate) fn places(&self) -> Places {
        let name = self.record.directory().file_name().unwrap_or_default();
        Places { run: name.to_string_lossy().into_owned(), ..Places::default() }
    }

    /// For an attempt whose `{input}`, and maybe `{output}`, are in `scratch`.
    pub(crate) fn places_of(&self, task: u32, attempt: u32, scratch: Option<&Path>) -> Places {
        use rankwise_staging::ScratchDir;
        let folder = self.record.attempt(task, attempt);
        let for_output = scratch.filter(|_| self.job.stages_output());
        Places {
            input: Some(scratch.map_or(folder.input(), ScratchDir::input_in)),
            output: Some(for_output.map_or(folder.output(), ScratchDir::output_in)),
            checkpoint: Some(self.record.checkpoint(task)),
            ..self.places()
        }
    }

    pub(crate) fn write_templates(&self, task: u32, places: &Places, folder: &Path) -> Result<()> {
        let task = self.job.task(task);
        for (name, text) in &self.job.templates {
            let text = task.render(text, places);
            let mode = self.record.mode()?;
            // Whoever may read a script may run it.
            let mode = if text.starts_with("#!") { mode | (mode & 0o444) >> 2 } else { mode };
            write_file(&folder.join(name), mode, &text)?;
        }
        Ok(())
    }
}

pub(crate) fn write_file(path: &Path, mode: u32, text: &str) -> Result<()> {
    let file = File::options().write(true).create(true).truncate(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(about(path))
}
