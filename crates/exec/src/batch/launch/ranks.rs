//! The commands that start an attempt's ranks, each under its supervisor.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use itertools::Itertools;
use rankwise_jobs::launcher::{
    LaunchPrefix, LauncherKind, LauncherSetting, direct_env, handles_output, srun_env,
};
use rankwise_jobs::{Expandable, TaskDirs, shell};
use rankwise_model::bench::Scaling;
use rankwise_model::env::Env;
use rankwise_model::job::Invocation;
use rankwise_process::own_program;
use rankwise_record::{ATTEMPT_VARIABLE, recordable_env};
use rankwise_supervisor::spec::RankSpec;

use super::job_env::JobEnv;
use super::mpi_program::MpiProgram;
use super::plan::LaunchPlan;
use super::{own_launcher, rank_spec};
use crate::batch::code_version::UserCommand;
use crate::batch::output::Writer;
use crate::error::{Error, Result, at_path};
use crate::snapshot;

/// Without these variables, enroot mounts no GPU driver into an image that does not ask for one. They
/// replace the image's own, so they name all capabilities that work on a node without a display.
const ENROOT_GPU_DEFAULTS: [(&str, &str); 2] = [
    ("NVIDIA_VISIBLE_DEVICES", "all"),
    ("NVIDIA_DRIVER_CAPABILITIES", "compute,utility,video,graphics"),
];

pub(crate) struct RankCommands {
    pub launcher: LauncherKind,
    /// A command for each rank, or one launcher for all ranks.
    pub commands: Vec<(Writer, Command)>,
    pub invocation: Invocation,
    /// The log will have the lines of several ranks, and the rank of each line will be known.
    pub tells_ranks_apart: bool,
    pub facts: LaunchFacts,
}

/// What must be known of a launch to make sense of its ranks' errors.
pub(crate) struct LaunchFacts {
    /// The host of each rank that rankwise has placed. A command with its own launcher has none.
    pub hosts: BTreeMap<u32, String>,
    /// Each rank has a supervisor, and so is not started by the user's script or by torchrun.
    pub supervises_ranks: bool,
    pub workdir: PathBuf,
    pub env: Env,
    pub launched: SystemTime,
}

impl RankCommands {
    /// Builds the commands for the attempt whose folder in the record is `attempt_dir`.
    pub(crate) fn new(plan: &LaunchPlan, dirs: &TaskDirs, attempt_dir: &Path) -> Result<Self> {
        let job = plan.task.job;
        let builder = Builder::new(plan, dirs, attempt_dir)?;
        let command = builder.user_command();
        let may_use_mpi = builder.has_peers()
            && job.launcher != LauncherSetting::Torch
            && job.container.is_none();
        let mpi_program = if may_use_mpi { MpiProgram::find(&command) } else { None };
        let code_versions = &plan.context.launch_cache.code_versions;
        let code = code_versions.identify(&plan.context.run.record, job, &command);
        let mut prefix =
            builder.prefix(mpi_program.as_ref().map(MpiProgram::file).or(command.program))?;
        let launcher = prefix.launcher;

        let own_launch = own_launcher::supervise_ranks(plan, &command, &builder.argv);
        let user_argv = own_launch.as_ref().map_or(&builder.argv, |launch| &launch.argv);
        let literal_argv: Option<Vec<_>> = user_argv.iter().map(Expandable::as_literal).collect();
        let frames_output = builder.has_peers()
            && !handles_output(&plan.launcher_options, &builder.launcher_env(launcher));
        let mut spec = RankSpec {
            mpi: mpi_program.and_then(|it| it.linked_mpi(plan, &builder.expected_argv)),
            expands_arguments: literal_argv.is_none(),
            launcher_chunk_size: if frames_output { launcher.chunk_size() } else { None },
            ..rank_spec::for_task(plan, launcher, dirs, &builder.workdir, &builder.env)
        };
        if own_launch.is_some() {
            spec = RankSpec { is_launcher: true, is_watched: false, is_profiled: false, ..spec };
        }
        let start_dir = builder.enter_workdir(&mut prefix, &mut spec)?;
        let user_argv = literal_argv.unwrap_or(user_argv.iter().map(ToString::to_string).collect());
        let argv = [prefix.argv, spec.command_line(user_argv)].concat();

        let facts = builder.facts(own_launch.is_some());
        let own_ranks_frame_output = own_launch.is_some_and(|launch| launch.frames_output);
        let is_launcher =
            builder.has_peers() && launcher != LauncherKind::Direct || own_ranks_frame_output;
        let mut commands = Vec::new();
        for rank in 0..builder.process_count(launcher) {
            let writer = if is_launcher { Writer::Launcher } else { Writer::Rank(rank) };
            commands.push((writer, builder.command(&argv, launcher, rank, start_dir)));
        }
        let variables = commands[0].1.get_envs();
        let env = variables.filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)));
        let environment = recordable_env(&env.collect());
        Ok(Self {
            launcher,
            invocation: Invocation { command: argv, environment, code: Some(code) },
            tells_ranks_apart: spec.launcher_chunk_size.is_some()
                || own_ranks_frame_output
                || commands.len() > 1,
            commands,
            facts,
        })
    }
}

/// Returns the job's `[env]`. With a snapshot, that also keeps the search paths out of the project.
fn job_env(plan: &LaunchPlan, dirs: &TaskDirs, argv: &[Expandable], workdir: &Path) -> JobEnv {
    let job = plan.task.job;
    let inherited = plan.shell_env().to_env();
    let mut variables = plan.task.env(dirs);
    let env = JobEnv::new(&variables, &inherited);
    let Some(paths) = &dirs.snapshot else { return env };
    let program = argv.first().and_then(|program| program.expand(&env.expected).ok());
    let program = program.filter(|_| job.container.is_none()).map(|program| workdir.join(program));
    for (name, value) in snapshot::redirect_search_paths(paths, &env.expected, program.as_deref()) {
        variables.retain(|&(other, _)| other != name);
        variables.push((name, Expandable::literal(&value)));
    }
    JobEnv::new(&variables, &inherited)
}

/// The task's command, with the attempt's placeholders filled in.
struct Builder<'a> {
    plan: &'a LaunchPlan<'a>,
    attempt_dir: &'a Path,
    workdir: PathBuf,
    /// The working directory is on the nodes' scratch, which this host may not have.
    is_workdir_remote: bool,
    /// The user's arguments, whose variables each rank expands for itself.
    argv: Vec<Expandable>,
    /// The same arguments, expanded as far as the variables are known before the launch.
    expected_argv: Vec<String>,
    /// The program's file, unless it is in a container image or cannot be found.
    program: Option<PathBuf>,
    env: JobEnv,
}

impl<'a> Builder<'a> {
    /// Fills in the placeholders, and creates the working directory if that is the task's own.
    fn new(plan: &'a LaunchPlan, dirs: &TaskDirs, attempt_dir: &'a Path) -> Result<Self> {
        let task = plan.task;
        if let Some(paths) = &dirs.snapshot {
            snapshot::enter(plan.context.run, paths)?;
        }
        let workdir = task.path(&task.job.workdir, dirs);
        let staged_output = dirs.output.iter().filter(|_| task.job.stages_output());
        let mut staged = dirs.input.iter().chain(staged_output);
        let is_workdir_remote = plan.context.backend.allocation().is_some()
            && staged.any(|dir| workdir.starts_with(dir) && !dir.starts_with(attempt_dir));
        if task.job.makes_workdir() && !is_workdir_remote {
            std::fs::create_dir_all(&workdir).map_err(at_path(&workdir))?;
        }
        let is_on_host = task.job.container.is_none();
        let mut argv = task.argv(dirs);
        // That rankwise writes into this record, so it must be this release, which may be on no PATH.
        if is_on_host && argv.first() == Some(&Expandable::literal("rankwise")) {
            argv[0] = Expandable::literal(own_program());
        }
        let env = job_env(plan, dirs, &argv, &workdir);
        let expand = |text: &Expandable| text.expand(&env.expected).unwrap_or(text.to_string());
        let expected_argv = argv.iter().map(expand).collect_vec();
        let program = match expected_argv.first() {
            Some(name) if is_on_host => shell::find_program(name, &workdir, &env.expected),
            _ => None,
        };
        Ok(Self {
            plan,
            attempt_dir,
            workdir,
            is_workdir_remote,
            argv,
            expected_argv,
            program,
            env,
        })
    }

    fn user_command(&self) -> UserCommand<'_> {
        UserCommand {
            arguments: &self.expected_argv,
            program: self.program.as_deref(),
            workdir: &self.workdir,
            environment: self.plan.shell_env(),
            variables: &self.env.expected,
        }
    }

    fn facts(&self, supervises_own_launch: bool) -> LaunchFacts {
        let shape = self.plan.shape();
        let starts_own_ranks = self.plan.task.job.launcher == LauncherSetting::None;
        let hosts = self.plan.assigned.hosts.iter();
        let host_of_each_rank =
            hosts.flat_map(|host| repeat_n(host.clone(), shape.ranks_per_node as usize));
        let placed_ranks = if starts_own_ranks { 0 } else { shape.ranks };
        LaunchFacts {
            hosts: (0..placed_ranks).zip(host_of_each_rank).collect(),
            supervises_ranks: supervises_own_launch || !starts_own_ranks,
            workdir: self.workdir.clone(),
            env: self.env.expected.clone(),
            launched: SystemTime::now(),
        }
    }

    fn launcher_env(&self, launcher: LauncherKind) -> Env {
        let is_passed =
            |name| self.env.for_launcher.has(name) || !self.plan.withholds(name, launcher);
        self.env.expected.pairs().filter(|&(name, _)| is_passed(name)).collect()
    }

    /// Tells whether the command runs as several ranks.
    fn has_peers(&self) -> bool {
        self.plan.shape().ranks > 1 && self.plan.task.job.launcher != LauncherSetting::None
    }

    /// Returns how many processes rankwise starts itself.
    fn process_count(&self, launcher: LauncherKind) -> u32 {
        if launcher == LauncherKind::Direct && self.has_peers() {
            self.plan.shape().ranks
        } else {
            1
        }
    }

    /// Returns the launcher for `program`, followed by the user's options for it.
    fn prefix(&self, program: Option<&Path>) -> Result<LaunchPrefix> {
        let job = self.plan.task.job;
        let mut added_variables = self.env.for_launcher.names().collect_vec();
        added_variables.push(ATTEMPT_VARIABLE);
        added_variables.extend(job.scaling.map(|_| Scaling::VARIABLE));
        let mut prefix = self.plan.prefix_for_ranks(program, &added_variables)?;
        if prefix.launcher != LauncherKind::Direct {
            prefix.argv.extend(self.plan.launcher_options.iter().cloned());
        }
        Ok(prefix)
    }

    /// Makes the ranks start in their working directory, which under pyxis is inside the container.
    /// Returns the directory in which the launcher itself starts.
    fn enter_workdir(&self, prefix: &mut LaunchPrefix, spec: &mut RankSpec) -> Result<&Path> {
        let job = self.plan.task.job;
        let starts_elsewhere = self.is_workdir_remote && prefix.launcher != LauncherKind::Direct;
        if job.is_under_pyxis()
            && let Some(container) = spec.container.take()
        {
            let options = container.srun_options(&self.workdir, &spec.variables);
            prefix.argv.extend(options.map_err(Error::Failed)?);
        } else if starts_elsewhere {
            prefix.argv.extend(["env".to_owned(), format!("--chdir={}", self.workdir.display())]);
        }
        let start_dir = if starts_elsewhere { &job.here } else { &self.workdir };
        start_dir.read_dir().map_err(at_path(start_dir))?;
        Ok(start_dir)
    }

    /// Prepares the process of one rank, or of the launcher.
    fn command(&self, argv: &[String], launcher: LauncherKind, rank: u32, dir: &Path) -> Command {
        let plan = self.plan;
        let job = plan.task.job;
        let mut command = plan.command(argv, launcher);
        command.current_dir(dir).env("PWD", &self.workdir).env(ATTEMPT_VARIABLE, self.attempt_dir);
        if launcher == LauncherKind::Direct {
            command.envs(direct_env(&plan.name, rank, self.process_count(launcher)).pairs());
            srun_env::pass_on_cpus_per_task(plan.shell_env(), &mut command);
        }
        if job.is_under_pyxis() && plan.shape().gpus_per_node > Some(0) {
            for (name, default) in ENROOT_GPU_DEFAULTS {
                command.env(name, plan.shell_env().get(name).unwrap_or(default.as_ref()));
            }
        }
        if let Some(scaling) = job.scaling {
            command.env(Scaling::VARIABLE, scaling.to_string());
        }
        plan.assigned.env_changes.apply(&mut command);
        command.envs(self.env.for_launcher.pairs());
        command
    }
}
