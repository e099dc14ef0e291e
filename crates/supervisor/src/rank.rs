//! Takes one rank of a job through the supervisor's steps, from its binding to its exit.

use std::cell::RefCell;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

use rankwise_jobs::SampleInterval;
use rankwise_linux::host_name;
use rankwise_linux::oom::OomCounter;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Entity, Finding, Severity, Subject};
use rankwise_model::job::RankExit;
use rankwise_model::run::{Entry, Termination};
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use rankwise_process::{SUPERVISOR_NAME, SignalForwarder, debug_log, set_process_name};
use rankwise_record::{ATTEMPT_VARIABLE, AttemptFolder, Location, Writer};
use rankwise_telemetry::Limits;

use crate::error::{Error, Result};
use crate::print_once::{TIME_TO_PRINT, is_first_in_attempt};
use crate::protocol::{SamplerMessage, SamplerSettings, Summary};
use crate::spec::{LinkedMpi, RankSpec, restore_colons};
use crate::steps::bind::{BindRequest, bind_supervisor};
use crate::steps::detach::{Role, detach};
use crate::steps::environment::RankEnv;
use crate::steps::mpi_check::{self, MpiWatcher};
use crate::steps::output::FramedOutput;
use crate::steps::pmi_relay::PmiRelay;
use crate::steps::profiling::{ProfileSettings, Profiling, wait_and_save_stacks};
use crate::steps::sampling::{Isolation, Sampling};
use crate::steps::stacks::HangPrinter;
use crate::steps::tool::RankTool;
use crate::steps::{background, checkpoint_signal, container, torch};

/// How a supervisor prints into its rank's log.
#[derive(Clone, Copy)]
pub struct Printer {
    pub finding: fn(&Finding),
    pub error: fn(&Error),
    pub hang: HangPrinter,
    /// Judges a rank that has run for some minutes, and prints the findings.
    pub interim_findings: fn(Summary),
}

/// Runs `argv` as a rank, and returns how the supervisor is to exit.
///
/// # Safety
///
/// The process must have only one thread, since it changes its environment and may be forked.
pub unsafe fn run_rank(
    spec: &RankSpec,
    bind: Option<&BindRequest>,
    argv: &[OsString],
    print: Printer,
) -> Result<Termination> {
    set_process_name(SUPERVISOR_NAME);
    let folder = std::env::var_os(ATTEMPT_VARIABLE)
        .ok_or_else(|| Error::VariableNotPassedOn(ATTEMPT_VARIABLE.to_owned()))?;
    let folder = AttemptFolder::at(folder.into());
    if let Some(run_directory) = folder.run_directory() {
        debug_log::write_into(run_directory);
    }
    // SAFETY: the caller guarantees that there is only one thread.
    unsafe { spec.restored.apply_to_own_process() };
    let context = LaunchContext::own()?;
    let identity = RankIdentity::detect(&context, RankOverrides::default())?;
    let supervisor = Supervisor { spec, identity, folder, print, writer: RefCell::default() };

    if let Some(bind) = bind {
        // SAFETY: the caller guarantees that there is only one thread.
        match unsafe { bind_supervisor(&context, bind) } {
            Ok(placement) => supervisor.print_binding_findings(placement.findings),
            Err(error) => return Ok(supervisor.fail(&error)),
        }
    }
    let run = || supervisor.run(argv).unwrap_or_else(|error| supervisor.fail(&error));
    if !spec.detaches {
        return Ok(run());
    }
    // SAFETY: the caller guarantees that there is only one thread, and none has been started here.
    match unsafe { detach()? } {
        Role::Proxy(termination) => Ok(termination),
        Role::Supervisor(proxy) => proxy.exit(run()),
    }
}

struct Supervisor<'a> {
    spec: &'a RankSpec,
    identity: RankIdentity,
    folder: AttemptFolder,
    print: Printer,
    /// The supervisor's own entries. Most ranks have none, and so no file.
    writer: RefCell<Option<Writer>>,
}

/// A rank's sampling, and a channel that gets a message when the summary has come.
type RankSampling = std::result::Result<(Sampling, mpsc::Receiver<()>), String>;

impl Supervisor<'_> {
    fn run(&self, argv: &[OsString]) -> Result<Termination> {
        let Self { spec, identity, folder, .. } = self;
        let mut env = RankEnv::inherit();
        let _master_port = match &spec.torch {
            Some(launch) => torch::join(launch, identity, folder, &mut env)?,
            None => None,
        };
        let expanded_env = env.expand_variables(&spec.unexpanded)?;
        if let Some(LinkedMpi { program, library }) = &spec.mpi
            && let Some(finding) = mpi_check::judge(program, library, &env.all)
        {
            return self.record(vec![finding], Termination::exited(1));
        }
        let tool = RankTool::prepare(spec, folder, identity.rank, &mut env)?;
        let mut full_argv = tool.as_ref().map(|tool| tool.argv.clone()).unwrap_or_default();
        for argument in argv.iter().map(restore_colons) {
            full_argv.push(if spec.expands_arguments {
                env.expand_argument(argument)?
            } else {
                argument
            });
        }
        let mut command = container::command(spec, &env, &full_argv)?;

        // The relay is dropped after the output, which must reach the launcher before an abort does.
        let mut pmi_relay = None;
        let _output;
        if let Some(chunk_size) = spec.launcher_chunk_size {
            pmi_relay = PmiRelay::insert()?;
            _output = FramedOutput::attach(&mut command, identity.rank, chunk_size)?;
        }
        let oom_counter = OomCounter::start();
        let program = command.get_program().to_owned();
        let mut forwarder = SignalForwarder::start_as_subreaper(command)
            .map_err(|error| Error::CannotRun(program, error))?;
        let sampling =
            spec.is_watched.then(|| self.start_sampling(&mut forwarder, &env, &expanded_env));
        // A detached supervisor has a process group that nothing else signals.
        if !matches!(sampling, Some(Ok(_))) && !spec.detaches {
            forwarder.start_sentinel();
        }

        let mpi_watcher = (identity.rank == 0).then(|| MpiWatcher::start(forwarder.command_pid()));
        let profiling = sampling.iter().flatten().find_map(|(it, _)| it.profiling.clone());
        if let Some((relay, profiling)) = pmi_relay.as_ref().zip(profiling.clone()) {
            relay.save_stack_on_abort(profiling);
        }
        let termination = self.wait_for_command(&mut forwarder, profiling.as_deref())?;
        log::debug!("the command has ended: {termination:?}");
        // This comes first, since the launcher may kill the supervisor once any rank has failed.
        if !termination.is_clean() && !forwarder.has_had_terminating_signal() {
            self.record_exit(termination, oom_counter.is_some_and(|it| it.has_new_kill()), None);
        }
        let mut findings = Vec::from_iter(mpi_watcher.and_then(MpiWatcher::finish));
        if let Some(sampling) = sampling {
            self.finish_sampling(sampling, termination, &mut forwarder);
        }
        let on_long_wait = |finding: Finding| _ = self.print_once(&finding);
        findings.extend(background::wait(
            &mut forwarder,
            spec.background,
            termination,
            &self.subject(),
            &on_long_wait,
        ));
        forwarder.reap()?;
        if let Some(tool) = tool {
            tool.export(spec, &env)?;
        }
        self.record(findings, termination)
    }

    fn wait_for_command(
        &self,
        forwarder: &mut SignalForwarder,
        profiling: Option<&Profiling>,
    ) -> Result<Termination> {
        let Some(signal) = self.spec.notice else {
            return Ok(wait_and_save_stacks(forwarder, profiling)?);
        };
        let save_stacks = || {
            if let Some(profiling) = profiling {
                profiling.save_stacks();
            }
        };
        checkpoint_signal::wait(forwarder, signal, &self.folder, &save_stacks)
    }

    fn start_sampling(
        &self,
        forwarder: &mut SignalForwarder,
        env: &RankEnv,
        expanded_env: &Env,
    ) -> RankSampling {
        let interval = self.spec.sample_interval.unwrap_or_default();
        let settings = SamplerSettings {
            interval: interval.between_readings(),
            window: self.spec.sample_interval.map(SampleInterval::between_samples),
            limits: Limits::from_env(&env.all)?,
            added_env: expanded_env
                .pairs()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            ..SamplerSettings::default()
        };
        let (summary_sender, summary) = mpsc::channel();
        let print = self.print;
        let on_message = move |message| {
            match message {
                SamplerMessage::Finding(finding) if finding.severity > Severity::Info => {
                    (print.finding)(&finding)
                }
                SamplerMessage::Interim(summary) => (print.interim_findings)(summary),
                SamplerMessage::Summary(_) => _ = summary_sender.send(()),
                _ => {}
            }
            ControlFlow::Continue(())
        };
        let isolation = if self.spec.detaches { Isolation::Threads } else { Isolation::Process };
        let profile = self
            .spec
            .is_profiled
            .then(|| ProfileSettings::new(&self.identity, &env.all, print.hang));
        let sampling =
            Sampling::of_command(forwarder, isolation, settings, profile.transpose()?, on_message);
        Ok((sampling.map_err(|error| error.to_string())?, summary))
    }

    fn finish_sampling(
        &self,
        sampling: RankSampling,
        termination: Termination,
        forwarder: &mut SignalForwarder,
    ) {
        let message = match sampling {
            Ok((sampling, summary)) => {
                sampling.finish(termination, || forwarder.has_new_terminating_signal());
                if summary.try_recv().is_ok() {
                    return;
                }
                "the sampler crashed or hangs".to_owned()
            }
            Err(cause) => format!("the sampler did not start: {cause}"),
        };
        let advice =
            "The command was not affected, and the record has the samples that were taken.";
        let host = Entity::Host(host_name());
        self.print_once(&Finding::new(Severity::Warning, Code::NotSampled, host, message, advice));
    }

    /// Prints the binding's warnings. The binding gives each of them to only one rank of the node.
    fn print_binding_findings(&self, findings: Vec<Finding>) {
        for finding in findings {
            if finding.severity > Severity::Info {
                self.print_once(&finding.on_host(&host_name()));
            }
        }
    }

    /// Prints `finding` and returns true, unless another rank has printed the same code and message.
    fn print_once(&self, finding: &Finding) -> bool {
        let is_first = is_first_in_attempt(&self.folder, (finding.code, &finding.message));
        if is_first {
            (self.print.finding)(finding);
        }
        is_first
    }

    /// Says why the rank has failed. Returns the status that a shell, or `rankwise bind`, would give.
    fn fail(&self, error: &Error) -> Termination {
        // The exit status alone would not tell the task this cause.
        if let Error::UnsetVariable { .. } = error {
            let advice = "Set the variable, or write $$ for a dollar sign that is to stay.";
            let finding =
                Finding::new(Severity::Error, Code::UnsetVariable, self.subject(), error, advice);
            return self
                .record(vec![finding], Termination::exited(1))
                .unwrap_or_else(|error| self.fail(&error));
        }
        let termination = Termination::exited(error.exit_status());
        if is_first_in_attempt(&self.folder, error.to_string()) {
            (self.print.error)(error);
            self.record_exit(termination, false, Some(error));
        } else {
            thread::sleep(TIME_TO_PRINT);
        }
        termination
    }

    fn subject(&self) -> Subject {
        [Entity::Host(host_name()), Entity::Ranks(vec![self.identity.rank])].into()
    }

    fn record_exit(&self, termination: Termination, saw_oom_kill: bool, error: Option<&Error>) {
        if self.spec.is_launcher {
            return;
        }
        let start_error = error.map(ToString::to_string);
        let exit = RankExit {
            rank: self.identity.rank,
            host: host_name(),
            termination,
            saw_oom_kill,
            start_error,
            step: None,
        };
        if let Err(error) = self.append([Entry::Exit(exit)], termination) {
            log::debug!("the rank's exit was not recorded: {error}");
        }
    }

    fn append(&self, entries: impl IntoIterator<Item = Entry>, end: Termination) -> Result<()> {
        let mut writer = self.writer.borrow_mut();
        let writer = match &mut *writer {
            Some(writer) => writer,
            none => {
                let location = Location::Attempt(self.folder.path().to_owned());
                let header = rankwise_record::recorder::header(Vec::new(), None);
                none.insert(Writer::create(&location, &header, &host_name())?)
            }
        };
        for entry in entries.into_iter().chain([Entry::End(end)]) {
            writer.append(&entry)?;
        }
        Ok(())
    }

    /// Prints and records `findings`. An error among them fails the task. The rank's own status stays
    /// as it is, since a launcher would answer a failure by killing the other ranks' background work.
    fn record(&self, findings: Vec<Finding>, termination: Termination) -> Result<Termination> {
        let mut has_printed_all = true;
        for finding in &findings {
            has_printed_all &= self.print_once(finding);
        }
        if !findings.is_empty() {
            self.append(findings.into_iter().map(Entry::Finding), termination)?;
        }
        if !has_printed_all && !termination.is_clean() {
            thread::sleep(TIME_TO_PRINT);
        }
        Ok(termination)
    }
}
