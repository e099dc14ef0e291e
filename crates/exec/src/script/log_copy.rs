//! Copies a script's output into its attempt's log. The next job may overwrite the script's own
//! files, and the script may move them, so the record cannot merely point to them.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, SystemTime};

use rankwise_record::{AttemptFolder, require_free_space};

use super::growing_file::{Extent, GrowingFile, is_same_file};
use crate::error::{Result, at_path};
use crate::job_run::JobRun;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The copy counts against the user's quota, so of a longer output it has only the start and the end.
const MAX_START_BYTES: u64 = 64 << 20;
const END_BYTES: u64 = 1 << 20;
/// The job's end waits no longer than this for a file server.
const FINISH_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct LogCopy {
    streams: Vec<GrowingFile>,
    log: File,
    /// The log takes this many more bytes before it skips to the end.
    room: u64,
    /// The bytes that were beyond the log's room at the last look.
    skipped: u64,
}

pub(super) struct RunningLogCopy {
    stop: mpsc::Sender<()>,
    /// This closes when the last bytes have been copied.
    finished: mpsc::Receiver<()>,
}

impl LogCopy {
    /// Creates the log for this process's standard output and error, which the script will share.
    pub(super) fn open(run: &JobRun, folder: &AttemptFolder) -> Result<Self> {
        let mut streams = Vec::from_iter(GrowingFile::behind(io::stdout()));
        if !is_same_file(io::stdout(), io::stderr()) {
            streams.extend(GrowingFile::behind(io::stderr()));
        }
        let is_shared = streams.iter().all(|it| run.record.is_readable_by_all_readers(&it.path));
        let mode = if is_shared && run.job.env.is_empty() { run.record.mode()? } else { 0o600 };
        let path = folder.log();
        let log = File::options().create_new(true).append(true).mode(mode).open(&path);
        // A metric may be on any line.
        let room = if run.job.metrics.is_empty() { MAX_START_BYTES } else { u64::MAX };
        Ok(Self { streams, log: log.map_err(at_path(&path))?, room, skipped: 0 })
    }

    pub(super) fn start(mut self) -> io::Result<RunningLogCopy> {
        let (stop, stopped) = mpsc::channel();
        let (running, finished) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // What cannot be copied now is tried again.
                let _ = self.copy_new(Extent::WholeLines);
            }
            if let Err(error) = self.copy_rest() {
                log::debug!("the log is incomplete: {error}");
            }
            drop(running);
        })?;
        Ok(RunningLogCopy { stop, finished })
    }

    fn copy_new(&mut self, extent: Extent) -> io::Result<()> {
        let mut skipped = 0;
        for stream in &mut self.streams {
            if stream.backlog()? == 0 {
                continue;
            }
            require_free_space(&self.log)?;
            self.room -= stream.copy_new(&mut self.log, extent, self.room)?;
            let backlog = stream.backlog()?;
            if backlog > self.room {
                skipped += backlog;
            }
        }
        if std::mem::replace(&mut self.skipped, skipped) != skipped {
            // `status` takes the age of the last output from the log.
            self.log.set_modified(SystemTime::now())?;
        }
        Ok(())
    }

    fn copy_rest(&mut self) -> io::Result<()> {
        self.copy_new(Extent::All)?;
        for stream in &mut self.streams {
            if stream.backlog()? > END_BYTES {
                let path = stream.path.display();
                writeln!(
                    self.log,
                    "\n[rankwise: a part is left out here. All of it is in {path}]"
                )?;
            }
            stream.skip_to_last(END_BYTES)?;
            stream.copy_new(&mut self.log, Extent::All, END_BYTES)?;
        }
        self.log.sync_data()
    }
}

impl RunningLogCopy {
    pub(super) fn finish(self) {
        drop(self.stop);
        let _ = self.finished.recv_timeout(FINISH_TIMEOUT);
    }
}
