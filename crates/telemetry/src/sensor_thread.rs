//! The one loop that samples a GPU. It has a thread of its own, so that a driver that hangs holds up
//! neither its caller nor another GPU.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

enum Job<Reader> {
    Once(Box<dyn FnOnce(&mut Reader) + Send>),
    Repeat(Duration, fn(&mut Reader)),
}

/// A thread that owns a `Reader`, which holds a GPU's sensors, and runs jobs on it in order. The
/// thread ends when this is dropped, unless it is stuck in the driver.
pub struct SensorThread<Reader> {
    jobs: Sender<Job<Reader>>,
}

impl<Reader: 'static> SensorThread<Reader> {
    /// Starts the thread, which first calls `open`. If that returns `None`, no job ever runs.
    pub fn spawn(open: impl FnOnce() -> Option<Reader> + Send + 'static) -> Self {
        let (jobs, queue) = mpsc::channel();
        thread::spawn(move || {
            let Some(mut reader) = open() else { return };
            let mut next = queue.recv().ok();
            while let Some(job) = next {
                next = match job {
                    Job::Once(run) => {
                        run(&mut reader);
                        queue.recv().ok()
                    }
                    Job::Repeat(interval, run) => loop {
                        match queue.recv_timeout(interval) {
                            Err(RecvTimeoutError::Timeout) => run(&mut reader),
                            received => break received.ok(),
                        }
                    },
                };
            }
        });
        Self { jobs }
    }

    /// Runs `job` without waiting for it.
    pub fn run(&self, job: impl FnOnce(&mut Reader) + Send + 'static) {
        let _ = self.jobs.send(Job::Once(Box::new(job)));
    }

    /// Runs `job` after each `interval`, until the next job comes.
    pub fn repeat(&self, interval: Duration, job: fn(&mut Reader)) {
        let _ = self.jobs.send(Job::Repeat(interval, job));
    }

    /// Runs `job` and waits for its result. The error tells a hang from a GPU that was never opened.
    pub fn call<T: Send + 'static>(
        &self,
        timeout: Duration,
        job: impl FnOnce(&mut Reader) -> T + Send + 'static,
    ) -> Result<T, RecvTimeoutError> {
        let (sender, result) = mpsc::channel();
        self.run(move |reader| _ = sender.send(job(reader)));
        result.recv_timeout(timeout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOREVER: Duration = Duration::from_secs(600);

    #[test]
    fn a_repeated_job_runs_until_the_next_job_comes() {
        let (ticks, ticked) = mpsc::channel();
        let thread = SensorThread::spawn(|| Some(ticks));
        thread.repeat(Duration::from_millis(1), |ticks| ticks.send(()).unwrap());
        assert_eq!(ticked.iter().take(3).count(), 3);
        assert_eq!(thread.call(FOREVER, |_| 7), Ok(7));
    }

    #[test]
    fn a_hang_is_told_from_a_gpu_that_does_not_open() {
        let (_held, never) = mpsc::channel::<()>();
        let hanging = SensorThread::spawn(move || never.recv().ok());
        assert_eq!(hanging.call(Duration::ZERO, |()| ()), Err(RecvTimeoutError::Timeout));
        let unopened = SensorThread::<()>::spawn(|| None);
        assert_eq!(unopened.call(FOREVER, |()| ()), Err(RecvTimeoutError::Disconnected));
    }
}
