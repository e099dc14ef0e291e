//! Checks an attempt's nodes before its command, and collects their verdicts.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{HostList, is_same_host};
use rankwise_process::channel::Received;
use rankwise_process::signals::SIGTERM;
use rankwise_process::{Helper, OnDrop, own_program};

use super::deadline::KILL_DELAY;
use super::ranks::POLL_INTERVAL;
use crate::batch::backend::AssignedResources;
use crate::batch::launch::LaunchPlan;
use crate::error::Result;
use crate::node::preflight_agent::{CHECK_TIMEOUT, Message, Verdict};
use crate::subcommands::PREFLIGHT_COMMAND;

/// The agents are given up after this long without a message from any of them.
const SILENCE_TIMEOUT: Duration = CHECK_TIMEOUT.saturating_add(Duration::from_secs(30));
const NO_LOAD: &str = "the GPU got no load, since other tasks share it";

/// The verdict on each of an attempt's nodes.
pub(super) struct Preflight(Vec<Node>);

struct Node {
    name: String,
    has_started: bool,
    verdict: Option<Verdict>,
}

impl Preflight {
    /// Runs the check on all nodes, unless `must_stop` ends it early. The launcher's messages go to
    /// `log`.
    pub(super) fn run(
        plan: &LaunchPlan,
        resources: &AssignedResources,
        log: &File,
        must_stop: impl FnMut() -> bool,
    ) -> Self {
        let mut preflight = Self::of(&resources.hosts);
        let shares_gpu = resources.request.gpu_part.is_some() && !resources.request.runs_alone();
        let mut argv = vec![own_program(), PREFLIGHT_COMMAND, "--"];
        // A load would take memory from the other tasks on the GPU, and theirs would slow it down.
        argv.push(if shares_gpu { "--passive" } else { "--quick" });
        if resources.request.shape.gpus_per_node == Some(0) {
            argv.push("--device=cpu");
        }
        let command = plan.for_preflight(argv.into_iter().map(str::to_owned).collect());
        let listened = command.and_then(|command| preflight.listen(command, log, must_stop));
        let why_silent = listened
            .err()
            .map_or("the launcher brought no verdict from there".to_owned(), |it| it.to_string());
        for Node { verdict, .. } in &mut preflight.0 {
            *verdict = Some(match verdict.take() {
                None => Verdict::Incomplete(why_silent.clone()),
                Some(Verdict::Passed) if shares_gpu => Verdict::Incomplete(NO_LOAD.to_owned()),
                Some(Verdict::Incomplete(why)) if shares_gpu => {
                    Verdict::Incomplete(format!("{NO_LOAD}; {why}"))
                }
                Some(verdict) => verdict,
            });
        }
        preflight
    }

    fn of(hosts: &[String]) -> Self {
        let node = |name: &String| Node { name: name.clone(), has_started: false, verdict: None };
        Self(hosts.iter().map(node).collect())
    }

    fn listen(
        &mut self,
        mut command: Command,
        log: &File,
        mut must_stop: impl FnMut() -> bool,
    ) -> Result<()> {
        command.stderr(log.try_clone()?);
        let mut agents =
            Helper::<(), Message>::start_through_launcher(command, false, OnDrop::KillGroup)?;
        // This counts polls and not the clock, so that a suspended job is not taken for a hung one.
        let mut silence = Duration::ZERO;
        while !self.is_complete() && !must_stop() {
            match agents.messages.receive(POLL_INTERVAL) {
                Received::Message(message) => {
                    silence = Duration::ZERO;
                    self.add(message);
                }
                Received::TimedOut if silence < SILENCE_TIMEOUT => silence += POLL_INTERVAL,
                Received::TimedOut => {
                    self.give_up();
                    break;
                }
                Received::Closed => break,
            }
        }
        // The ranks need the step's cores, and an srun that is killed outright leaves its step behind.
        if !self.is_complete() || agents.process.wait_timeout(KILL_DELAY)?.is_none() {
            agents.process.signal(SIGTERM);
            agents.process.wait_timeout(KILL_DELAY)?;
        }
        Ok(())
    }

    fn add(&mut self, Message { node: name, verdict }: Message) {
        let node = match &mut self.0[..] {
            // This machine is known by its host name, and the scheduler may have another for it.
            [only] => {
                if !is_same_host(&only.name, &name) {
                    only.name = name;
                }
                Some(only)
            }
            nodes => nodes.iter_mut().find(|node| is_same_host(&node.name, &name)),
        };
        if let Some(node) = node {
            node.has_started = true;
            node.verdict = verdict;
        }
    }

    /// Fails the nodes that hang. A node that the launcher has not reached has done nothing wrong.
    fn give_up(&mut self) {
        for node in self.0.iter_mut().filter(|node| node.has_started) {
            node.verdict.get_or_insert_with(Verdict::hung);
        }
    }

    fn is_complete(&self) -> bool {
        self.0.iter().all(|node| node.verdict.is_some())
    }

    pub(super) fn failed_nodes(&self) -> Option<HostList> {
        let failed = self.0.iter().filter(|node| matches!(node.verdict, Some(Verdict::Failed(_))));
        let nodes: HostList = failed.map(|node| &node.name).collect();
        (!nodes.0.is_empty()).then_some(nodes)
    }

    /// Returns a finding for each node that has failed, and one for each reason of incomplete checks.
    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut incomplete = Vec::new();
        for Node { name, verdict, .. } in &self.0 {
            match verdict {
                Some(Verdict::Failed(reason)) => findings.push(failed(name, reason)),
                Some(Verdict::Incomplete(reason)) => incomplete.push((reason, name)),
                Some(Verdict::Passed) | None => {}
            }
        }
        for (reason, names) in incomplete.into_iter().into_group_map().into_iter().sorted() {
            findings.push(not_tested(&names.into_iter().collect(), reason));
        }
        findings
    }
}

fn failed(node: &str, reason: &str) -> Finding {
    let message = format!("the node failed the preflight check: {}", reason.trim_end_matches('.'));
    let advice = "The command was not run there. Tell the cluster's administrators.";
    let subject = Entity::Host(node.to_owned());
    Finding::new(Severity::Error, Code::FailedPreflight, subject, message, advice)
}

fn not_tested(nodes: &HostList, reason: &str) -> Finding {
    let message = format!("the preflight check is incomplete: {reason}");
    let advice = "That is not held against the node.";
    let subject = Entity::HostList(nodes.to_string());
    Finding::new(Severity::Warning, Code::NotTested, subject, message, advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_fails_only_a_node_on_which_the_check_has_started() {
        let mut preflight = Preflight::of(&["n1", "n2", "n3"].map(str::to_owned));
        for (node, verdict) in [("n1", None), ("n2.site", None), ("n1", Some(Verdict::Passed))] {
            preflight.add(Message { node: node.to_owned(), verdict });
        }
        assert_eq!(preflight.failed_nodes(), None);
        preflight.give_up();
        assert_eq!(preflight.failed_nodes(), "n2".parse().ok());
    }

    #[test]
    fn a_single_node_is_named_as_the_scheduler_names_it() {
        let mut preflight = Preflight::of(&["ip-10-0-0-7".to_owned()]);
        preflight.add(Message { node: "gpu3".to_owned(), verdict: Some(Verdict::hung()) });
        assert_eq!(preflight.failed_nodes(), "gpu3".parse().ok());
    }
}
