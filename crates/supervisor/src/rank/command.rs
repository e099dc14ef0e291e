//! A rank's command, with its variables, its tool and its container.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use rankwise_jobs::container::{GpuSupport, INNER_PATH, Runtime};
use rankwise_jobs::shell::is_on_path;
use rankwise_jobs::{Expandable, torch};
use rankwise_linux::{Sysroot, process_env};
use rankwise_model::env::Env;
use rankwise_model::hardware::Vendor;
use rankwise_placement::{DetectedLauncher, RankIdentity};
use rankwise_record::AttemptFolder;

use super::master;
use super::spec::{RankSpec, TorchLaunch, UNEXPANDED_PREFIX};
use crate::error::{Error, Result};

/// Python holds back what it prints into a pipe, and loses that when it is stopped.
pub const DEFAULT_VARIABLES: [(&str, &str); 1] = [("PYTHONUNBUFFERED", "1")];

pub(super) struct RankCommand<'a> {
    spec: &'a RankSpec,
    /// The rank's whole environment, with the variables that were `added`.
    pub variables: Env,
    added: Env,
}

impl<'a> RankCommand<'a> {
    pub(super) fn new(spec: &'a RankSpec) -> Self {
        let mut command = Self { spec, variables: process_env(), added: Env::default() };
        command.add_unless_set(&DEFAULT_VARIABLES);
        command
    }

    fn add(&mut self, name: &str, value: &str) {
        self.variables.set(name, value);
        self.added.set(name, value);
    }

    /// Those that are set count as added too, so that they reach a container.
    pub(super) fn add_unless_set(&mut self, defaults: &[(&str, &str)]) {
        for (name, value) in defaults {
            let value = self.variables.get(name).unwrap_or(value).to_owned();
            self.add(name, &value);
        }
    }

    /// Adds torchrun's variables. Rank 0 gets the socket that keeps the master's port for it.
    pub(super) fn join_torch(
        &mut self,
        launch: &RankIdentity,
        TorchLaunch { shape, name }: &TorchLaunch,
        folder: &AttemptFolder,
    ) -> Result<Option<master::Port>> {
        let (rank, most) = (launch.rank, shape.ranks_per_node);
        let node = match self.variables.parse("SLURM_NODEID") {
            Some(node) if launch.launcher == DetectedLauncher::Slurm => node,
            _ => rank / most,
        };
        let worker = torch::Worker {
            rank,
            local_rank: launch.local_rank.unwrap_or(rank % most),
            local_size: launch
                .local_size
                .unwrap_or(most.min(shape.ranks.saturating_sub(node * most))),
            node,
        };
        for (name, value) in worker.env(*shape, name).pairs() {
            self.add(name, value);
        }
        let port = (rank == 0).then(|| master::announce(folder, shape.nodes > 1)).transpose()?;
        let (host, number) = master::look_up(folder)?;
        self.add_unless_set(&[(torch::MASTER[0], &host), (torch::MASTER[1], &number)]);
        self.add_unless_set(&torch::DEFAULTS);
        Ok(port)
    }

    /// Expands those variables of `[env]` that refer to others, adds them, and returns them.
    pub(super) fn expand_env(&mut self) -> Result<Env> {
        let mut expanded = Env::default();
        for name in &self.spec.unexpanded {
            let holder = format!("{UNEXPANDED_PREFIX}{name}");
            let text = self.variables.get(&holder).ok_or_else(|| Error::not_passed_on(&holder))?;
            let value = Expandable::new(text).expand(&self.variables);
            expanded.set(name, value.map_err(|unset| Error::unset(&format!("env.{name}"), unset))?);
        }
        for (name, value) in expanded.pairs() {
            self.variables.remove(&format!("{UNEXPANDED_PREFIX}{name}"));
            self.add(name, value);
        }
        Ok(expanded)
    }

    pub(super) fn expand_argument(&self, argument: OsString) -> Result<OsString> {
        match argument.to_str() {
            Some(text) if self.spec.expands_arguments => {
                let expanded = Expandable::new(text).expand(&self.variables);
                expanded.map(Into::into).map_err(|unset| Error::unset("the command", unset))
            }
            _ => Ok(argument),
        }
    }

    /// Returns the command that runs `arguments`, in the container if there is one.
    pub(super) fn build(&self, arguments: &[OsString]) -> Result<Command> {
        let (mut command, arguments) = match &self.spec.container {
            Some(container) => {
                let is_here = |runtime: &Runtime| is_on_path(&runtime.to_string());
                let found = || [Runtime::Apptainer, Runtime::Singularity].into_iter().find(is_here);
                let runtime = container.runtime.or_else(found).ok_or_else(|| {
                    Error::Failed(
                        "neither apptainer nor singularity is on the path; add one to modules"
                            .to_owned(),
                    )
                })?;
                let workdir = std::env::current_dir()?;
                let named = self.variables.get("PWD").map(Path::new);
                // Under the name by which it is bound, which may lead through a link.
                let workdir = named
                    .filter(|named| named.canonicalize().is_ok_and(|real| real == workdir))
                    .unwrap_or(&workdir);
                let added = self.added.names().map(str::to_owned);
                let wanted: Vec<_> = added.chain(self.spec.variables.clone()).collect();
                let mut inside = self.variables.clone();
                if let Some(path) = self.variables.get(INNER_PATH) {
                    inside.set("PATH", path);
                }
                (container.command(runtime, gpu_support(), workdir, &inside, &wanted), arguments)
            }
            None => arguments
                .split_first()
                .map(|(program, rest)| (Command::new(program), rest))
                .ok_or_else(|| Error::Failed("there is no command".to_owned()))?,
        };
        command.args(arguments).envs(self.added.pairs());
        for name in &self.spec.unexpanded {
            command.env_remove(format!("{UNEXPANDED_PREFIX}{name}"));
        }
        Ok(command)
    }
}

fn gpu_support() -> Option<GpuSupport> {
    let topology = rankwise_topology::read(&Sysroot::from_environment()).ok()?;
    let has = |vendor| topology.gpus.iter().any(|gpu| gpu.vendor == vendor);
    has(Vendor::Nvidia)
        .then_some(GpuSupport::Nvidia)
        .or(has(Vendor::Amd).then_some(GpuSupport::Rocm))
}
