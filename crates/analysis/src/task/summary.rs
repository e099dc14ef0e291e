//! A task reduced to what is needed to compare it with others.

use std::collections::BTreeMap;
use std::mem;
use std::path::PathBuf;

use itertools::Itertools;
use rankwise_formats::residual_findings;
use rankwise_model::check::NodeCheck;
use rankwise_model::finding::{Entity, Finding, Subject};
use rankwise_model::job::{Curve, Failure, State, TaskOutcome};

use super::data::TaskData;
use super::factors::Factors;
use super::hardware;
use super::rank_factors::RankFactors;
use super::slow_ranks::slow_ranks;
use super::value::MetricValue;
use crate::params::Params;
use crate::profile::Diagnosis;
use crate::usage::Usage;

/// The values and findings of one task, and the factors under which it ran.
#[derive(Debug)]
pub struct TaskSummary {
    /// The task's index, if it belongs to a job.
    pub index: Option<u32>,
    /// The number of the launch, if it is one of those in another tool's file.
    pub launch: Option<u32>,
    pub params: Params,
    /// The version of the code that it ran, if the tasks of its job ran several.
    pub code_version: Option<u32>,
    pub ranks: Option<u32>,
    pub nodes: Option<u32>,
    /// The number of GPUs on all its nodes, if it had any.
    pub gpus: Option<u32>,
    /// The name of each of its nodes, with a description of the node's hardware if that was recorded.
    pub(crate) hardware: BTreeMap<String, Option<String>>,
    /// The CPUs and GPUs of its first node, if they were recorded.
    pub(crate) node_kind: Option<String>,
    /// How the task ended. Its values count only if it succeeded.
    pub outcome: TaskOutcome,
    pub failure: Option<Failure>,
    pub values: Vec<MetricValue>,
    /// The course of each metric that took several values, also if the task did not succeed.
    pub curves: Vec<(String, Curve)>,
    pub findings: Vec<Finding>,
    pub diagnosis: Diagnosis,
    pub(crate) usage: Usage,
    pub(crate) node_checks: Vec<NodeCheck>,
    /// The folder from which `data` can be read again.
    pub folder: Option<PathBuf>,
    pub output: Option<PathBuf>,
    /// Its folder for checkpoints, if it has written one.
    pub checkpoint: Option<PathBuf>,
    /// All that the task recorded. A large job drops it to save memory.
    pub data: Option<Box<TaskData>>,
    pub(crate) factors: Factors,
}

impl TaskSummary {
    pub fn new(mut data: TaskData) -> Self {
        let diagnosis = Diagnosis::of(&data);
        data.findings = diagnosis.merge_findings(&data.findings);
        data.findings.extend(slow_ranks(&data));
        data.findings.extend(residual_findings(&data.hpl));
        let mut values = MetricValue::of_benchmarks(&data.results);
        values.extend(data.hpl.iter().filter_map(MetricValue::of_hpl));
        let if_any = |count: usize| (count > 0).then_some(count as u32);
        let gpus = data.gpus().unique_by(|it| (&it.host, it.gpu.identity()));
        let hardware =
            data.hosts.iter().map(|(name, host)| (name.clone(), hardware::describe(host)));
        Self {
            index: None,
            launch: None,
            params: Params::default(),
            code_version: None,
            ranks: if_any(data.ranks().count()),
            nodes: if_any(data.hosts.len()),
            gpus: if_any(gpus.count()),
            hardware: hardware.collect(),
            node_kind: data.hosts.values().find_map(hardware::kind),
            outcome: State::Succeeded.into(),
            failure: None,
            values,
            curves: Vec::new(),
            diagnosis,
            usage: data.usage(),
            factors: RankFactors::new(&data).of_task(),
            node_checks: mem::take(&mut data.node_checks),
            findings: mem::take(&mut data.findings).into_iter().unique().collect(),
            folder: None,
            output: None,
            checkpoint: None,
            data: Some(data.into()),
        }
    }

    pub(crate) fn subject(&self) -> Subject {
        self.params.subject_of_tasks(match (self.index, self.launch) {
            (Some(index), _) => Entity::Task(index),
            (None, Some(number)) => Entity::Launch(number),
            (None, None) => Entity::ThisRun,
        })
    }

    pub fn name(&self) -> String {
        self.subject().to_string()
    }

    pub fn has_failed(&self) -> bool {
        self.outcome.state.is_final() && self.outcome.state != State::Succeeded
    }

    /// Returns the advice that leads to the task's log, if it belongs to a job.
    pub(crate) fn log_advice(&self) -> Option<String> {
        Some(crate::failures::log_advice(self.index?, None))
    }
}
