//! The supervisor: the process that stays beside each rank's command, on its node and after binding.
//!
//! It settles the rank's variables, starts the command and its sampler, passes on signals and output,
//! and ends only when nothing of the rank is left.

mod background;
mod command;
mod detach;
mod master;
mod notice;
mod output;
mod pmi_relay;
mod singletons;
mod spec;
mod workers;

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;

pub use command::DEFAULT_VARIABLES;
use command::RankCommand;
use detach::Role;
use jiff::Timestamp;
use output::FramedOutput;
use pmi_relay::PmiRelay;
use rankwise_jobs::shell::is_on_path;
use rankwise_jobs::tool::{self, RankReport};
use rankwise_linux::{host_name, signals};
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::run::{Entry, Termination};
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::legacy::forwarder::SignalForwarder;
use rankwise_record::{ATTEMPT_VARIABLE, AttemptFolder, Location, Writer};
use signal_hook::consts::SIGTERM;
pub use spec::{LinkedMpi, RankSpec, ToolRun, TorchLaunch, UNEXPANDED_PREFIX};

use crate::error::{Error, Result, about};
use crate::watch::RankSampler;

/// The subcommand under which the binary must call [`run_rank`].
pub const RANK_COMMAND: &str = "job-rank";

/// Returns how the command has ended. `on_finding` hears of what the rank's log should show.
///
/// # Safety
///
/// The process must have only one thread, since it may be forked.
pub unsafe fn run_rank(
    spec: &str,
    arguments: &[OsString],
    on_finding: fn(&Finding),
) -> Result<Termination> {
    let spec: RankSpec = serde_json::from_str(spec).map_err(std::io::Error::from)?;
    let folder =
        std::env::var_os(ATTEMPT_VARIABLE).ok_or_else(|| Error::not_passed_on(ATTEMPT_VARIABLE))?;
    let launch = RankIdentity::detect(&LaunchContext::own()?, RankOverrides::default())
        .map_err(|refusal| Error::Failed(refusal.to_string()))?;
    let mut proxy = None;
    if spec.detaches {
        // SAFETY: the caller guarantees that there is only one thread, and none has been started here.
        match unsafe { detach::detach()? } {
            Role::Proxy(ending) => return Ok(ending),
            Role::Supervisor(link) => proxy = Some(link),
        }
    }
    let supervisor =
        Supervisor { spec: &spec, launch, folder: AttemptFolder::at(folder.into()), on_finding };
    let ending = supervisor.run(arguments).or_else(|error| supervisor.fail_to_start(error))?;
    if let Some(proxy) = proxy {
        proxy.report(ending);
    }
    Ok(ending)
}

struct Supervisor<'a> {
    spec: &'a RankSpec,
    launch: RankIdentity,
    folder: AttemptFolder,
    on_finding: fn(&Finding),
}

impl Supervisor<'_> {
    fn run(&self, arguments: &[OsString]) -> Result<Termination> {
        let Self { spec, launch, folder, on_finding } = self;
        let mut rank = RankCommand::new(spec);
        let _port =
            spec.torch.as_ref().map(|torch| rank.join_torch(launch, torch, folder)).transpose()?;
        let expanded_env = rank.expand_env()?;
        if let Some(LinkedMpi { program, library }) = &spec.mpi
            && let Some(finding) = singletons::judge(program, library, &rank.variables)
        {
            return self.record(vec![finding], exited_with(1));
        }
        let mut command_line = Vec::new();
        let mut report = None;
        if let Some(ToolRun { tool, options, has_peers }) = &spec.tool {
            let program = tool::program(*tool);
            if spec.container.is_none() && !is_on_path(program) {
                return Err(Error::Failed(format!(
                    "{program} is not on the path; add the CUDA toolkit to modules"
                )));
            }
            let report = report.insert(RankReport::new(*tool, &folder.reports(), launch.rank));
            command_line
                .extend(report.argv_prefix(options, *has_peers).into_iter().map(OsString::from));
            rank.add_unless_set(tool::default_env(*tool));
        }
        for argument in arguments {
            command_line.push(rank.expand_argument(spec::restore_colons(argument))?);
        }

        let mut command = rank.build(&command_line)?;
        // The relay is dropped after the output, which must reach the launcher before an abort does.
        let _pmi = spec.launcher_chunk_size.map(|_| PmiRelay::insert()).transpose()?;
        let _output = spec
            .launcher_chunk_size
            .map(|size| FramedOutput::attach(&mut command, launch.rank, size))
            .transpose()?;
        let program = command.get_program().to_owned();
        let mut relay = SignalForwarder::start_as_subreaper(command)
            .map_err(|error| Error::CannotRun(program, error))?;
        let sampler =
            spec.is_watched.then(|| RankSampler::start(&mut relay, &expanded_env, *on_finding));
        let (ending, wrong_mpi) = self.follow(&mut relay)?;
        if let Some(sampler) = sampler {
            sampler.finish(ending, &mut relay);
        }
        let background_findings =
            background::wait(&mut relay, spec.background, ending, &self.subject(), on_finding);
        relay.reap()?;
        if let Some(report) = &report {
            export(report, &rank)?;
        }
        self.record(wrong_mpi.into_iter().chain(background_findings).collect(), ending)
    }

    /// Waits for the command. The finding says that it was stopped for running with the wrong MPI.
    fn follow(&self, relay: &mut SignalForwarder) -> Result<(Termination, Option<Finding>)> {
        let command = relay.command_pid();
        let (running, ended) = mpsc::channel();
        let stop_singletons = move || {
            let finding = singletons::watch(&ended)?;
            signals::send(command?.cast_signed(), SIGTERM);
            Some(finding)
        };
        let watcher =
            (self.launch.rank == 0).then(|| thread::Builder::new().spawn(stop_singletons));
        let ending = match self.spec.notice {
            Some(notice) => notice::follow(relay, notice, &self.folder)?,
            None => relay.wait(SignalForwarder::pass_on)?,
        };
        drop(running);
        Ok((ending, watcher.and_then(|watcher| watcher.ok()?.join().ok()?)))
    }

    /// Gives the task the cause of its failure, where the exit status alone would not tell it.
    fn fail_to_start(&self, error: Error) -> Result<Termination> {
        let Error::UnsetVariable { .. } = error else { return Err(error) };
        let advice = "Set the variable, or write $$ for a dollar sign that is to stay.";
        let finding =
            Finding::new(Severity::Error, Code::UnsetVariable, self.subject(), error, advice);
        self.record(vec![finding], exited_with(1))
    }

    fn subject(&self) -> String {
        format!("{} rank {}", host_name(), self.launch.rank)
    }

    /// An error among the findings fails the task. The rank's own status stays as it is, since a
    /// launcher would answer a failure by killing the other ranks' background work.
    fn record(&self, findings: Vec<Finding>, ending: Termination) -> Result<Termination> {
        if findings.is_empty() {
            return Ok(ending);
        }
        for finding in &findings {
            (self.on_finding)(finding);
        }
        let location = Location::Attempt(self.folder.path().to_owned());
        let mut writer = Writer::create(
            &location,
            &rankwise_record::recorder::header(Vec::new(), None),
            &host_name(),
        )?;
        for entry in findings.into_iter().map(Entry::Finding).chain([Entry::End(ending)]) {
            writer.append(&entry)?;
        }
        Ok(ending)
    }
}

fn exited_with(status: i32) -> Termination {
    Termination { at: Timestamp::now(), signal: None, status: Some(status) }
}

/// Turns a profiler's report into the table that the attempt reads.
fn export(report: &RankReport, rank: &RankCommand) -> Result<()> {
    let Some(arguments) = report.export_argv() else { return Ok(()) };
    let path = report.text_file();
    let mut command = rank.build(&arguments.into_iter().map(OsString::from).collect::<Vec<_>>())?;
    command
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(File::create(&path).map_err(about(&path))?);
    // If it fails, the empty table says so.
    let _ = command.status().and_then(|_| fs::remove_file(report.export_database()));
    Ok(())
}
