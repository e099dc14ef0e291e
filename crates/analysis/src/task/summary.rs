//! A task reduced to what is needed to compare it with others.

use std::mem;
use std::path::PathBuf;

use itertools::Itertools;
use rankwise_formats::residual_findings;
use rankwise_model::check::NodeCheck;
use rankwise_model::finding::{Entity, Finding, Subject};
use rankwise_model::job::{Failure, State, TaskOutcome};

use super::data::TaskData;
use super::factors::Factors;
use super::rank_factors::RankFactors;
use super::slow_ranks::slow_ranks;
use super::value::MetricValue;
use crate::params::Params;
use crate::profile::Diagnosis;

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
    /// How the task ended. Its values count only if it succeeded.
    pub outcome: TaskOutcome,
    pub failure: Option<Failure>,
    pub values: Vec<MetricValue>,
    pub findings: Vec<Finding>,
    pub diagnosis: Diagnosis,
    pub(crate) node_checks: Vec<NodeCheck>,
    /// The folder from which `data` can be read again.
    pub folder: Option<PathBuf>,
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
        let ranks = data.ranks().count() as u32;
        Self {
            index: None,
            launch: None,
            params: Params::default(),
            code_version: None,
            ranks: (ranks > 0).then_some(ranks),
            outcome: State::Succeeded.into(),
            failure: None,
            values,
            diagnosis,
            factors: RankFactors::new(&data).of_task(),
            node_checks: mem::take(&mut data.node_checks),
            findings: mem::take(&mut data.findings).into_iter().unique().collect(),
            folder: None,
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
