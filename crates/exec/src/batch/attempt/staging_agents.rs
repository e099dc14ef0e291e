//! An attempt's side of its nodes' keepers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rankwise_jobs::scheduler::OwnJob;
use rankwise_linux::process_env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::job::ControlRequest;
use rankwise_staging::{DeletedFiles, NameClash, resolve_names};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::error::{Error, Result};
use crate::node::staging_agent::{ABANDON, ChangedInputs, Channel, Done, Report};

/// A keeper that says nothing for so long has died, or its node has.
const SILENCE: Duration = Duration::from_secs(120);
/// How long keepers get to exit, once they are done or have been told to abandon the copy.
const EXIT_TIME: Duration = Duration::from_secs(2);

pub(crate) struct StagingAgents {
    process: Child,
    reports: Receiver<(String, Report)>,
    count: usize,
    started: Instant,
    nodes: BTreeMap<String, Node>,
    have_ended: bool,
    longest_copy: Duration,
    /// What the order to finish has said.
    has_succeeded: Option<bool>,
    stop_requests: StopRequests,
}

/// The user's signals to this process. The first asks it to stop and save the output, and a later
/// one asks it to give up on that.
struct StopRequests {
    signals: Signals,
    first: Option<Instant>,
}

impl StopRequests {
    /// `timeout` sends one request as two signals: to the process, and to its group.
    const SAME_REQUEST: Duration = Duration::from_millis(200);

    fn new() -> io::Result<Self> {
        let signals = Signals::new([SIGINT])?;
        // A preemption brings two SIGTERMs, after which many sites wipe scratch.
        if OwnJob::find(&process_env()).is_none() {
            signals.add_signal(SIGTERM)?;
        }
        Ok(Self { signals, first: None })
    }

    /// Whether a request that is not the first has come since the last call.
    fn poll(&mut self) -> bool {
        self.signals.pending().count() > 0
            && self.first.get_or_insert_with(Instant::now).elapsed() > Self::SAME_REQUEST
    }
}

struct Node {
    heard: Instant,
    path: Option<PathBuf>,
    done: Option<Done>,
}

impl StagingAgents {
    /// `command` starts `count` keepers. The launcher's own messages go to `log`.
    pub(crate) fn start(
        mut command: Command,
        count: usize,
        channel: Channel,
        log: &File,
    ) -> io::Result<Self> {
        let stop_requests = StopRequests::new()?;
        // Hydra reports an error if its input ends just as its ranks do.
        let input = if channel == Channel::Input { Stdio::piped() } else { Stdio::null() };
        // Ctrl-C must not reach an srun, which would end them.
        command.process_group(0).stdin(input).stdout(Stdio::piped()).stderr(log.try_clone()?);
        let mut process = command.spawn()?;
        let lines = BufReader::new(process.stdout.take().expect("it is piped")).split(b'\n');
        let (sender, reports) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let mut reports = lines
                .map_while(io::Result::ok)
                .filter_map(|line| serde_json::from_slice(&line).ok());
            reports.try_for_each(|report| sender.send(report))
        })?;
        Ok(Self {
            process,
            reports,
            count,
            started: Instant::now(),
            nodes: BTreeMap::new(),
            have_ended: false,
            longest_copy: Duration::ZERO,
            has_succeeded: None,
            stop_requests,
        })
    }

    fn listen(&mut self, mut patience: Duration) {
        loop {
            let (host, report) = match self.reports.recv_timeout(std::mem::take(&mut patience)) {
                Ok(both) => both,
                Err(error) => return self.have_ended = error == RecvTimeoutError::Disconnected,
            };
            let heard = Instant::now();
            let node = self.nodes.entry(host).or_insert(Node { heard, path: None, done: None });
            node.heard = heard;
            match report {
                Report::Alive(time) => self.longest_copy = self.longest_copy.max(time),
                Report::Ready(path) => node.path = Some(path),
                Report::Done(done) => node.done = Some(done),
            }
        }
    }

    /// Whether the nodes that still owe a report have all ended or timed out.
    fn is_hopeless(&self, owes: impl Fn(&Node) -> bool) -> bool {
        let unheard = (self.nodes.len() < self.count).then_some(self.started);
        let mut waited_for =
            self.nodes.values().filter(|node| owes(node)).map(|node| node.heard).chain(unheard);
        self.have_ended || waited_for.all(|heard| heard.elapsed() > SILENCE)
    }

    fn failure(&self) -> Option<String> {
        self.nodes.iter().find_map(|(host, node)| {
            Some(format!("{host}: {}", node.done.as_ref()?.failure.as_ref()?))
        })
    }

    /// The scratch directory, once every node has the inputs; `None` if that takes longer.
    pub(crate) fn ready(&mut self, patience: Duration) -> Result<Option<PathBuf>> {
        self.listen(patience);
        let fail = |why: &str| Err(Error::Failed(format!("the inputs were not staged: {why}")));
        let paths = self.nodes.values().filter_map(|node| node.path.as_ref()).collect_vec();
        if let Some(failure) = self.failure() {
            fail(&failure)
        } else if !paths.iter().all_equal() {
            fail("stage.scratch differs from node to node")
        } else if paths.len() == self.count {
            Ok(Some(paths[0].clone()))
        } else if self.is_hopeless(|node| node.path.is_none()) {
            fail("a node did not answer; the log may say why")
        } else {
            Ok(None)
        }
    }

    /// How long the slowest node expects its last copy to take.
    pub(crate) fn longest_copy(&mut self) -> Duration {
        // It is called while the command runs, and so can note when the first request comes.
        self.stop_requests.poll();
        self.listen(Duration::ZERO);
        self.longest_copy
    }

    pub(crate) fn tell(&mut self, order: ControlRequest) {
        if let ControlRequest::Finish { has_succeeded } = order {
            self.has_succeeded = Some(has_succeeded);
        }
        self.send(&serde_json::to_string(&order).unwrap_or_default());
    }

    fn send(&mut self, line: &str) {
        if let Some(input) = &mut self.process.stdin {
            // If they cannot hear it, they act on their own.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Waits for them all. Unless every node has confirmed that what the program wrote on scratch is
    /// safe, the result says why not.
    pub(crate) fn finish(mut self) -> (Option<String>, Vec<Finding>) {
        self.wait_for_copies();
        drop(self.process.stdin.take());
        let _ = rankwise_process::legacy::helper::wait(&mut self.process, EXIT_TIME);

        let reports = self.nodes.values().filter_map(|node| node.done.as_ref()).collect_vec();
        let silent = self.count.saturating_sub(reports.len());
        let mut failure = self.failure().or_else(|| {
            (silent > 0).then(|| format!("{silent} of {} nodes did not confirm it", self.count))
        });
        let changes = reports.iter().filter_map(|done| done.changed_inputs.as_ref()).collect_vec();
        let mut findings = Vec::from_iter(changed_inputs_finding(&changes));

        let manifests = reports.iter().filter_map(|done| done.manifest.clone()).collect_vec();
        let has_succeeded = self.has_succeeded == Some(true) && failure.is_none();
        match resolve_names(
            &manifests,
            if has_succeeded { DeletedFiles::Remove } else { DeletedFiles::Keep },
        ) {
            Ok(clashes) => findings.extend(clashes.into_iter().map(clash_finding)),
            Err(error) => failure = failure.or(Some(error.to_string())),
        }
        (failure, findings)
    }

    fn wait_for_copies(&mut self) {
        if self.has_succeeded.is_none() {
            // Without the order, they take the end of their input for it.
            drop(self.process.stdin.take());
        }
        // The requests so far were about the command.
        self.stop_requests.poll();
        let mut abandoned: Option<Instant> = None;
        while !self.is_hopeless(|node| node.done.is_none())
            && abandoned.is_none_or(|since| since.elapsed() < EXIT_TIME)
        {
            self.listen(Duration::from_millis(50));
            if self.stop_requests.poll() && abandoned.is_none() {
                self.send(ABANDON);
                abandoned = Some(Instant::now());
            }
        }
    }
}

fn changed_inputs_finding(changes: &[&ChangedInputs]) -> Option<Finding> {
    let folder = changes.first()?.saved_in.display();
    let files = match changes.iter().map(|of_node| of_node.count).sum() {
        1_usize => "1 file under {input}, which is".to_owned(),
        count => format!("{count} files under {{input}}, which are"),
    };
    Some(Finding::new(
        Severity::Info,
        Code::InputChanged,
        "{input}",
        format!("the command created or changed {files} saved in {folder}"),
        "The original inputs are as they were. Write temporary files to $TMPDIR, which is not copied back.",
    ))
}

fn clash_finding(NameClash { host, count, example }: NameClash) -> Finding {
    let message = format!(
        "another node had used {count} of its file names, so its copies are named like {}",
        example.display()
    );
    Finding::new(Severity::Info, Code::NameClash, host, message, "Put the rank into the names.")
}
