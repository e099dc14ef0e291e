//! A job together with its record.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rankwise_jobs::container::check_mountable;
use rankwise_jobs::{Job, JobChanges, SnapshotPaths, TaskDirs, Text};
use rankwise_model::job::{Batch, JobOverrides};
use rankwise_process::{debug_log, own_program};
use rankwise_record::{AttemptFolder, JobRecord, Location};
use rankwise_staging::ScratchDir;

use crate::error::{Error, Result, at_path};

type Variables = BTreeMap<String, Text>;

/// One run of a job: the job as it was frozen at the start, and the run directory.
pub struct JobRun {
    pub record: JobRecord,
    pub job: Job,
}

impl JobRun {
    /// Creates the record and freezes the job in it, so that later edits of its files change no task.
    pub fn create(location: &Location, mut job: Job, argv: Vec<String>) -> Result<Self> {
        let (Location::Under(path) | Location::In(path) | Location::Attempt(path)) = location;
        Self::check_directory(&std::path::absolute(path)?, &job)?;
        job.started_in = std::env::current_dir().ok().filter(|it| it.to_str().is_some());
        let header = rankwise_record::recorder::header(argv, None);
        let record = JobRecord::create(location, &header, &job, &job.env, &job.read_from)?;
        if job.snapshot.is_some() {
            // A new job has the number of the first snapshot already.
            record.reserve_code_folder()?;
        }
        Ok(Self { record, job })
    }

    /// Freezes the user's batch script in the record.
    pub fn store_script(&self, text: &[u8]) -> Result<()> {
        write_file(&self.record.user_script(), executable(self.record.mode()?), text)
    }

    /// Returns the user's batch script as it was when the run was created.
    pub fn script_text(&self) -> Result<Vec<u8>> {
        let file = self.record.user_script();
        std::fs::read(&file).map_err(at_path(&file))
    }

    /// Refuses an absolute path at which the job could not be recorded.
    pub(crate) fn check_directory(path: &Path, job: &Job) -> Result<()> {
        if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
            return Err(Error::Refused(format!(
                "the run directory {path:?} has a character that a batch script cannot hold. Choose \
                 another with --run-dir."
            )));
        }
        if job.is_under_pyxis() {
            let always = [path, &job.here, Path::new(own_program())];
            for mounted in always.into_iter().chain(job.output_dir.as_deref()) {
                check_mountable(&mounted.to_string_lossy()).map_err(Error::Refused)?;
            }
        }
        Ok(())
    }

    /// Opens a job for reading, without its `[env]`, which only the run's owner can read. Each task is
    /// described as it has last run.
    pub fn open(record: JobRecord) -> Result<Self> {
        let mut job = read_revisions(&record, record.latest_revision())?;
        if job.revision_number() > 0 {
            let mut revision_of_task = vec![u32::MAX; job.task_count() as usize];
            for Batch { header, .. } in record.batches()? {
                for task in header.tasks.iter().take_while(|&task| task < job.task_count()) {
                    revision_of_task[task as usize] = header.revision;
                }
            }
            job.describe_tasks_as_run(&revision_of_task);
        }
        Ok(Self { record, job })
    }

    /// Opens a job for reading, with its `[env]`.
    pub fn open_with_env(record: JobRecord) -> Result<Self> {
        let mut run = Self::open(record)?;
        run.job.env = run.record.env(run.job.revision_number())?;
        Ok(run)
    }

    /// Opens a revision of a job in order to run its tasks, and moves the debug log into its record.
    pub fn open_to_run(record: JobRecord, revision: u32) -> Result<Self> {
        debug_log::write_into(record.directory());
        let mut job = read_revisions(&record, revision)?;
        job.env = record.env(revision)?;
        Ok(Self { record, job })
    }

    /// Opens the revision that this batch runs.
    pub fn open_batch(record: JobRecord, batch: u32) -> Result<Self> {
        let revision = record.batch(batch)?.map_or(0, |batch| batch.header.revision);
        Self::open_to_run(record, revision)
    }

    /// Opens the revision that this attempt runs.
    pub fn open_attempt(record: JobRecord, task: u32, attempt: u32) -> Result<Self> {
        let batch = record.attempt(task, attempt).read()?.start.map_or(0, |start| start.batch);
        Self::open_batch(record, batch)
    }

    /// Freezes the job in the record, as the revision that later commands open.
    /// `env` is its own, without the variables that a resume adds.
    pub fn store_revision(&self, env: &Variables) -> Result<()> {
        Ok(self.record.add_revision(self.job.revision_number(), &self.job, env)?)
    }

    /// Changes the job as a `resume` has asked, for this process only.
    pub fn apply_overrides(&mut self, overrides: JobOverrides) -> Result<()> {
        if let Some(name) = &overrides.env_file {
            self.job.env.extend(self.record.added_env::<Variables>(name)?);
        }
        self.job.apply_overrides(overrides).map_err(Error::Refused)
    }

    /// Adds to `[env]` for the batches that are opened from now on. Tasks that are already queued keep
    /// their variables.
    pub fn add_variables(&mut self, variables: &[(String, Text)]) -> Result<()> {
        if variables.is_empty() {
            return Ok(());
        }
        let earlier = self.job.overrides().env_file.as_ref();
        let mut all: Variables =
            earlier.map(|name| self.record.added_env(name)).transpose()?.unwrap_or_default();
        for (name, value) in variables {
            all.insert(name.clone(), self.job.added_variable(name, value).map_err(Error::Refused)?);
        }
        let env_file = Some(self.record.add_env(&all)?);
        self.apply_overrides(JobOverrides { env_file, ..JobOverrides::default() })
    }

    /// Takes back what `earlier` resumes have set, where the job file has been edited since.
    pub fn supersede(&self, earlier: JobOverrides, changes: &JobChanges) -> Result<JobOverrides> {
        let mut overrides = changes.supersede(earlier);
        if let Some(name) = overrides.env_file.as_ref().filter(|_| !changes.variables.is_empty()) {
            let mut added: Variables = self.record.added_env(name)?;
            added.retain(|name, _| !changes.variables.contains(name));
            overrides.env_file = Some(self.record.add_env(&added)?);
        }
        Ok(overrides)
    }

    /// Returns the values of the placeholders that are the same for all tasks.
    pub(crate) fn dirs(&self) -> TaskDirs {
        let name = self.record.directory().file_name().unwrap_or_default();
        TaskDirs {
            run: name.to_string_lossy().into_owned(),
            snapshot: snapshot_of(&self.record, &self.job),
            ..TaskDirs::default()
        }
    }

    /// Returns the folder in which an attempt's output ends up. For a user's batch script, this is the
    /// one from which it was submitted.
    pub fn output_of(&self, attempt: &AttemptFolder) -> PathBuf {
        if self.job.script.is_some() {
            return self.job.here.clone();
        }
        let in_record = attempt.output();
        match self.job.output_dir {
            Some(_) => in_record.read_link().unwrap_or(in_record),
            None => in_record,
        }
    }

    /// Returns an attempt's folders. With staging, `{input}` and maybe `{output}` are in `scratch`.
    pub(crate) fn attempt_places(
        &self,
        task: u32,
        attempt: u32,
        scratch: Option<&Path>,
    ) -> TaskDirs {
        let folder = self.record.attempt(task, attempt);
        let output_scratch = if self.job.stages_output() { scratch } else { None };
        TaskDirs {
            input: Some(scratch.map_or(folder.input(), ScratchDir::input_in)),
            output: Some(
                output_scratch.map_or_else(|| self.output_of(&folder), ScratchDir::output_in),
            ),
            checkpoint: Some(self.record.checkpoint(task)),
            ..self.dirs()
        }
    }

    pub(crate) fn write_templates(&self, task: u32, dirs: &TaskDirs, folder: &Path) -> Result<()> {
        let task = self.job.task(task);
        for (name, text) in &self.job.templates {
            let text = task.render(text, dirs);
            let mode = self.record.mode()?;
            let mode = if text.starts_with("#!") { executable(mode) } else { mode };
            write_file(&folder.join(name), mode, &text)?;
        }
        Ok(())
    }
}

/// Reads a revision of the job, together with those before it.
fn read_revisions(record: &JobRecord, latest: u32) -> Result<Job> {
    (1..=latest).try_fold(record.job()?, |previous, number| {
        let damaged = |why| {
            Error::Refused(format!("{} is damaged: {why}", record.revision_file(number).display()))
        };
        record.revision::<Job>(number)?.following(previous).map_err(damaged)
    })
}

pub(crate) fn snapshot_of(record: &JobRecord, job: &Job) -> Option<SnapshotPaths> {
    job.snapshot.as_ref().map(|it| it.in_folder(record.code_folder(it.number).path))
}

/// Whoever may read a script may run it.
fn executable(mode: u32) -> u32 {
    mode | (mode & 0o444) >> 2
}

pub(crate) fn write_file(path: &Path, mode: u32, text: impl AsRef<[u8]>) -> Result<()> {
    let file = File::options().write(true).create(true).truncate(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_ref())).map_err(at_path(path))
}
