//! Starts the sampler, receives its messages, and ends it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use rankwise_model::run::Termination;
use rankwise_process::channel::{Receiver, Sender};
use rankwise_process::sentinel::Sentinel;
use rankwise_process::signals::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
use rankwise_process::{Child, Helper, Parent, SignalForwarder};
use rankwise_record::StackFiles;

use super::profiling::{ProfileSettings, Profiling, SamplerUpdates};
use super::stacks::GpuHistory;
use crate::protocol::{SAMPLER_COMMAND, SamplerMessage, SamplerRequest, SamplerSettings};
use crate::sampler;

/// The end of the command waits this long for the summary.
const SUMMARY_TIMEOUT: Duration = Duration::from_secs(2);
/// While this many messages wait for a slow reader, further rows are only recorded.
const MAX_QUEUED_MESSAGES: usize = 1000;

/// Where the sampler runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Isolation {
    /// The sampler is a helper process, which is also the supervisor's sentinel.
    Process,
    /// The sampler runs in threads of a detached supervisor, whose proxy is the rank's other process.
    /// Nothing waits for that supervisor to exit, and a thread that crashes is only parked, so here
    /// too a driver's fault costs only the samples.
    Threads,
}

pub(crate) struct Sampling {
    pub profiling: Option<Arc<Profiling>>,
    process: Option<Child>,
    requests: Sender<SamplerRequest>,
    /// `None` tells the handling thread that no more messages will come.
    queue: mpsc::Sender<Option<SamplerMessage>>,
    /// These two carry nothing. They close when all messages are received, and when all are handled.
    received: mpsc::Receiver<()>,
    handled: mpsc::Receiver<()>,
}

/// The supervisor's connection to a sampler that has not been told what to do yet.
struct Connection {
    process: Option<Child>,
    requests: Sender<SamplerRequest>,
    messages: Receiver<SamplerMessage>,
}

impl Sampling {
    pub(crate) fn of_command(
        forwarder: &mut SignalForwarder,
        isolation: Isolation,
        settings: SamplerSettings,
        profile: Option<ProfileSettings>,
        on_message: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<Self> {
        let connection = match isolation {
            Isolation::Threads => start_threads()?,
            Isolation::Process => {
                let (sentinel, connection) = start_process(&settings.added_env)?;
                forwarder.use_sentinel(sentinel);
                connection
            }
        };
        Self::of_process(connection, forwarder.command_pid(), settings, profile, on_message)
    }

    /// Samples a process that this one has not started.
    pub(crate) fn of_other_process(
        pid: u32,
        settings: SamplerSettings,
        profile: Option<ProfileSettings>,
        on_message: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<Self> {
        Self::of_process(start_process(&[])?.1, pid, settings, profile, on_message)
    }

    fn of_process(
        connection: Connection,
        pid: u32,
        settings: SamplerSettings,
        profile: Option<ProfileSettings>,
        mut on_message: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
    ) -> io::Result<Self> {
        let is_profiled = profile.is_some();
        let start = SamplerRequest::Start {
            settings: settings.into(),
            command_pid: Some(pid),
            is_profiled,
        };
        let gpus = Arc::<GpuHistory>::default();
        let (tell_files, stack_files) = mpsc::channel();
        let updates = SamplerUpdates { gpus: Arc::clone(&gpus), stack_files };
        let on_message = move |message| {
            match message {
                SamplerMessage::Gpus(states) => gpus.update(states),
                SamplerMessage::Recording(run) => _ = tell_files.send(StackFiles::of(run.as_ref())),
                message => return on_message(message),
            }
            ControlFlow::Continue(())
        };
        let mut sampling = Self::start(connection, &start, on_message, || ())?;
        if let Some(settings) = profile {
            let profiling = Profiling::start(pid, settings, sampling.requests.clone(), updates);
            sampling.profiling = profiling
                .inspect_err(|error| log::debug!("the profiler did not start: {error}"))
                .ok()
                .map(Arc::new);
        }
        Ok(sampling)
    }

    /// Samples without a command. `on_end` is called when the last message has been handled.
    pub(crate) fn of_gpus(
        settings: SamplerSettings,
        on_message: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
        on_end: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let start = SamplerRequest::Start {
            settings: settings.into(),
            command_pid: None,
            is_profiled: false,
        };
        Self::start(start_process(&[])?.1, &start, on_message, on_end)
    }

    /// One thread receives and another handles, so that slow output holds up no sample.
    fn start(
        Connection { process, requests, messages }: Connection,
        start: &SamplerRequest,
        mut on_message: impl FnMut(SamplerMessage) -> ControlFlow<()> + Send + 'static,
        on_end: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        requests.send(start)?;
        let (queue, queued) = mpsc::channel();
        let queue_length = Arc::new(AtomicUsize::new(0));

        let (receiving, received) = mpsc::channel();
        let enqueue = queue.clone();
        let length = Arc::clone(&queue_length);
        thread::Builder::new().spawn(move || {
            for message in messages {
                let is_last = matches!(message, SamplerMessage::Summary(_));
                let is_droppable =
                    matches!(message, SamplerMessage::Rows(..) | SamplerMessage::Reading(_));
                if !is_droppable || length.load(Ordering::Relaxed) < MAX_QUEUED_MESSAGES {
                    length.fetch_add(1, Ordering::Relaxed);
                    let _ = enqueue.send(Some(message));
                }
                if is_last {
                    break;
                }
            }
            let _ = enqueue.send(None);
            drop(receiving);
        })?;

        let (handling, handled) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            while let Ok(Some(message)) = queued.recv() {
                queue_length.fetch_sub(1, Ordering::Relaxed);
                if on_message(message).is_break() {
                    break;
                }
            }
            drop(handling);
            on_end();
        })?;
        Ok(Self { profiling: None, process, requests, queue, received, handled })
    }

    /// Waits for the summary. A sampler that is stuck in the driver or on a disk is left behind. A
    /// slow reader of the summary is waited for, as any program would, until `is_cancelled` holds.
    pub(crate) fn finish(self, termination: Termination, mut is_cancelled: impl FnMut() -> bool) {
        let profiles = self.profiling.map(|it| it.finish(termination)).unwrap_or_default();
        // The profiles can fill the socket, and a sampler that is stopped does not empty it.
        let requests = self.requests.clone();
        let _ = thread::Builder::new().spawn(move || {
            let _ = requests
                .send(&SamplerRequest::LargestProcess(rankwise_linux::peak_mib_of_largest_child()));
            requests.send(&SamplerRequest::Finish(termination, profiles))
        });
        if self.received.recv_timeout(SUMMARY_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
            log::debug!("the sampler sent no summary within {SUMMARY_TIMEOUT:?}");
        }
        drop(self.process);
        let _ = self.queue.send(None);
        while self.handled.recv_timeout(SUMMARY_TIMEOUT / 4) == Err(RecvTimeoutError::Timeout) {
            if is_cancelled() {
                break;
            }
        }
    }
}

fn start_process(added_env: &[(String, String)]) -> io::Result<(Sentinel, Connection)> {
    let (sentinel, Helper { process, requests, messages }) =
        Sentinel::start_helper(SAMPLER_COMMAND, added_env)?;
    Ok((sentinel, Connection { process: Some(process), requests, messages }))
}

fn start_threads() -> io::Result<Connection> {
    rankwise_linux::signals::park_crashing_threads(&[SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT]);
    let (request_reader, request_writer) = io::pipe()?;
    let (message_reader, message_writer) = io::pipe()?;
    let parent =
        Parent { requests: Receiver::new(request_reader), messages: Sender::new(message_writer) };
    thread::Builder::new().spawn(move || sampler::run(parent))?;
    let messages = Receiver::new(message_reader);
    Ok(Connection { process: None, requests: Sender::new(request_writer), messages })
}
