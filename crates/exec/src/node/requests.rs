//! Merges a staging agent's requests and signals into one queue of events.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use rankwise_model::job::ControlRequest;
use rankwise_process::channel::Receiver;
use rankwise_process::signals::{SIGHUP, SIGINT, SIGTERM, SignalQueue};
use rankwise_record::AttemptFolder;
use rankwise_staging::Interrupt;

use super::protocol::Request;

#[derive(Debug)]
pub(super) enum Event {
    Hurry,
    Finish,
    /// The scheduler has sent a signal, which the ranks have got too.
    Signal,
    /// The process that started the agent is gone.
    Orphaned,
}

#[derive(Default)]
pub(super) struct Interrupts {
    /// Every event ends the copying of inputs, since the ranks will not start after it.
    pub stage_in: Interrupt,
    /// A signal is the very reason to save the output, so only [`Request::Abandon`] ends that.
    pub copy_back: Interrupt,
}

pub(super) enum RequestSource {
    Parent(Receiver<Request>),
    Record(AttemptFolder),
}

/// Starts the threads that wait for signals and for requests.
pub(super) fn listen(
    source: RequestSource,
    interrupts: Arc<Interrupts>,
) -> io::Result<mpsc::Receiver<Event>> {
    let (sender, events) = mpsc::channel();
    let shared = Arc::clone(&interrupts);
    let send = move |event| {
        log::debug!("received {event:?}");
        shared.stage_in.raise();
        let _ = sender.send(event);
    };
    let signals = SignalQueue::catch(&[SIGTERM, SIGINT, SIGHUP])?;
    let send_signal = send.clone();
    thread::spawn(move || {
        for _ in signals {
            send_signal(Event::Signal);
        }
    });
    thread::spawn(move || match source {
        RequestSource::Record(folder) => poll_record(&folder, send),
        RequestSource::Parent(requests) => {
            for request in requests {
                match request {
                    Request::Hurry => send(Event::Hurry),
                    Request::Finish => send(Event::Finish),
                    Request::Abandon => interrupts.copy_back.raise(),
                }
            }
            send(Event::Orphaned);
        }
    });
    Ok(events)
}

/// Reads the attempt's requests for as long as the process lives, less and less often.
fn poll_record(folder: &AttemptFolder, send: impl Fn(Event)) {
    let start = Instant::now();
    let mut handled = 0;
    loop {
        for request in folder.control_requests().into_iter().skip(handled) {
            handled += 1;
            match request {
                ControlRequest::Notice => {}
                ControlRequest::Stop => send(Event::Hurry),
                ControlRequest::Finish { .. } => send(Event::Finish),
            }
        }
        let pause = start.elapsed() / 20;
        thread::sleep(pause.clamp(Duration::from_millis(50), Duration::from_secs(2)));
    }
}
