//! Runs all probes at once, each in a helper process, since a driver may crash or hang.

use std::io;
use std::time::{Duration, Instant};

use rankwise_process::channel::Received;
use rankwise_process::{Helper, OnDrop, Parent, helper_command};
use strum::IntoEnumIterator;

use crate::dependency::{Dependency, Diagnosis, Status};
use crate::{gpus, mpi, programs, scheduler, scratch};

/// The subcommand under which the binary must call [`Probe::answer`].
pub const PROBE_COMMAND: &str = "doctor-probe";

/// The probes, in the order in which they are printed. Each has the name of its first dependency.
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
    /// Runs the probe in the helper, and sends the result. `scratch` is the site file's setting.
    pub fn answer(self, scratch: Option<&str>) -> io::Result<()> {
        let diagnosis = match self {
            Self::Scheduler => scheduler::probe(),
            Self::Gpus => Diagnosis::of([gpus::hardware()]),
            Self::Cuda => Diagnosis::of(gpus::cuda()),
            Self::Libraries => Diagnosis::of([gpus::libraries()]),
            Self::OpenCl => Diagnosis::of([gpus::opencl()]),
            Self::Mpi => Diagnosis::of([mpi::probe()]),
            Self::Modules => programs::modules(),
            Self::Containers => Diagnosis::of([programs::containers()]),
            Self::Profilers => Diagnosis::of([programs::profilers()]),
            Self::Scratch => scratch::probe(scratch),
        };
        Parent::<(), _>::connect()?.messages.send(&diagnosis)
    }

    fn start(self, scratch: Option<&str>) -> io::Result<Helper<(), Diagnosis>> {
        let mut command = helper_command(PROBE_COMMAND);
        command.args(["--", &self.to_string()]).args(scratch);
        // The programs that a probe waits for are killed with it.
        Helper::start(command, OnDrop::KillGroup)
    }
}

/// Runs every probe. One that has not answered within `timeout` gets the status `unknown`.
pub fn diagnose(timeout: Duration, scratch: Option<&str>) -> Diagnosis {
    let start = Instant::now();
    let helpers: Vec<_> = Probe::iter().map(|probe| (probe, probe.start(scratch))).collect();
    let mut all = Diagnosis::default();
    for (probe, helper) in helpers {
        match helper.and_then(|helper| receive(helper, start, timeout)) {
            Ok(Diagnosis { dependencies, site }) => {
                all.dependencies.extend(dependencies);
                all.site.merge(site);
            }
            Err(error) => all.dependencies.push(
                Dependency::new(&probe.to_string(), Status::Unknown, error)
                    .with_advice("whatever needs this may fail", "rankwise doctor --timeout 60"),
            ),
        }
    }
    all
}

fn receive(
    mut helper: Helper<(), Diagnosis>,
    start: Instant,
    timeout: Duration,
) -> io::Result<Diagnosis> {
    let status = match helper.messages.receive(timeout.saturating_sub(start.elapsed())) {
        Received::Message(diagnosis) => return Ok(diagnosis),
        Received::Closed => helper.process.wait_timeout(Duration::from_millis(100))?,
        Received::TimedOut => None,
    };
    Err(io::Error::other(match status {
        Some(status) => format!("the probe died ({status})"),
        None => format!("the probe did not answer within {timeout:?}"),
    }))
}
