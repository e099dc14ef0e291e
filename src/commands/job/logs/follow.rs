//! Prints the logs of running tasks as they grow, and follows each task into its next attempt.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rankwise_exec::{JobRun, wait_for_tasks};
use rankwise_model::job::{TaskList, TaskStatus};
use rankwise_record::JobRecord;

use super::Selection;
use super::reader::LogReader;

const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// A large sweep is polled less often, so that the polls take at most a fifth of the time.
const PAUSE_PER_POLL_TIME: u32 = 4;

/// A task's attempt, and the reader of its log until the attempt has ended.
struct Followed {
    attempt: u32,
    reader: Option<LogReader>,
    /// The log's length at the last poll. The index of its ranks is complete only up to there.
    seen_length: u64,
}

/// A writer that puts a heading before the first bytes of a log that differs from the one before.
struct Headed<W> {
    out: W,
    last_log: Option<(u32, u32)>,
    current_log: (u32, u32),
    names_first_log: bool,
    is_inside_line: bool,
}

/// Returns whether anything was printed.
pub(super) fn follow(
    run: &JobRun,
    tasks: &[TaskStatus],
    selection: Selection,
) -> anyhow::Result<bool> {
    let indices = tasks.iter().map(|task| task.index).collect();
    let waiting = wait_in_background(run, indices)?;
    let mut out = Headed {
        out: io::BufWriter::new(io::stdout().lock()),
        last_log: None,
        current_log: (0, 0),
        names_first_log: tasks.len() > 1,
        is_inside_line: false,
    };
    let mut followed = BTreeMap::new();
    for task in tasks {
        let attempt = selection.attempt.unwrap_or(task.attempts.max(1));
        let log = Followed::new(run, task.index, attempt, selection);
        let seen_length = log.reader.as_ref().map_or(Ok(0), LogReader::length)?;
        followed.insert(task.index, Followed { seen_length, ..log });
    }
    loop {
        let poll_start = Instant::now();
        let have_ended = waiting.is_finished();
        let attempt_counts = run.record.attempt_counts(run.job.task_count())?;
        for (&task, log) in &mut followed {
            let attempts = attempt_counts[task as usize];
            while selection.attempt.is_none() && log.attempt < attempts {
                log.poll(run, task, true, &mut out)?;
                *log = Followed::new(
                    run,
                    task,
                    log.attempt + 1,
                    Selection { tail: None, ..selection },
                );
            }
            if log.attempt <= attempts {
                log.poll(run, task, have_ended, &mut out)?;
            }
        }
        out.flush()?;
        if have_ended {
            waiting.join().expect("waiting does not panic")?;
            return Ok(out.last_log.is_some());
        }
        if selection.attempt.is_some() && followed.values().all(|log| log.reader.is_none()) {
            return Ok(out.last_log.is_some());
        }
        thread::sleep(POLL_INTERVAL.max(PAUSE_PER_POLL_TIME * poll_start.elapsed()));
    }
}

/// The scheduler can take long to answer, and must not hold up the output.
fn wait_in_background(
    run: &JobRun,
    tasks: TaskList,
) -> anyhow::Result<JoinHandle<rankwise_exec::Result<()>>> {
    let run = JobRun::open(JobRecord::open(run.record.directory())?)?;
    Ok(thread::spawn(move || wait_for_tasks(&run, &tasks, |_| ()).map(drop)))
}

impl Followed {
    fn new(run: &JobRun, task: u32, attempt: u32, selection: Selection) -> Self {
        let reader = Some(LogReader::of_attempt(run, task, attempt, selection));
        Self { attempt, reader, seen_length: 0 }
    }

    fn poll(
        &mut self,
        run: &JobRun,
        task: u32,
        is_over: bool,
        out: &mut Headed<impl Write>,
    ) -> anyhow::Result<()> {
        let Some(reader) = &mut self.reader else { return Ok(()) };
        out.current_log = (task, self.attempt);
        let is_quiet = reader.length()? == self.seen_length;
        let is_over =
            is_over || is_quiet && run.record.attempt(task, self.attempt).read()?.end.is_some();
        let length = reader.length()?;
        let earlier_length = std::mem::replace(&mut self.seen_length, length);
        reader.copy_until(if is_over { length } else { earlier_length }, out)?;
        if is_over {
            self.reader = None;
        }
        Ok(())
    }
}

impl<W: Write> Write for Headed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let last_log = self.last_log.replace(self.current_log);
        if last_log.map_or(self.names_first_log, |last| last != self.current_log) {
            let (task, attempt) = self.current_log;
            let gap =
                "\n".repeat(usize::from(last_log.is_some()) + usize::from(self.is_inside_line));
            writeln!(self.out, "{gap}==> task {task}, attempt {attempt} <==")?;
        }
        self.is_inside_line = bytes.last().map_or(self.is_inside_line, |&last| last != b'\n');
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
