//! One run as it was read.

use indexmap::IndexMap;
use jiff::Timestamp;
use rankwise_model::bench::Scaling;
use rankwise_model::check::NODE_NAME;
use rankwise_model::counted;
use rankwise_model::finding::{Code, Entity, Finding, RunArgument, Severity};
use rankwise_model::job::State;

use super::axis::ScalingAxis;
use super::provenance::Provenance;
use crate::cost::TaskCost;
use crate::failures::{FailedTask, failure_findings};
use crate::secrets::Secrets;
use crate::task::{MetricValue, TaskSummary};

/// One run, or one file of another tool.
#[derive(Debug, Default, serde::Serialize)]
pub struct RunData {
    pub name: String,
    /// The command that started the run, with its secrets masked.
    pub command: Option<String>,
    /// Names the run in the commands that findings advise.
    #[serde(skip)]
    pub argument: Option<RunArgument>,
    pub started: Option<Timestamp>,
    /// The release of rankwise that recorded the run.
    pub version: Option<String>,
    /// The run is one launch of `check`.
    #[serde(skip)]
    pub is_check: bool,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub scaling: Option<Scaling>,
    /// What the scaling curves count, if the user has chosen that.
    #[serde(skip)]
    pub scaling_axis: Option<ScalingAxis>,
    /// The name of the job's metric that decides which combination is best.
    #[serde(skip)]
    pub deciding_metric: Option<String>,
    #[serde(skip)]
    pub tasks: Vec<TaskSummary>,
    #[serde(skip)]
    pub costs: Vec<TaskCost>,
    /// The findings that belong to no single task.
    #[serde(skip)]
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub secrets: Secrets,
}

impl RunData {
    /// Returns the values of the job's metrics, or of another tool's figures, so that the user can
    /// say how they are to be judged.
    pub fn metrics_mut(&mut self) -> impl Iterator<Item = &mut MetricValue> {
        let values = self.tasks.iter_mut().flat_map(|task| &mut task.values);
        values.filter(|value| value.key.is_user_metric())
    }

    /// Makes the finding's advice name this run.
    pub(super) fn name_in(&self, finding: Finding) -> Finding {
        match &self.argument {
            Some(argument) => finding.naming(argument),
            None => finding,
        }
    }

    /// Returns the findings that need no comparison between tasks.
    pub(super) fn recorded_findings(&self) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        findings.extend(self.unfinished());
        // A task that stands for one node has its failure in that node's verdict.
        let failed =
            self.tasks.iter().filter(|it| it.has_failed() && it.params.get(NODE_NAME).is_none());
        findings.extend(failure_findings(failed.clone().filter_map(|task| {
            Some(FailedTask {
                index: task.index?,
                subject: task.subject(),
                failure: task.failure.as_ref()?,
            })
        })));
        for task in failed.filter(|task| task.failure.is_none()) {
            let mut advice = "It is left out of the results.".to_owned();
            if let Some(log) = task.log_advice() {
                advice += &format!(" {log}");
            }
            let message = task.outcome.to_string();
            findings.push(Finding::new(
                Severity::Warning,
                Code::FailedTask,
                task.subject(),
                message,
                advice,
            ));
        }
        findings.extend(self.task_findings());
        findings
    }

    fn unfinished(&self) -> Option<Finding> {
        let states = self.tasks.iter().map(|task| task.outcome.state);
        let count = states.filter(|state| matches!(state, State::Pending | State::Running)).count();
        (count > 0).then(|| {
            let message = format!(
                "it has not finished yet, with {} pending or running",
                counted(count, "task")
            );
            let advice = "Run rankwise status --wait, and then this report again.";
            Finding::new(Severity::Info, Code::CutOff, Entity::ThisJob, message, advice)
        })
    }

    /// Returns the tasks' own findings. A finding that several repeats share is listed once.
    fn task_findings(&self) -> Vec<Finding> {
        if let [only] = &self.tasks[..] {
            return only.findings.clone();
        }
        let mut tasks_by_finding = IndexMap::<_, Vec<_>>::new();
        for task in &self.tasks {
            for finding in &task.findings {
                tasks_by_finding
                    .entry((&task.params, task.launch, finding))
                    .or_default()
                    .push(task);
            }
        }
        let findings = tasks_by_finding.into_iter().map(|((params, _, finding), tasks)| {
            let subject = if let [only] = tasks[..] {
                only.subject()
            } else {
                params.subject_of_tasks(Entity::Tasks(
                    tasks.iter().filter_map(|it| it.index).collect(),
                ))
            };
            finding.clone().within(subject)
        });
        findings.collect()
    }
}
