//! The record of a job: its frozen description, and which tasks were handed to whom.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rankwise_model::job::{Attempt, Batch, BatchEvent, BatchHeader};
use rankwise_model::run::Header;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::diffs::DIFFS_FOLDER;
use crate::lines::{self, Log, names_in};
use crate::reader::read_header;
use crate::writer::find_directory;
use crate::{AttemptFolder, Error, HEADER_FILE, Location, access, at};

const JOB_FILE: &str = "job.json";
const PRIVATE_FILE: &str = "env.json";
const BATCHES_FOLDER: &str = "batches";
const TASKS_FOLDER: &str = "tasks";
const SETUP_LOG: &str = "setup.log";
const CHECKPOINTS_FOLDER: &str = "checkpoints";
/// A directory that has one of these is not free for a run: they would be the user's.
pub(crate) const NAMES: [&str; 7] = [
    DIFFS_FOLDER,
    JOB_FILE,
    PRIVATE_FILE,
    BATCHES_FOLDER,
    TASKS_FOLDER,
    SETUP_LOG,
    CHECKPOINTS_FOLDER,
];

#[derive(Debug, Clone)]
pub struct JobRecord {
    directory: PathBuf,
}

impl JobRecord {
    /// Only the owner can read `private`, which may hold tokens. The rest is closed to whoever cannot
    /// read all the files that the job was `read_from`.
    pub fn create(
        location: &Location,
        header: &Header,
        job: &impl Serialize,
        private: &impl Serialize,
        read_from: &[PathBuf],
    ) -> Result<Self, Error> {
        let record = Self::at(&find_directory(location, header)?)?;
        let mask = access::mask(&record.directory, read_from).map_err(at(&record.directory))?;
        for folder in [BATCHES_FOLDER, TASKS_FOLDER].map(|name| record.directory.join(name)) {
            DirBuilder::new().recursive(true).mode(mask).create(&folder).map_err(at(&folder))?;
        }
        record.freeze(PRIVATE_FILE, 0o666 & access::OWNER, private)?;
        record.freeze(JOB_FILE, 0o666 & mask, job)?;
        Ok(record)
    }

    pub fn open(directory: &Path) -> Result<Self, Error> {
        read_header(&directory.join(HEADER_FILE))?;
        Self::at(directory)
    }

    pub fn is_in(directory: &Path) -> bool {
        [HEADER_FILE, JOB_FILE].iter().all(|name| directory.join(name).is_file())
    }

    /// Absolute, since tasks run elsewhere. Links stay, as compute nodes may mount their targets
    /// under other names.
    fn at(directory: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(directory).map_err(at(directory))?;
        Ok(Self { directory: absolute.components().collect() })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Whether `path` is a part of this record. The run's directory may also hold the user's files.
    pub fn owns(&self, path: &Path) -> bool {
        NAMES.iter().any(|name| path.starts_with(self.directory.join(name)))
    }

    /// The permissions for a file that holds a part of the job, such as its command or a template.
    pub fn mode(&self) -> Result<u32, Error> {
        let path = self.directory.join(JOB_FILE);
        Ok(path.metadata().map_err(at(&path))?.mode() & 0o666)
    }

    /// Whether everyone who can reach this record can also read the file or enter the folder.
    pub fn is_readable_by_all_readers(&self, path: &Path) -> bool {
        access::mask(&self.directory, &[path.to_owned()]).is_ok_and(|mask| mask == access::EVERYONE)
    }

    pub fn job<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.thaw(JOB_FILE)
    }

    pub fn env<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.thaw(PRIVATE_FILE)
    }

    fn freeze(&self, name: &str, mode: u32, content: &impl Serialize) -> Result<(), Error> {
        let (draft, path) = (self.directory.join(format!(".{name}")), self.directory.join(name));
        let text = serde_json::to_string(content).map_err(at(&path))? + "\n";
        let file = File::options().write(true).create_new(true).mode(mode).open(&draft);
        file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_data()))
            .and_then(|()| fs::rename(&draft, &path))
            .map_err(at(&path))
    }

    fn thaw<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        let path = self.directory.join(name);
        serde_json::from_slice(&fs::read(&path).map_err(at(&path))?).map_err(at(&path))
    }

    pub fn setup_log(&self) -> PathBuf {
        self.directory.join(SETUP_LOG)
    }

    pub fn checkpoint(&self, task: u32) -> PathBuf {
        self.directory.join(format!("{CHECKPOINTS_FOLDER}/{task}"))
    }

    pub fn script(&self, batch: u32) -> PathBuf {
        self.batch_file(batch, "sh")
    }

    /// Where the scheduler puts what a job prints, relative to the run.
    pub fn scheduler_log(job: &str) -> PathBuf {
        Path::new(BATCHES_FOLDER).join(format!("job-{job}.log"))
    }

    /// Under Slurm's name for it, and under the one that PBS insists on.
    pub fn scheduler_logs(&self, job: &str) -> [PathBuf; 2] {
        [Self::scheduler_log(job), format!("{BATCHES_FOLDER}/{job}.OU").into()]
            .map(|log| self.directory.join(log))
    }

    fn batch_file(&self, batch: u32, extension: &str) -> PathBuf {
        self.directory.join(format!("{BATCHES_FOLDER}/{batch}.{extension}"))
    }

    /// Fails if another process has taken the number.
    pub fn open_batch(&self, number: u32, opening: BatchHeader) -> Result<(), Error> {
        let log = Log::create(self.batch_file(number, "jsonl"))?;
        log.append(&BatchEvent::Opened(opening))?;
        log.sync()
    }

    /// For the batch's owner only, like [`Self::heartbeat`].
    pub fn append_batch_event(&self, batch: u32, event: &BatchEvent) -> Result<(), Error> {
        let log = Log::reopen(self.batch_file(batch, "jsonl"))?;
        log.append(event)?;
        log.sync()
    }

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

    /// `None` if its owner died before it had written the first line.
    pub fn batch(&self, number: u32) -> Result<Option<Batch>, Error> {
        let path = self.batch_file(number, "jsonl");
        let file = File::open(&path).map_err(at(&path))?;
        let modified = file.metadata().and_then(|file| file.modified()).map_err(at(&path))?;
        let mut batch = None;
        let add = |event| match (&mut batch, event) {
            (None, BatchEvent::Opened(opening)) => {
                batch = Some(Batch {
                    number,
                    opening,
                    is_set_up: false,
                    job: None,
                    closed: None,
                    is_cancelled: self.is_cancelled(number),
                    heartbeat: Timestamp::try_from(modified).unwrap_or_default(),
                });
            }
            (Some(batch), event) => batch.add(event),
            (None, _) => {}
        };
        lines::read(file, add).map_err(at(&path))?;
        Ok(batch)
    }

    /// In rising order.
    pub fn batch_numbers(&self) -> Result<Vec<u32>, Error> {
        let names = names_in(&self.directory.join(BATCHES_FOLDER))?;
        let number = |name: &String| name.strip_suffix(".jsonl")?.parse().ok();
        let mut numbers: Vec<_> = names.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Attempts count from 1.
    pub fn attempt(&self, task: u32, number: u32) -> AttemptFolder {
        AttemptFolder::at(self.directory.join(format!("{TASKS_FOLDER}/{task}.{number}")))
    }

    /// Makes the folder of the task's next attempt, and gives its number.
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

    /// Reads the first `count` attempts at a task.
    pub fn attempts(&self, task: u32, count: u32) -> Result<Vec<Attempt>, Error> {
        (1..=count).map(|number| self.attempt(task, number).read()).collect()
    }

    /// For each of so many tasks, the number of its latest attempt, or 0.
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
