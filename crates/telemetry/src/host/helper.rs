//! The process that reads the host's state, with a thread for each question.
//!
//! A thread that is stuck in a file system or in an adapter's firmware may outlive SIGKILL. It then
//! keeps its process from exiting and that process's pipes open, so it must not be a thread of `check`.

use std::io;
use std::os::fd::RawFd;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rankwise_linux::{Sysroot, entries};
use rankwise_process::channel::Sender;
use rankwise_process::{HELPER_NAME, Parent, set_process_name};
use serde::{Deserialize, Serialize};

use super::judge::file_systems::UNREACHABLE_AFTER;
use super::read::file_systems::{Answer, FileSystem, open_questions};
use super::read::kernel_log::{self, PastEvent};
use super::read::ports::{Port, PortReading};
use super::read::processes::{self, ProcessTable};

pub const HOST_HELPER_COMMAND: &str = "check-host";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Start { ports: Vec<Port>, file_systems: Vec<FileSystem> },
    Finish,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The helper has taken [`Request::Finish`].
    Finishing,
    PortBefore(Port, PortReading),
    PortAfter(Port, PortReading),
    KernelLog(Result<Vec<PastEvent>, String>),
    Processes(ProcessTable),
    FileSystem {
        device: String,
        answer: Answer,
    },
}

pub fn serve_host_helper() -> io::Result<()> {
    set_process_name(HELPER_NAME);
    close_inherited_files();
    let mut parent = Parent::<Request, Message>::connect()?;
    let Request::Start { ports, file_systems } = parent.request()? else { return Ok(()) };
    let reader = Reader { root: Sysroot::from_environment(), messages: parent.messages.clone() };

    let mut first_readings = Vec::new();
    for port in ports.clone() {
        let read = move |root: &Sysroot| Message::PortBefore(port.clone(), port.read(root));
        first_readings.push(reader.spawn("port", read)?);
    }
    let mut table = processes::list(&reader.root);
    let questions = reader.ask_file_systems(file_systems, &table)?;
    reader.spawn("processes", move |root| {
        processes::add_details(root, &mut table);
        Message::Processes(table)
    })?;

    parent.request()?;
    reader.messages.send(&Message::Finishing)?;
    reader.spawn("kernel log", |root| Message::KernelLog(kernel_log::read(root)))?;
    for (port, first_reading) in ports.into_iter().zip(first_readings) {
        reader.spawn("port", move |root| {
            let _ = first_reading.join();
            Message::PortAfter(port.clone(), port.read(root))
        })?;
    }

    // Once the parent has hung up, it either kills this process or leaves it to wait for the answers.
    let _ = parent.request();
    for question in questions {
        let _ = question.join();
    }
    Ok(())
}

/// This process may outlive the check, and must not hold a pipe or a lock of whatever has called that.
fn close_inherited_files() {
    let descriptors = entries("/proc/self/fd").into_iter().filter_map(|name| name.parse().ok());
    for descriptor in descriptors.filter(|&descriptor: &RawFd| descriptor > libc::STDERR_FILENO) {
        // SAFETY: Rust sets close-on-exec on all that it opens, so nothing here owns a file without it.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}

#[derive(Clone)]
struct Reader {
    root: Sysroot,
    messages: Sender<Message>,
}

impl Reader {
    fn spawn(
        &self,
        name: &str,
        read: impl FnOnce(&Sysroot) -> Message + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let Self { root, messages } = self.clone();
        thread::Builder::new().name(name.to_owned()).spawn(move || _ = messages.send(&read(&root)))
    }

    /// A file system that has left an earlier check without an answer is not asked again, so that
    /// blocked processes do not pile up.
    fn ask_file_systems(
        &self,
        file_systems: Vec<FileSystem>,
        table: &ProcessTable,
    ) -> io::Result<Vec<JoinHandle<()>>> {
        let earlier = open_questions(&self.root, table);
        let mut questions = Vec::new();
        for file_system in file_systems {
            let device = file_system.device.clone();
            let waited = earlier.get(&device).copied().unwrap_or(Duration::ZERO);
            if waited >= UNREACHABLE_AFTER {
                let answer = Answer::Silence(waited);
                self.messages.send(&Message::FileSystem { device, answer })?;
            } else {
                questions.push(self.spawn(&file_system.thread_name(), move |root| {
                    Message::FileSystem { device, answer: file_system.ask(root) }
                })?);
            }
        }
        Ok(questions)
    }
}
