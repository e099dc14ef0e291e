//! The record of a job: its frozen description, its batches and its attempts.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rankwise_model::hardware::HostList;
use rankwise_model::job::{Attempt, Batch, BatchEvent, BatchHeader, TaskList};
use rankwise_model::run::Header;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, at};
use crate::header::header;
use crate::layout::{
    BATCHES_FOLDER, CHECKPOINTS_FOLDER, ENTRIES_FOLDER, ENV_FILE, HEADER_FILE, JOB_FILE,
    LATEST_OUTPUT_FOLDER, RESERVED_NAMES, SCRIPT_ENV_FILE, SCRIPT_FILE, SETUP_LOG, TASKS_FOLDER,
};
use crate::lines::{self, Log, names_in};
use crate::writer::{Location, find_directory};
use crate::{AttemptFolder, access};

const ADDED_ENV_PREFIX: &str = "env-";
/// This folder among the batches has a file for each run that waits for this one. It exists from the
/// start, since NFS caches that a name is missing.
const WAITING_RUNS_FOLDER: &str = "batches/waiting-runs";
/// This folder among the batches has a file for each preflight check that nodes have failed.
const FAILED_NODES_FOLDER: &str = "batches/failed-nodes";

#[derive(Debug, Clone)]
pub struct JobRecord {
    directory: PathBuf,
}

impl JobRecord {
    /// Creates the record. Only the owner can read `env`, which may hold tokens. The rest is closed
    /// to whoever cannot read all the files that the job was `read_from`.
    pub fn create(
        location: &Location,
        header: &Header,
        job: &impl Serialize,
        env: &impl Serialize,
        read_from: &[PathBuf],
    ) -> Result<Self, Error> {
        let record = Self::at(&find_directory(location, header)?)?;
        let mask = access::mask(&record.directory, read_from).map_err(at(&record.directory))?;
        log::debug!("the record's files may have the mode {mask:o}");
        for folder in [WAITING_RUNS_FOLDER, TASKS_FOLDER].map(|name| record.directory.join(name)) {
            DirBuilder::new().recursive(true).mode(mask).create(&folder).map_err(at(&folder))?;
        }
        record.write_json(ENV_FILE, 0o666 & access::OWNER, env)?;
        record.write_json(JOB_FILE, 0o666 & mask, job)?;
        Ok(record)
    }

    pub fn open(directory: &Path) -> Result<Self, Error> {
        header(directory)?;
        Self::at(directory)
    }

    pub fn is_in(directory: &Path) -> bool {
        [HEADER_FILE, JOB_FILE].iter().all(|name| directory.join(name).is_file())
    }

    /// Makes the path absolute, since tasks run elsewhere. Links are not resolved, since compute
    /// nodes may mount their targets under other names.
    fn at(directory: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(directory).map_err(at(directory))?;
        Ok(Self { directory: absolute.components().collect() })
    }

    /// Removes the record of a job that has never started, and leaves the user's files beside it.
    pub fn discard(self) {
        for name in RESERVED_NAMES.iter().chain(&[ENTRIES_FOLDER, HEADER_FILE]) {
            let path = self.directory.join(name);
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
        let _ = fs::remove_dir(&self.directory);
    }

    /// Returns whether this process's user has started the run.
    pub fn is_own(&self) -> bool {
        self.directory
            .join(JOB_FILE)
            .metadata()
            .is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw())
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns whether `path` is a part of this record. The run's directory may also hold the
    /// user's files.
    pub fn owns(&self, path: &Path) -> bool {
        RESERVED_NAMES.iter().any(|name| path.starts_with(self.directory.join(name)))
    }

    /// Returns the permissions for a file that holds a part of the job, such as a template.
    pub fn mode(&self) -> Result<u32, Error> {
        let path = self.directory.join(JOB_FILE);
        Ok(path.metadata().map_err(at(&path))?.mode() & 0o666)
    }

    /// Returns whether everyone who can reach this record can also read or enter `path`.
    pub fn is_readable_by_all_readers(&self, path: &Path) -> bool {
        access::mask(&self.directory, &[path.to_owned()]).is_ok_and(|mask| mask == access::EVERYONE)
    }

    pub fn job<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.read_json(JOB_FILE)
    }

    /// Stores a revision of the job, which `resume --update` has made. The job itself is revision 0.
    pub fn add_revision(
        &self,
        number: u32,
        job: &impl Serialize,
        env: &impl Serialize,
    ) -> Result<(), Error> {
        let path = self.revision_file(number);
        if path.exists() {
            return Err(at(&path)(io::Error::from(io::ErrorKind::AlreadyExists)));
        }
        self.write_json(&env_name(number), 0o666 & access::OWNER, env)?;
        self.write_json(&revision_name(number), self.mode()?, job)
    }

    pub fn latest_revision(&self) -> u32 {
        (1..).take_while(|&number| self.revision_file(number).exists()).last().unwrap_or(0)
    }

    pub fn revision_file(&self, number: u32) -> PathBuf {
        self.directory.join(revision_name(number))
    }

    pub fn revision<T: DeserializeOwned>(&self, number: u32) -> Result<T, Error> {
        self.read_json(&revision_name(number))
    }

    pub fn env<T: DeserializeOwned>(&self, revision: u32) -> Result<T, Error> {
        self.read_json(&env_name(revision))
    }

    /// Returns whether whoever can read this record could also read all of `files`.
    pub fn is_as_private_as(&self, files: &[PathBuf]) -> Result<bool, Error> {
        let mask = access::mask(&self.directory, files).map_err(at(&self.directory))?;
        Ok(self.mode()? & 0o044 & !mask == 0)
    }

    /// Stores variables that a `resume` adds, where only the owner can read them. Returns their name.
    pub fn add_env(&self, env: &impl Serialize) -> Result<String, Error> {
        let name = format!("{ADDED_ENV_PREFIX}{}.json", Timestamp::now().as_nanosecond());
        self.write_json(&format!("{BATCHES_FOLDER}/{name}"), 0o666 & access::OWNER, env)?;
        Ok(name)
    }

    pub fn added_env<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        self.read_json(&format!("{BATCHES_FOLDER}/{name}"))
    }

    /// Returns the variables of all resumes and revisions, as far as this user may read them.
    pub fn all_added_envs<T: DeserializeOwned>(&self) -> Vec<T> {
        let names = names_in(&self.directory.join(BATCHES_FOLDER)).unwrap_or_default();
        let names = names.iter().filter(|name| name.starts_with(ADDED_ENV_PREFIX));
        let added = names.filter_map(|name| self.added_env(name).ok());
        added.chain(self.env(0).ok()).collect()
    }

    fn write_json(&self, name: &str, mode: u32, content: &impl Serialize) -> Result<(), Error> {
        let path = self.directory.join(name);
        let draft =
            path.with_file_name(format!(".{}", path.file_name().unwrap_or_default().display()));
        let text = serde_json::to_string(content).map_err(at(&path))? + "\n";
        let file = File::options().write(true).create_new(true).mode(mode).open(&draft);
        file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_data()))
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(at(&path))
    }

    fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        let path = self.directory.join(name);
        serde_json::from_slice(&fs::read(&path).map_err(at(&path))?).map_err(at(&path))
    }

    pub fn setup_log(&self) -> PathBuf {
        self.directory.join(SETUP_LOG)
    }

    /// Returns the copy of the user's batch script, for a job that was given as one.
    pub fn user_script(&self) -> PathBuf {
        self.directory.join(SCRIPT_FILE)
    }

    /// Stores the variables that the user's batch script reads, where only the owner can read them.
    pub fn write_script_env(&self, env: &impl Serialize) -> Result<(), Error> {
        self.write_json(SCRIPT_ENV_FILE, 0o666 & access::OWNER, env)
    }

    pub fn script_env<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.read_json(SCRIPT_ENV_FILE)
    }

    /// Returns the folder for the file that sbatch gets in place of the user's batch script.
    pub fn batch_folder(&self, batch: u32) -> PathBuf {
        self.batch_file(batch, "d")
    }

    pub fn checkpoint(&self, task: u32) -> PathBuf {
        self.directory.join(format!("{CHECKPOINTS_FOLDER}/{task}"))
    }

    pub fn script(&self, batch: u32) -> PathBuf {
        self.batch_file(batch, "sh")
    }

    /// Returns the file for a scheduler job's stdout and stderr, relative to the run.
    pub fn scheduler_log(job: &str) -> PathBuf {
        Path::new(BATCHES_FOLDER).join(format!("job-{job}.log"))
    }

    /// Returns the log under the name that Slurm is given, and under the one that PBS chooses.
    pub fn scheduler_logs(&self, job: &str) -> [PathBuf; 2] {
        [Self::scheduler_log(job), format!("{BATCHES_FOLDER}/{job}.OU").into()]
            .map(|log| self.directory.join(log))
    }

    fn batch_file(&self, batch: u32, extension: &str) -> PathBuf {
        self.directory.join(format!("{BATCHES_FOLDER}/{batch}.{extension}"))
    }

    /// Starts the log of a new batch. This fails if another process has taken the number.
    pub fn open_batch(&self, number: u32, header: BatchHeader) -> Result<(), Error> {
        let log = Log::create(self.batch_file(number, "jsonl"))?;
        log.append(&BatchEvent::Opened(header.into()))?;
        log.sync()
    }

    /// Appends to a batch's log. Only the process that owns the batch may do so.
    pub fn append_batch_event(&self, batch: u32, event: &BatchEvent) -> Result<(), Error> {
        let log = Log::reopen(self.batch_file(batch, "jsonl"))?;
        log.append(event)?;
        log.sync()
    }

    /// Shows that the batch's owner is alive, by touching the batch's log.
    pub fn heartbeat(&self, batch: u32) -> Result<(), Error> {
        Log::<BatchEvent>::reopen(self.batch_file(batch, "jsonl"))?.touch()
    }

    pub fn request_cancel(&self, batch: u32) -> Result<(), Error> {
        let path = self.batch_file(batch, "cancel");
        File::create(&path).map(drop).map_err(at(&path))
    }

    pub fn is_cancelled(&self, batch: u32) -> bool {
        self.batch_file(batch, "cancel").exists()
    }

    /// Asks for some tasks of a batch to be stopped.
    pub fn request_cancel_of(&self, batch: u32, tasks: &TaskList) -> Result<(), Error> {
        let folder = self.batch_file(batch, "cancelled");
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let name = format!("{BATCHES_FOLDER}/{batch}.cancelled/{}.json", unique_name());
        self.write_json(&name, 0o666, tasks)
    }

    /// Returns the tasks of each such request.
    pub fn cancelled_tasks(&self, batch: u32) -> Vec<TaskList> {
        self.read_all_in(&format!("{BATCHES_FOLDER}/{batch}.cancelled"))
    }

    /// Returns whether the task is to be stopped, alone or with its batch.
    pub fn is_task_cancelled(&self, batch: u32, task: u32) -> bool {
        self.is_cancelled(batch)
            || self.cancelled_tasks(batch).iter().any(|tasks| tasks.contains(task))
    }

    /// Records that the run in `directory` waits for this one.
    pub fn add_waiting_run(&self, directory: &Path) -> Result<(), Error> {
        if self.waiting_runs().iter().any(|known| known == directory) {
            return Ok(());
        }
        let folder = self.directory.join(WAITING_RUNS_FOLDER);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        self.write_json(&format!("{WAITING_RUNS_FOLDER}/{}.json", unique_name()), 0o666, &directory)
    }

    pub fn waiting_runs(&self) -> Vec<PathBuf> {
        self.read_all_in(WAITING_RUNS_FOLDER)
    }

    /// Records that these nodes have failed a preflight check.
    pub fn add_failed_nodes(&self, nodes: &HostList) -> Result<(), Error> {
        let latest_batch = self.batch_numbers()?.last().copied().unwrap_or(0);
        let folder = self.directory.join(FAILED_NODES_FOLDER);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let name = format!("{FAILED_NODES_FOLDER}/{}.json", unique_name());
        self.write_json(&name, 0o666, &(latest_batch, nodes))
    }

    /// Returns the nodes that have failed a preflight check since this batch was opened.
    pub fn nodes_failed_since(&self, batch: u32) -> HostList {
        let failures: Vec<(u32, HostList)> = self.read_all_in(FAILED_NODES_FOLDER);
        let recent = failures.into_iter().filter(|&(latest_batch, _)| latest_batch >= batch);
        recent.flat_map(|(_, nodes)| nodes.0).collect()
    }

    pub fn mark_released(&self, batch: u32) -> Result<(), Error> {
        let path = self.batch_file(batch, "released");
        File::create(&path).map(drop).map_err(at(&path))
    }

    /// Reads the files of a folder to which any process may add one.
    fn read_all_in<T: DeserializeOwned>(&self, folder: &str) -> Vec<T> {
        let names = names_in(&self.directory.join(folder)).unwrap_or_default();
        let finished = names.iter().filter(|name| !name.starts_with('.'));
        finished.filter_map(|name| self.read_json(&format!("{folder}/{name}")).ok()).collect()
    }

    /// Reads all batches, the oldest first.
    pub fn batches(&self) -> Result<Vec<Batch>, Error> {
        self.batch_numbers()?
            .into_iter()
            .filter_map(|number| self.batch(number).transpose())
            .collect()
    }

    /// Reads a batch. The result is `None` if its owner died before it had written the first line.
    pub fn batch(&self, number: u32) -> Result<Option<Batch>, Error> {
        let path = self.batch_file(number, "jsonl");
        let file = File::open(&path).map_err(at(&path))?;
        let modified = file.metadata().and_then(|file| file.modified()).map_err(at(&path))?;
        let mut batch = None;
        let add = |event| match (&mut batch, event) {
            (None, BatchEvent::Opened(header)) => {
                batch = Some(Batch {
                    number,
                    is_released: !header.held_for.is_empty()
                        && self.batch_file(number, "released").exists(),
                    header: *header,
                    is_set_up: false,
                    job: None,
                    closed: None,
                    is_cancelled: self.is_cancelled(number),
                    cancelled_tasks: self.cancelled_tasks(number),
                    heartbeat: Timestamp::try_from(modified).unwrap_or_default(),
                });
            }
            (Some(batch), event) => batch.add(event),
            (None, _) => {}
        };
        lines::read(file, add).map_err(at(&path))?;
        Ok(batch)
    }

    /// Returns the numbers of the batches in ascending order.
    pub fn batch_numbers(&self) -> Result<Vec<u32>, Error> {
        let names = names_in(&self.directory.join(BATCHES_FOLDER))?;
        let number = |name: &String| name.strip_suffix(".jsonl")?.parse().ok();
        let mut numbers: Vec<_> = names.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Returns the folder of an attempt. Attempts count from 1.
    pub fn attempt(&self, task: u32, number: u32) -> AttemptFolder {
        AttemptFolder::at(self.directory.join(format!("{TASKS_FOLDER}/{task}.{number}")))
    }

    /// Returns the folders of the task's attempts, the oldest first.
    pub fn attempt_folders(&self, task: u32) -> impl Iterator<Item = AttemptFolder> {
        let folders = (1..).map(move |number| self.attempt(task, number));
        folders.take_while(|folder| folder.path().exists())
    }

    /// Creates the folder of the task's next attempt, and returns its number.
    pub fn claim_attempt(&self, task: u32) -> Result<u32, Error> {
        for number in 1.. {
            let folder = self.attempt(task, number);
            match fs::create_dir(folder.path()) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => return created.map(|()| number).map_err(at(folder.path())),
            }
        }
        unreachable!("there is no last number")
    }

    /// Returns the path that always names the output of the task's latest attempt.
    pub fn latest_output(&self, task: u32) -> PathBuf {
        self.directory.join(format!("{LATEST_OUTPUT_FOLDER}/{task}"))
    }

    /// Points that path to this attempt. The link is relative, so the run can be moved.
    pub fn link_latest_output(&self, task: u32, attempt: u32) -> Result<(), Error> {
        let link = self.latest_output(task);
        let draft = link.with_file_name(format!(".{task}.{attempt}"));
        let target =
            AttemptFolder::at(format!("../{TASKS_FOLDER}/{task}.{attempt}").into()).output();
        let folder = self.directory.join(LATEST_OUTPUT_FOLDER);
        fs::create_dir_all(folder)
            .and_then(|()| std::os::unix::fs::symlink(target, &draft))
            .and_then(|()| fs::rename(&draft, &link))
            .map_err(at(&link))
    }

    /// Moves the task's checkpoint out of the way, as that of this earlier attempt.
    pub fn set_checkpoint_aside(&self, task: u32, attempt: u32) -> Result<(), Error> {
        let path = self.checkpoint(task);
        match fs::rename(&path, path.with_extension(attempt.to_string())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            moved => moved.map_err(at(&path)),
        }
    }

    /// Reads the first `count` attempts at a task.
    pub fn attempts(&self, task: u32, count: u32) -> Result<Vec<Attempt>, Error> {
        (1..=count).map(|number| self.attempt(task, number).read()).collect()
    }

    /// Returns the number of each task's latest attempt, or 0 for a task that has none.
    pub fn attempt_counts(&self, tasks: u32) -> Result<Vec<u32>, Error> {
        let mut counts = vec![0; tasks as usize];
        for name in names_in(&self.directory.join(TASKS_FOLDER))? {
            if let Some((task, number)) = name.split_once('.')
                && let (Ok(task), Ok(number)) = (task.parse::<usize>(), number.parse())
                && let Some(count) = counts.get_mut(task)
            {
                *count = u32::max(*count, number);
            }
        }
        Ok(counts)
    }
}

fn revision_name(number: u32) -> String {
    if number == 0 {
        JOB_FILE.to_owned()
    } else {
        format!("{BATCHES_FOLDER}/revision-{number}.json")
    }
}

fn env_name(revision: u32) -> String {
    if revision == 0 {
        ENV_FILE.to_owned()
    } else {
        format!("{BATCHES_FOLDER}/{ADDED_ENV_PREFIX}revision-{revision}.json")
    }
}

fn unique_name() -> String {
    format!("{}-{}", Timestamp::now().as_nanosecond(), std::process::id())
}
