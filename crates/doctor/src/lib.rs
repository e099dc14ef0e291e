//! Looks for all that rankwise can use. Each probe has a process of its own, and all run at once.

mod gpus;
mod mpi;
mod programs;
mod scheduler;
mod scratch;
mod site;

use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rankwise_model::check::{Dependency, DependencyStatus};
use rankwise_process::legacy::helper;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
pub use site::Site;
use strum::IntoEnumIterator;

/// The subcommand under which the binary must call [`Probe::answer`].
pub const PROBE_COMMAND: &str = "doctor-probe";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Diagnosis {
    pub pieces: Vec<Dependency>,
    pub site: Site,
}

impl FromIterator<Dependency> for Diagnosis {
    fn from_iter<I: IntoIterator<Item = Dependency>>(pieces: I) -> Self {
        Self { pieces: pieces.into_iter().collect(), site: Site::default() }
    }
}

/// In the order of the screen. Each is named as its first piece.
#[derive(Debug, Clone, Copy, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Probe {
    Scheduler,
    #[strum(to_string = "GPUs")]
    Gpus,
    #[strum(to_string = "CUDA driver")]
    Cuda,
    #[strum(to_string = "CUDA libraries")]
    Libraries,
    #[strum(to_string = "OpenCL")]
    OpenCl,
    #[strum(to_string = "MPI")]
    Mpi,
    Modules,
    Containers,
    Profilers,
    Scratch,
}

impl Probe {
    /// Runs in the child. `scratch` is the site file's.
    pub fn answer(self, scratch: Option<&str>) -> io::Result<()> {
        let diagnosis = match self {
            Self::Scheduler => scheduler::probe(),
            Self::Gpus => Diagnosis::from_iter([gpus::hardware()]),
            Self::Cuda => Diagnosis::from_iter(gpus::cuda()),
            Self::Libraries => Diagnosis::from_iter([gpus::libraries()]),
            Self::OpenCl => Diagnosis::from_iter([gpus::opencl()]),
            Self::Mpi => Diagnosis::from_iter([mpi::probe()]),
            Self::Modules => programs::modules(),
            Self::Containers => Diagnosis::from_iter([programs::containers()]),
            Self::Profilers => Diagnosis::from_iter([programs::profilers()]),
            Self::Scratch => scratch::probe(scratch),
        };
        helper::send(&helper::socket_to_parent()?, &diagnosis)
    }

    fn start(self, scratch: Option<&str>) -> io::Result<Running> {
        let (mut command, socket) = helper::prepare(PROBE_COMMAND)?;
        // One that is stuck in a driver must not hold the user's pipes open.
        command
            .args(["--", &self.to_string()])
            .args(scratch)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Running { child: command.process_group(0).spawn()?, socket })
    }
}

struct Running {
    child: Child,
    socket: UnixStream,
}

impl Running {
    /// The error says what became of it.
    fn hear(mut self, start: Instant, patience: Duration) -> io::Result<Diagnosis> {
        const MOMENT: Duration = Duration::from_millis(1);
        self.socket.set_read_timeout(Some(patience.saturating_sub(start.elapsed()).max(MOMENT)))?;
        let mut line = String::new();
        let is_late = BufReader::new(&self.socket).read_line(&mut line).is_err();
        if let Ok(diagnosis) = serde_json::from_str(&line) {
            return Ok(diagnosis);
        }
        let status = if is_late { None } else { helper::wait(&mut self.child, 100 * MOMENT)? };
        Err(io::Error::other(status.map_or_else(
            || format!("no answer within {patience:?}"),
            |status| format!("the process that looked for it died ({status})"),
        )))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // With the programs that it waits for.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }
}

pub fn examine(patience: Duration, scratch: Option<&str>) -> Diagnosis {
    let (start, mut all) = (Instant::now(), Diagnosis::default());
    let running: Vec<_> = Probe::iter().map(|probe| (probe, probe.start(scratch))).collect();
    for (probe, running) in running {
        match running.and_then(|running| running.hear(start, patience)) {
            Ok(Diagnosis { pieces, site }) => {
                all.pieces.extend(pieces);
                all.site.absorb(site);
            }
            Err(error) => all.pieces.push(
                Dependency::new(&probe.to_string(), DependencyStatus::Unknown, error)
                    .costing("perhaps all that needs it", "rankwise doctor --timeout 60"),
            ),
        }
    }
    all
}
