//! Starts an attempt's staging agents, one on each node, and collects their reports.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_process::channel::{Received, Receiver, Sender};
use rankwise_process::signals::{SIGINT, SIGTERM};
use rankwise_process::{Child, Helper, OnDrop};
use rankwise_staging::{DeletedFiles, NameClash, resolve_names};

use super::ranks::POLL_INTERVAL;
use crate::batch::control::Control;
use crate::error::{Error, Result};
use crate::node::protocol::{ChangedInputs, CopyResult, Message, Report, Request, RequestChannel};

/// An agent that sends nothing for this long has died, or its node has.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(120);
/// Agents get this long to exit, once they are done or have been asked to abandon the copy.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// Signals this close together are one request, since `timeout` signals a process and its group.
const SAME_REQUEST: Duration = Duration::from_millis(200);

pub(super) struct StagingAgents<'a> {
    control: &'a Control,
    launcher: Child,
    requests: Sender<Request>,
    messages: Receiver<Message>,
    node_count: usize,
    started: Instant,
    nodes: BTreeMap<String, Node>,
    have_exited: bool,
    /// The time that the slowest node expects its last copy to take.
    pub longest_copy: Duration,
    has_command_succeeded: bool,
    /// The number of the user's stop signals at the last poll.
    stop_signals: usize,
    first_stop_signal: Option<Instant>,
}

struct Node {
    last_message: Instant,
    scratch: Option<PathBuf>,
    result: Option<CopyResult>,
}

/// The result of copying the output back from all nodes.
pub(super) struct CopyOutcome {
    /// The reason why the output may not be safe. It is `None` only if every node has confirmed.
    pub error: Option<String>,
    /// Whether an agent has not reported its result, for example because the scheduler killed it.
    pub has_lost_agent: bool,
    pub findings: Vec<Finding>,
}

impl<'a> StagingAgents<'a> {
    /// Runs `command`, which starts one agent on each node. The launcher's messages go to `log`.
    pub(super) fn start(
        mut command: Command,
        node_count: usize,
        channel: RequestChannel,
        log: &File,
        control: &'a Control,
    ) -> io::Result<Self> {
        let stop_signals = count_stop_signals(control);
        // Ctrl-C must not reach an srun, which would end the agents.
        command.process_group(0).stderr(log.try_clone()?);
        // Hydra reports an error if its standard input ends just as its ranks do.
        let has_input = channel == RequestChannel::Stdin;
        // The agents must outlive this process, since they save the output if it dies.
        let helper = Helper::start_through_launcher(command, has_input, OnDrop::LeaveRunning)?;
        Ok(Self {
            control,
            launcher: helper.process,
            requests: helper.requests,
            messages: helper.messages,
            node_count,
            started: Instant::now(),
            nodes: BTreeMap::new(),
            have_exited: false,
            longest_copy: Duration::ZERO,
            has_command_succeeded: false,
            stop_signals,
            first_stop_signal: None,
        })
    }

    /// Returns the scratch directory if every node has its inputs within `timeout`.
    pub(super) fn wait_ready(&mut self, timeout: Duration) -> Result<Option<PathBuf>> {
        self.receive(timeout);
        let fail = |why: &str| Err(Error::Failed(format!("the inputs were not staged: {why}")));
        let paths = self.nodes.values().filter_map(|node| node.scratch.as_ref()).collect_vec();
        if let Some(error) = self.first_error() {
            fail(&error)
        } else if !paths.iter().all_equal() {
            fail("stage.scratch is not the same path on every node")
        } else if paths.len() == self.node_count {
            Ok(Some(paths[0].clone()))
        } else if !self.awaits_report(|node| node.scratch.is_none()) {
            fail("a node did not answer, and the task's log may say why")
        } else {
            Ok(None)
        }
    }

    /// Takes the messages and the signals that have come so far.
    pub(super) fn poll(&mut self) {
        self.take_repeated_stop_signal();
        self.receive(Duration::ZERO);
    }

    /// Asks the agents to copy more often, since the ranks are being stopped.
    pub(super) fn hurry(&self) {
        self.send(Request::Hurry);
    }

    /// Asks the agents for their last copy, since no rank is left.
    pub(super) fn finish_copying(&mut self, has_command_succeeded: bool) {
        self.has_command_succeeded = has_command_succeeded;
        self.send(Request::Finish);
    }

    /// Waits for the last copies, unless the user asks again to stop.
    pub(super) fn wait_for_copies(mut self) -> CopyOutcome {
        // The signals so far were meant for the command.
        self.take_repeated_stop_signal();
        let mut abandoned: Option<Instant> = None;
        while self.awaits_report(|node| node.result.is_none())
            && abandoned.is_none_or(|since| since.elapsed() < EXIT_TIMEOUT)
        {
            self.receive(POLL_INTERVAL);
            if abandoned.is_none() && self.take_repeated_stop_signal() {
                self.send(Request::Abandon);
                abandoned = Some(Instant::now());
            }
        }
        let mut error = self.first_error();
        drop(self.requests);
        let _ = self.launcher.wait_timeout(EXIT_TIMEOUT);

        let results = self.nodes.into_values().filter_map(|node| node.result).collect_vec();
        let has_lost_agent = results.len() < self.node_count;
        if has_lost_agent {
            let silent = self.node_count - results.len();
            let count = self.node_count;
            error.get_or_insert(format!("{silent} of {count} nodes did not confirm the copy"));
        }
        let changes = results.iter().filter_map(|node| node.changed_inputs.as_ref()).collect_vec();
        let mut findings = Vec::from_iter(changed_inputs_finding(&changes));
        let manifests = results.into_iter().filter_map(|node| node.manifest).collect_vec();
        let has_succeeded = self.has_command_succeeded && error.is_none();
        let deleted = if has_succeeded { DeletedFiles::Remove } else { DeletedFiles::Keep };
        match resolve_names(&manifests, deleted) {
            Ok(clashes) => findings.extend(clashes.into_iter().map(name_clash_finding)),
            Err(problem) => _ = error.get_or_insert(problem.to_string()),
        }
        CopyOutcome { error, has_lost_agent, findings }
    }

    fn send(&self, request: Request) {
        // Agents that get no request read it from the record, or notice that the ranks have ended.
        let sent = self.requests.send(&request);
        log::debug!("sent {request:?} to the staging agents: {sent:?}");
    }

    /// Waits up to `timeout` for a message, and takes all that have come.
    fn receive(&mut self, mut timeout: Duration) {
        loop {
            let Message { host, report } = match self.messages.receive(timeout) {
                Received::Message(message) => message,
                Received::TimedOut => return,
                Received::Closed => {
                    self.have_exited = true;
                    return;
                }
            };
            timeout = Duration::ZERO;
            let last_message = Instant::now();
            let new_node = Node { last_message, scratch: None, result: None };
            let node = self.nodes.entry(host).or_insert(new_node);
            node.last_message = last_message;
            match report {
                Report::Heartbeat { last_copy } => {
                    self.longest_copy = self.longest_copy.max(last_copy);
                }
                Report::Ready { scratch } => node.scratch = Some(scratch),
                Report::Done(result) => node.result = Some(result),
            }
        }
    }

    /// Returns whether a node that owes a report may still send it.
    fn awaits_report(&self, owes_report: impl Fn(&Node) -> bool) -> bool {
        let is_recent = |time: Instant| time.elapsed() <= HEARTBEAT_TIMEOUT;
        let may_still_start = self.nodes.len() < self.node_count && is_recent(self.started);
        let may_report = |node: &Node| owes_report(node) && is_recent(node.last_message);
        !self.have_exited && (may_still_start || self.nodes.values().any(may_report))
    }

    fn first_error(&self) -> Option<String> {
        self.nodes.iter().find_map(|(host, node)| {
            Some(format!("{host}: {}", node.result.as_ref()?.error.as_ref()?))
        })
    }

    /// Returns whether the user has asked again to stop since the last call. The first request
    /// stops the command and saves its output, and a later one gives up on the output.
    fn take_repeated_stop_signal(&mut self) -> bool {
        let count = count_stop_signals(self.control);
        if count == self.stop_signals {
            return false;
        }
        self.stop_signals = count;
        self.first_stop_signal.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST
    }
}

/// Counts the user's signals to stop. SIGTERM does not count in a scheduler's job: a preemption
/// brings two of them, after which many sites wipe scratch.
fn count_stop_signals(control: &Control) -> usize {
    control.count_of(SIGINT) + if control.job.is_none() { control.count_of(SIGTERM) } else { 0 }
}

fn changed_inputs_finding(changes: &[&ChangedInputs]) -> Option<Finding> {
    let folder = changes.first()?.saved_in.display();
    let files = match changes.iter().map(|node| node.count).sum() {
        1_usize => "1 file under {input}, which is".to_owned(),
        count => format!("{count} files under {{input}}, which are"),
    };
    let message = format!("the command created or changed {files} saved in {folder}");
    let advice = "The original inputs are unchanged. Write temporary files to $TMPDIR, which is \
                  not copied back.";
    let subject = Entity::Key("{input}".to_owned());
    Some(Finding::new(Severity::Info, Code::InputChanged, subject, message, advice))
}

fn name_clash_finding(NameClash { host, count, example }: NameClash) -> Finding {
    let message = format!(
        "another node used the same name for {count} of this node's output files, so this node's \
         copies were renamed, as in {}",
        example.display()
    );
    let advice = "Put the rank into the names of the output files.";
    Finding::new(Severity::Info, Code::NameClash, Entity::Host(host), message, advice)
}
