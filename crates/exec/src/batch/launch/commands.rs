//! The commands that start one attempt's ranks, each bound and under its supervisor.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use itertools::Itertools;
use rankwise_jobs::launch::{Dialect, Launcher, Mpirun, direct_variables, handles_output};
use rankwise_jobs::scheduler::slurm;
use rankwise_jobs::{Expandable, Places, Task, shell, torch};
use rankwise_model::bench::Scaling;
use rankwise_model::env::Env;
use rankwise_model::job::{Invocation, SchedulerKind};
use rankwise_process::own_program;
use rankwise_record::{ATTEMPT_VARIABLE, JobRecord, recordable_env};
use rankwise_supervisor::spec::{BindSpec, RankSpec};

use super::job_env::JobVariables;
use super::launcher::RankLauncher;
use super::mpi::MpiProgram;
use crate::batch::backend::{AssignedResources, Backend};
use crate::batch::code_version::{CodeVersions, UserCommand};
use crate::batch::context::Context;
use crate::batch::output::Writer;
use crate::environment::{Environment, Unloadable};
use crate::error::{Error, Result, about};

/// Without them, enroot brings no driver into an image that does not ask for one.
const FOR_ENROOT: [(&str, &str); 2] =
    [("NVIDIA_VISIBLE_DEVICES", "all"), ("NVIDIA_DRIVER_CAPABILITIES", "compute,utility")];

/// What tasks with the same modules and program have in common, and is slow to find out.
#[derive(Default)]
pub(crate) struct LaunchCache {
    environments: Memory<Vec<String>, Arc<Environment>, Unloadable>,
    code_versions: CodeVersions,
    pub mpiruns: Memory<(Vec<String>, PathBuf), Option<Mpirun>, String>,
    pub plugins: Memory<(Vec<String>, PathBuf), Option<&'static str>, String>,
    pub mpi_libraries: Memory<(Vec<String>, PathBuf), Option<PathBuf>, String>,
    pub slurm_signals_all_processes: OnceLock<bool>,
}

type Memory<K, V, E> = Mutex<HashMap<K, std::result::Result<V, E>>>;

pub(crate) fn recall<K: Hash + Eq, V: Clone, E: Clone>(
    memory: &Memory<K, V, E>,
    key: K,
    find: impl FnOnce() -> std::result::Result<V, E>,
) -> std::result::Result<V, E> {
    memory.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(find).clone()
}

pub(crate) struct LaunchPlan<'a> {
    pub task: &'a Task<'a>,
    pub backend: &'a Backend,
    pub place: &'a AssignedResources,
    pub known: &'a LaunchCache,
    /// No other attempt anywhere has it.
    pub name: String,
    pub modules: Vec<String>,
    pub environment: Arc<Environment>,
    pub record: &'a JobRecord,
    pub is_in_slurm_job: bool,
}

/// What starts an attempt's ranks.
pub(crate) struct RankCommands {
    pub starter: RankLauncher,
    /// One for each rank, or one launcher for all.
    pub commands: Vec<(Writer, Command)>,
    pub invocation: Invocation,
    /// Whether the log will have the lines of several ranks, each from a known one.
    pub tells_ranks_apart: bool,
}

impl<'a> LaunchPlan<'a> {
    pub(crate) fn new(
        Context { run, backend, known, control, .. }: &'a Context,
        task: &'a Task<'a>,
        place: &'a AssignedResources,
        name: String,
    ) -> std::result::Result<Self, Unloadable> {
        let modules =
            task.job.modules.iter().map(|module| task.render(module, &run.places())).collect_vec();
        let environment = recall(&known.environments, modules.clone(), || {
            Environment::load(task.job, &modules, &|| control.stopped().is_some()).map(Arc::new)
        })?;
        let is_in_slurm_job =
            control.job.as_ref().is_some_and(|job| job.scheduler.kind() == SchedulerKind::Slurm);
        Ok(Self {
            task,
            backend,
            place,
            known,
            name,
            modules,
            environment,
            record: &run.record,
            is_in_slurm_job,
        })
    }

    /// Whether the command is not to get a variable of the environment.
    pub(crate) fn withholds(&self, name: &str, starter: RankLauncher) -> bool {
        // PBS sets the count of threads to the cores of all the node's ranks.
        let is_of_pbs = || {
            self.backend.scheduler() == Some(SchedulerKind::Pbs)
                && self.environment.get(name) == self.environment.get("NCPUS")
        };
        name == ATTEMPT_VARIABLE
            || name == "OMP_NUM_THREADS" && is_of_pbs()
            || starter == RankLauncher::Srun && slurm::is_step_option(name)
            || self.task.job.launcher == Launcher::Torch && torch::MASTER.contains(&name)
    }

    fn command(&self, words: &[String], starter: RankLauncher) -> Command {
        let mut command = self.environment.command(words);
        for name in self.environment.names().filter(|name| self.withholds(name, starter)) {
            command.env_remove(name);
        }
        command
    }

    /// Runs `words` once on each of the task's nodes.
    pub(crate) fn on_each_node(
        &self,
        words: impl FnOnce(RankLauncher) -> Vec<String>,
    ) -> Result<Command> {
        let (starter, start) = self.start_helpers()?;
        Ok(self.command(&[start, words(starter)].concat(), starter))
    }

    pub(crate) fn of_ranks(&self, places: &Places, attempt: &Path) -> Result<RankCommands> {
        let (task, job, shape) = (self.task, self.task.job, self.place.demand.shape);
        let workdir = task.path(&job.workdir, places);
        let on_scratch = |path: &Option<PathBuf>| {
            path.as_ref()
                .is_some_and(|path| workdir.starts_with(path) && !path.starts_with(attempt))
        };
        let is_remote = self.backend.scheduler().is_some()
            && (on_scratch(&places.input) || on_scratch(&places.output));
        if job.makes_workdir() && !is_remote {
            std::fs::create_dir_all(&workdir).map_err(about(&workdir))?;
        }
        let mut arguments = task.argv(places);
        // It writes into this record, so it must be this release, which may be on no path.
        if job.container.is_none() && arguments.first() == Some(&Expandable::literal("rankwise")) {
            arguments[0] = Expandable::literal(own_program());
        }
        let job_variables = JobVariables::new(&task.env(places), &self.environment.variables());
        let variables = &job_variables.expected;
        let expand =
            |text: &Expandable| text.expand(variables).unwrap_or_else(|_| text.to_string());
        let expected_arguments = arguments.iter().map(expand).collect_vec();
        // What is in an image cannot be looked at from here.
        let program = if job.container.is_none() { expected_arguments.first() } else { None };
        let file = program.and_then(|name| shell::find_program(name, &workdir, variables));
        let user_command = UserCommand {
            arguments: &expected_arguments,
            program: file.as_deref(),
            workdir: &workdir,
            environment: &self.environment,
            variables,
        };
        let has_peers = shape.ranks > 1 && job.launcher != Launcher::None;
        let may_use_mpi = has_peers && job.launcher != Launcher::Torch && job.container.is_none();
        let mpi_program = may_use_mpi.then(|| MpiProgram::find(&user_command)).flatten();
        let code = self.known.code_versions.identify(self.record, job, &user_command);
        let to_match = mpi_program.as_ref().map(MpiProgram::file).or(file.as_deref());
        let (starter, mut words) =
            self.start_ranks(to_match.unwrap_or(Path::new("")), &job_variables.for_launcher)?;
        let is_direct = starter == RankLauncher::Rankwise;
        if starter != RankLauncher::Rankwise {
            words.extend(job.launcher_options.iter().cloned());
        }
        let mut own_ranks_frame_output = false;
        if let Some(supervised) = self.supervise_own_ranks(&user_command, &arguments) {
            arguments = supervised.arguments;
            own_ranks_frame_output = supervised.frames_output;
        }
        let literal_arguments: Option<Vec<_>> =
            arguments.iter().map(Expandable::as_literal).collect();
        let frames_output = has_peers && !handles_output(&job.launcher_options, variables);
        let mut spec = RankSpec {
            binding: self.bind_spec(starter),
            mpi: mpi_program.and_then(|program| self.linked_mpi(program, &expected_arguments)),
            expands_arguments: literal_arguments.is_none(),
            launcher_chunk_size: if frames_output { starter.chunk_size() } else { None },
            ..self.rank_spec(places, &workdir, &job_variables)
        };
        if let Some(container) = spec.container.take_if(|_| job.is_under_pyxis()) {
            words.extend(container.srun_options(&workdir, &spec.variables).map_err(Error::Failed)?);
        } else if is_remote && starter != RankLauncher::Rankwise {
            words.extend(["env".to_owned(), format!("--chdir={}", workdir.display())]);
        }
        // The launcher may run on a host that does not have that directory.
        let start_in =
            if is_remote && starter != RankLauncher::Rankwise { &job.here } else { &workdir };
        start_in.read_dir().map_err(about(start_in))?;
        let unexpanded = || arguments.iter().map(Expandable::to_string).collect();
        words.extend(spec.command_line(literal_arguments.unwrap_or_else(unexpanded)));

        let processes = if is_direct && job.launcher != Launcher::None { shape.ranks } else { 1 };
        let command_of = |rank| {
            let mut command = self.command(&words, starter);
            command.current_dir(start_in).env("PWD", &workdir).env(ATTEMPT_VARIABLE, attempt);
            if is_direct {
                command.envs(direct_variables(&self.name, rank, processes).pairs());
                // For an srun in the command. Slurm 22.05 and 23.02 do not pass the job's count on.
                command.envs(
                    self.environment
                        .get("SLURM_CPUS_PER_TASK")
                        .map(|cpus| ("SRUN_CPUS_PER_TASK", cpus)),
                );
            }
            if job.is_under_pyxis() && shape.gpus_per_node > Some(0) {
                command.envs(
                    FOR_ENROOT.into_iter().filter(|(name, _)| self.environment.get(name).is_none()),
                );
            }
            command.envs(job.scaling.map(|scaling| (Scaling::VARIABLE, scaling.to_string())));
            self.place.variables.apply(&mut command);
            command.envs(job_variables.for_launcher.pairs());
            let is_launcher = has_peers && !is_direct || own_ranks_frame_output;
            (if is_launcher { Writer::Launcher } else { Writer::Rank(rank) }, command)
        };
        let commands = (0..processes).map(command_of).collect_vec();
        let variables: Env = commands[0]
            .1
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)))
            .collect();
        let environment = recordable_env(&variables);
        Ok(RankCommands {
            starter,
            commands,
            invocation: Invocation { command: words, environment, code: Some(code) },
            tells_ranks_apart: spec.launcher_chunk_size.is_some()
                || own_ranks_frame_output
                || processes > 1,
        })
    }

    fn bind_spec(&self, starter: RankLauncher) -> Option<BindSpec> {
        let job = self.task.job;
        let shape = self.place.demand.shape;
        // A command that starts its own ranks would hand one rank's thread count to them all.
        if job.launcher == Launcher::None {
            return None;
        }
        let is_aprun = starter == RankLauncher::Mpirun(Dialect::Aprun);
        Some(BindSpec {
            flags: job.bind.clone()?,
            cores_per_rank: shape.cores_per_rank,
            gpus_per_rank: shape.gpus_per_rank,
            shows_all_gpus: job.launcher == Launcher::Torch,
            local_size: is_aprun.then_some(shape.ranks_per_node),
        })
    }
}
