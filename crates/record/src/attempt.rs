//! The folder of one attempt at a task.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rankwise_model::job::{Attempt, AttemptEvent, ControlRequest, LogSpan, Scratch, ScratchEvent};

use crate::entries::files_in;
use crate::lines::{self, Log, names_in};
use crate::{Entries, Error, at};

const EVENTS_FILE: &str = "events.jsonl";
const LOG_SPANS_FILE: &str = "log-ranks.jsonl";
const ORDERS_FILE: &str = "orders.jsonl";
const MASTER_FILE: &str = "master";
const NOTICED_FILE: &str = "noticed";
const SCRATCH_FOLDER: &str = "scratch";

#[derive(Debug, Clone)]
pub struct AttemptFolder(PathBuf);

impl AttemptFolder {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn output(&self) -> PathBuf {
        self.0.join("output")
    }

    /// Holds the rendered templates.
    pub fn input(&self) -> PathBuf {
        self.0.join("input")
    }

    /// What the command printed, on either stream.
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn create_log_spans(&self) -> Result<Log<LogSpan>, Error> {
        Log::create(self.0.join(LOG_SPANS_FILE))
    }

    /// Returns the bytes of the log that `rank` has printed. `None` where the task had one rank, or
    /// where its launcher did not tell the ranks' output apart.
    pub fn log_parts_of(&self, rank: u32) -> Result<Option<Vec<Range<u64>>>, Error> {
        let path = self.0.join(LOG_SPANS_FILE);
        let mut parts: Vec<Range<u64>> = Vec::new();
        let add = |span: LogSpan| {
            if let Some(open) = parts.last_mut().filter(|part| part.end == u64::MAX) {
                open.end = span.start.max(open.start);
            }
            if span.rank == Some(rank) {
                parts.push(span.start..u64::MAX);
            }
        };
        match File::open(&path).and_then(|file| lines::read(file, add)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some(parts)).map_err(at(&path)),
        }
    }

    /// Whether its files are still where the record has them. Their writers do not notice a deletion.
    pub fn is_in_place(&self) -> bool {
        [self.0.join(EVENTS_FILE), self.log()].iter().all(|file| file.exists())
    }

    /// Holds a checker's or a profiler's report for each rank.
    pub fn reports(&self) -> PathBuf {
        self.0.join("reports")
    }

    /// Before anyone looks for it, since NFS goes on believing that a file is missing.
    pub fn create_control_requests(&self) -> Result<Log<ControlRequest>, Error> {
        Log::create(self.0.join(ORDERS_FILE))
    }

    /// None, if they cannot be read just now.
    pub fn control_requests(&self) -> Vec<ControlRequest> {
        let mut orders = Vec::new();
        let _ = File::open(self.0.join(ORDERS_FILE))
            .and_then(|file| lines::read(file, |order| orders.push(order)));
        orders
    }

    pub fn announce_master(&self, address: &str) -> Result<(), Error> {
        let (draft, path) = (self.0.join(format!(".{MASTER_FILE}")), self.0.join(MASTER_FILE));
        fs::write(&draft, address).and_then(|()| fs::rename(&draft, &path)).map_err(at(&path))
    }

    pub fn master(&self) -> Result<Option<String>, Error> {
        let path = self.0.join(MASTER_FILE);
        self.has(MASTER_FILE)?.then(|| fs::read_to_string(&path).map_err(at(&path))).transpose()
    }

    /// For a rank whose workers have had their signal, whoever sent it.
    pub fn mark_checkpoint_signal(&self) -> Result<(), Error> {
        let path = self.0.join(NOTICED_FILE);
        File::create(&path).map(drop).map_err(at(&path))
    }

    pub fn had_checkpoint_signal(&self) -> Result<bool, Error> {
        self.has(NOTICED_FILE)
    }

    /// It is looked for in a listing, for which NFS asks its server again.
    fn has(&self, file: &str) -> Result<bool, Error> {
        Ok(names_in(&self.0)?.iter().any(|name| name == file))
    }

    /// Drops the files through which its processes talked.
    pub fn remove_control_files(&self) {
        for name in [ORDERS_FILE, MASTER_FILE, NOTICED_FILE] {
            let _ = fs::remove_file(self.0.join(name));
        }
    }

    /// The events hold the command line, so they get the record's [`mode`](crate::JobRecord::mode).
    pub fn create_events(&self, mode: u32) -> Result<Log<AttemptEvent>, Error> {
        let log = Log::create(self.0.join(EVENTS_FILE))?;
        // Some file systems have no permissions to set. The folder of all tasks is as closed as this.
        let _ = log.file.set_permissions(Permissions::from_mode(mode));
        Ok(log)
    }

    /// For what is learnt after its end.
    pub fn reopen_events(&self) -> Result<Log<AttemptEvent>, Error> {
        Log::reopen(self.0.join(EVENTS_FILE))
    }

    /// Empty if it was killed before it had written anything.
    pub fn read(&self) -> Result<Attempt, Error> {
        let (path, mut attempt) = (self.0.join(EVENTS_FILE), Attempt::default());
        match File::open(&path).and_then(|file| lines::read(file, |event| attempt.add(event))) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(at(&path)(error)),
            _ => Ok(attempt),
        }
    }

    /// Notes a scratch directory before anything is in it, so that it can be found whatever happens.
    pub fn record_scratch(&self, scratch: Scratch) -> Result<Log<ScratchEvent>, Error> {
        let folder = self.0.join(SCRATCH_FOLDER);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let log = Log::create(folder.join(format!("{}.jsonl", scratch.host.replace('/', "_"))))?;
        log.append(&ScratchEvent::Created(scratch))?;
        log.sync().map(|()| log)
    }

    /// Those that no node has said it removed.
    pub fn leftover_scratch(&self) -> Result<Vec<Scratch>, Error> {
        let mut left = Vec::new();
        for path in files_in(&self.0.join(SCRATCH_FOLDER))? {
            let mut own = None;
            let note = |event| match event {
                ScratchEvent::Created(scratch) => own = Some(scratch),
                ScratchEvent::Removed => own = None,
            };
            match File::open(&path).and_then(|file| lines::read(file, note)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(&path)(error)),
                _ => left.extend(own),
            }
        }
        Ok(left)
    }

    /// Drops the nodes' notes, once all have removed their directories.
    pub fn remove_scratch_records(&self) {
        if self.leftover_scratch().is_ok_and(|left| left.is_empty()) {
            let _ = fs::remove_dir_all(self.0.join(SCRATCH_FOLDER));
        }
    }

    /// What the ranks recorded.
    pub fn entries(&self) -> Entries<'_> {
        Entries(&self.0)
    }
}
