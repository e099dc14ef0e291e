//! The folder of one attempt at a task.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rankwise_model::job::{
    Attempt, AttemptEvent, ControlRequest, Curve, Failure, LogSpan, MetricProgress, Scratch,
    ScratchEvent,
};
use rankwise_model::stacks::Hang;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, at};
use crate::exchange::replace;
use crate::lines::{self, Log, jsonl_names_in, names_in};
use crate::writer::require_free_space;
use crate::{Entries, LiveFiles, LogParts, StackFiles};

pub(crate) const LOG_FILE: &str = "log";
pub(crate) const EVENTS_FILE: &str = "events.jsonl";
const FAILURE_FILE: &str = "failure.json";
const METRICS_FILE: &str = "metrics.jsonl";
const LOG_SPANS_FILE: &str = "log-ranks.jsonl";
const CONTROL_REQUESTS_FILE: &str = "orders.jsonl";
const MASTER_FILE: &str = "master";
const CHECKPOINT_SIGNAL_FILE: &str = "noticed";
const PRINTED_FOLDER: &str = "printed";
const SCRATCH_FOLDER: &str = "scratch";
const STEPS_FOLDER: &str = "steps";

#[derive(Debug, Clone)]
pub struct AttemptFolder(PathBuf);

impl AttemptFolder {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the directory of the job's run, in which this folder is `tasks/TASK.ATTEMPT`.
    pub fn run_directory(&self) -> Option<&Path> {
        self.0.parent()?.parent()
    }

    /// Returns the folder in which ranks mark the messages that one of them has printed for all.
    pub fn printed_messages(&self) -> PathBuf {
        self.0.join(PRINTED_FOLDER)
    }

    /// Returns the attempt's `{output}`, or a link to it if the job keeps its outputs elsewhere.
    pub fn output(&self) -> PathBuf {
        self.0.join("output")
    }

    /// Creates a new folder for the output in `parent`, and links to it. Runs in different places can
    /// have the same name, so a folder that exists is never taken.
    pub fn create_output_in(&self, parent: &Path) -> Result<(), Error> {
        fs::create_dir_all(parent).map_err(at(parent))?;
        let name = self.0.file_name().unwrap_or_default().display();
        for number in 1.. {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let folder = parent.join(format!("{name}{suffix}"));
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                created => created.map_err(at(&folder))?,
            }
            return std::os::unix::fs::symlink(folder, self.output()).map_err(at(&self.output()));
        }
        unreachable!("there is no last name")
    }

    /// Returns the folder of the rendered templates.
    pub fn input(&self) -> PathBuf {
        self.0.join("input")
    }

    /// Returns the folder of what the command has created or changed under a staged `{input}`.
    pub fn changed_input(&self) -> PathBuf {
        self.0.join("changed-input")
    }

    /// Returns the file that holds the command's stdout and stderr.
    pub fn log(&self) -> PathBuf {
        self.0.join(LOG_FILE)
    }

    /// Returns when the log was last written, unless it is empty. Opening it makes NFS look anew.
    pub fn last_output(&self) -> Option<Timestamp> {
        let log = File::open(self.log()).ok()?.metadata().ok().filter(|log| log.len() > 0)?;
        log.modified().ok()?.try_into().ok()
    }

    /// Records the first real error. It quotes the log, so only the log's readers may read it.
    pub fn write_failure(&self, failure: &Failure) -> Result<(), Error> {
        let path = self.0.join(FAILURE_FILE);
        let write = || {
            let mode = self.log().metadata()?.permissions().mode();
            let mut file = File::options().write(true).create_new(true).mode(mode).open(&path)?;
            file.write_all(&serde_json::to_vec(failure)?)
        };
        write().map_err(at(&path))
    }

    pub fn failure(&self) -> Option<Failure> {
        serde_json::from_slice(&fs::read(self.0.join(FAILURE_FILE)).ok()?).ok()
    }

    /// Replaces the metrics so far. The values have a line of their own, so that `status` need not
    /// read the curves.
    pub fn write_metric_progress(&self, progress: &MetricProgress) -> Result<(), Error> {
        let path = self.0.join(METRICS_FILE);
        let draft = self.0.join(format!(".{METRICS_FILE}"));
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            require_free_space(&file)?;
            let values = serde_json::to_string(&progress.values)?;
            let curves = serde_json::to_string(&progress.curves)?;
            file.write_all(format!("{values}\n{curves}\n").as_bytes())?;
            drop(file);
            fs::rename(&draft, &path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(at(&path))
    }

    /// Returns the latest values of an attempt that has not succeeded.
    pub fn latest_metrics(&self) -> Vec<(String, f64)> {
        MetricProgress { values: self.line_of_metrics(0).unwrap_or_default(), curves: Vec::new() }
            .values_or_nan()
    }

    pub fn curves(&self) -> Vec<(String, Curve)> {
        self.line_of_metrics(1).unwrap_or_default()
    }

    /// Keeps the metrics under other definitions than the attempt's own, which `key` stands for.
    pub fn write_retaken_metrics(&self, key: &str, metrics: &impl Serialize) -> Result<(), Error> {
        replace(&self.retaken_metrics_file(key), metrics)
    }

    pub fn retaken_metrics<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.retaken_metrics_file(key)).ok()?).ok()
    }

    fn retaken_metrics_file(&self, key: &str) -> PathBuf {
        self.0.join(format!("metrics-{key}.json"))
    }

    fn line_of_metrics<T: DeserializeOwned>(&self, position: usize) -> Option<T> {
        let mut lines = BufReader::new(File::open(self.0.join(METRICS_FILE)).ok()?).lines();
        serde_json::from_str(&lines.nth(position)?.ok()?).ok()
    }

    pub fn create_log_spans(&self) -> Result<Log<LogSpan>, Error> {
        Log::create(self.0.join(LOG_SPANS_FILE))
    }

    pub fn log_parts(&self) -> LogParts {
        LogParts::new(self.0.join(LOG_SPANS_FILE))
    }

    /// Returns whether the events and the log still exist. Their writers do not notice a deletion.
    pub fn is_in_place(&self) -> bool {
        [self.0.join(EVENTS_FILE), self.log()].iter().all(|file| file.exists())
    }

    /// Returns the folder that holds a checker's or a profiler's report for each rank.
    pub fn reports(&self) -> PathBuf {
        self.0.join("reports")
    }

    /// Creates the file of control requests. It must exist before any node looks for it, since NFS
    /// caches that a file is missing.
    pub fn create_control_requests(&self) -> Result<Log<ControlRequest>, Error> {
        Log::create(self.0.join(CONTROL_REQUESTS_FILE))
    }

    /// Returns the control requests so far, or none if they cannot be read just now.
    pub fn control_requests(&self) -> Vec<ControlRequest> {
        let mut requests = Vec::new();
        let _ = self.read_lines(CONTROL_REQUESTS_FILE, |request| requests.push(request));
        requests
    }

    /// Publishes the address at which the other ranks of a torch job reach rank 0.
    pub fn announce_master(&self, address: &str) -> Result<(), Error> {
        let draft = self.0.join(format!(".{MASTER_FILE}"));
        let path = self.0.join(MASTER_FILE);
        fs::write(&draft, address).and_then(|()| fs::rename(&draft, &path)).map_err(at(&path))
    }

    pub fn master(&self) -> Result<Option<String>, Error> {
        let path = self.0.join(MASTER_FILE);
        self.has(MASTER_FILE)?.then(|| fs::read_to_string(&path).map_err(at(&path))).transpose()
    }

    /// Records that a rank's workers have had the checkpoint signal, whoever sent it.
    pub fn mark_checkpoint_signal(&self) -> Result<(), Error> {
        let path = self.0.join(CHECKPOINT_SIGNAL_FILE);
        File::create(&path).map(drop).map_err(at(&path))
    }

    pub fn had_checkpoint_signal(&self) -> Result<bool, Error> {
        self.has(CHECKPOINT_SIGNAL_FILE)
    }

    /// Looks for a file in a listing, since NFS asks its server again for that.
    fn has(&self, file: &str) -> Result<bool, Error> {
        Ok(names_in(&self.0)?.iter().any(|name| name == file))
    }

    /// Removes the files through which the attempt's processes communicated.
    pub fn remove_control_files(&self) {
        for name in [CONTROL_REQUESTS_FILE, MASTER_FILE, CHECKPOINT_SIGNAL_FILE] {
            let _ = fs::remove_file(self.0.join(name));
        }
        let _ = fs::remove_dir_all(self.printed_messages());
        self.live().remove();
    }

    /// Creates the log of events. It holds the command line, so it gets the record's
    /// [`mode`](crate::JobRecord::mode).
    pub fn create_events(&self, mode: u32) -> Result<Log<AttemptEvent>, Error> {
        let log = Log::create(self.0.join(EVENTS_FILE))?;
        // Some file systems have no permissions to set. The folder of all tasks is just as closed.
        let _ = log.file.set_permissions(Permissions::from_mode(mode));
        Ok(log)
    }

    /// Opens the log of events again, to add what is learnt after the attempt's end.
    pub fn reopen_events(&self) -> Result<Log<AttemptEvent>, Error> {
        Log::reopen(self.0.join(EVENTS_FILE))
    }

    /// Reads the events. The attempt is empty if it was killed before it had written any.
    pub fn read(&self) -> Result<Attempt, Error> {
        let mut attempt = Attempt::default();
        self.read_lines(EVENTS_FILE, |event| attempt.add(event))?;
        Ok(attempt)
    }

    /// Calls `each` for the readable lines of a file. A missing file has none.
    fn read_lines<T: DeserializeOwned>(
        &self,
        name: &str,
        each: impl FnMut(T),
    ) -> Result<(), Error> {
        let path = self.0.join(name);
        match File::open(&path).and_then(|file| lines::read(file, each)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            read => read.map_err(at(&path)),
        }
    }

    /// Records a scratch directory before anything is in it, so that it can always be found.
    pub fn record_scratch(&self, scratch: Scratch) -> Result<Log<ScratchEvent>, Error> {
        let folder = self.0.join(SCRATCH_FOLDER);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let log = Log::create(folder.join(format!("{}.jsonl", scratch.host.replace('/', "_"))))?;
        log.append(&ScratchEvent::Created(scratch))?;
        log.sync().map(|()| log)
    }

    /// Returns the scratch directories whose removal no node has recorded.
    pub fn leftover_scratch(&self) -> Result<Vec<Scratch>, Error> {
        let mut leftovers = Vec::new();
        for name in jsonl_names_in(&self.0.join(SCRATCH_FOLDER))? {
            let mut existing = None;
            self.read_lines(&format!("{SCRATCH_FOLDER}/{name}"), |event| match event {
                ScratchEvent::Created(scratch) => existing = Some(scratch),
                ScratchEvent::Removed => existing = None,
            })?;
            leftovers.extend(existing);
        }
        Ok(leftovers)
    }

    /// Removes the records of scratch, once every node has removed its directory.
    pub fn remove_scratch_records(&self) {
        if self.leftover_scratch().is_ok_and(|left| left.is_empty()) {
            let _ = fs::remove_dir_all(self.0.join(SCRATCH_FOLDER));
        }
    }

    pub fn live(&self) -> LiveFiles {
        LiveFiles::of(&self.0)
    }

    pub fn stacks(&self) -> StackFiles {
        StackFiles::of(&self.0)
    }

    /// Creates the folder in which the job steps of a user's batch script keep their stacks.
    pub fn create_steps_folder(&self) -> Result<(), Error> {
        let path = self.0.join(STEPS_FOLDER);
        fs::create_dir(&path).map_err(at(&path))
    }

    /// Lists the job steps that have a folder, in ascending order. This fails if the record has been
    /// removed.
    pub fn steps(&self) -> Result<Vec<u32>, Error> {
        let path = self.0.join(STEPS_FOLDER);
        let entries = path.read_dir().map_err(at(&path))?.flatten();
        let mut steps: Vec<u32> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        steps.sort_unstable();
        Ok(steps)
    }

    /// Returns the stacks of one job step. Steps can run at the same time, and each can hang alone.
    pub fn stacks_of_step(&self, step: u32) -> StackFiles {
        StackFiles::of(&self.0.join(format!("{STEPS_FOLDER}/{step}")))
    }

    /// Returns the hangs of the command and of its job steps, with those last that have not ended.
    pub fn hangs_of_all_steps(&self) -> Vec<Hang> {
        let steps = self.steps().unwrap_or_default();
        let mut hangs = self.stacks().hangs();
        hangs.extend(steps.into_iter().flat_map(|step| self.stacks_of_step(step).hangs()));
        hangs.sort_by_key(|hang| (!hang.has_resumed, hang.since));
        hangs
    }

    /// Removes the folders of the job steps that have not hung, once no rank is left.
    pub fn remove_step_folders(&self) {
        for step in self.steps().unwrap_or_default() {
            let stacks = self.stacks_of_step(step);
            stacks.remove_answers();
            let _ = fs::remove_dir(stacks.directory());
        }
        let _ = fs::remove_dir(self.0.join(STEPS_FOLDER));
    }

    /// Returns the entries that the ranks have recorded.
    pub fn entries(&self) -> Entries<'_> {
        Entries(&self.0)
    }
}
