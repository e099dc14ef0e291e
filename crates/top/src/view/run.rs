//! A run's tasks, their order, and the one that is chosen.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use rankwise_analysis::task_findings;
use rankwise_model::bench::Better;
use rankwise_model::finding::Finding;
use rankwise_model::job::{State, TaskStatus};
use rankwise_stacks::drop_symptoms_of_hang;

use super::ranks::smallest_first;
use super::{Motion, Scroll, TaskView};
use crate::feed::Tasks;
use crate::run::Run;

pub(crate) struct RunView {
    pub run: Arc<Run>,
    /// The tasks, once they have been read.
    pub tasks: Option<Tasks>,
    pub order: TaskOrder,
    /// The tasks' positions in [`Self::statuses`], in that order.
    pub sorted: Vec<usize>,
    pub scroll: Scroll,
    chosen: Option<usize>,
    pub task: TaskView,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskOrder {
    Index,
    /// The tasks that need attention come first.
    State,
    /// The best value comes first, of the metric at this position in the job.
    Metric(usize),
}

impl RunView {
    pub(crate) fn new(run: Arc<Run>) -> Self {
        Self {
            run,
            tasks: None,
            order: TaskOrder::Index,
            sorted: Vec::new(),
            scroll: Scroll::default(),
            chosen: None,
            task: TaskView::default(),
        }
    }

    pub(crate) fn statuses(&self) -> &[TaskStatus] {
        self.tasks.as_ref().map_or(&[], |tasks| &tasks.statuses)
    }

    pub(crate) fn chosen(&self) -> Option<&TaskStatus> {
        self.statuses().get(self.chosen?)
    }

    pub(crate) fn chosen_position(&self) -> usize {
        self.sorted.iter().position(|&task| Some(task) == self.chosen).unwrap_or(0)
    }

    pub(crate) fn update(&mut self, tasks: Tasks) {
        let most_urgent = || tasks.statuses.iter().position_min_by_key(|task| urgency(task));
        self.chosen = self.chosen.or_else(most_urgent);
        self.tasks = Some(tasks);
        self.sort();
    }

    pub(crate) fn choose(&mut self, motion: Motion) {
        if let Some(last) = self.sorted.len().checked_sub(1) {
            let position = self.scroll.moved(self.chosen_position(), motion, last);
            self.chosen = Some(self.sorted[position]);
        }
    }

    /// Also chooses the first task, since that is what the order is asked for.
    pub(crate) fn sort_by_next_order(&mut self) {
        let next_metric = match self.order {
            TaskOrder::Index => None,
            TaskOrder::State => Some(0),
            TaskOrder::Metric(position) => Some(position + 1),
        };
        self.order = match next_metric {
            None => TaskOrder::State,
            Some(position) if self.metric_at(position).is_some() => TaskOrder::Metric(position),
            Some(_) => TaskOrder::Index,
        };
        self.sort();
        self.choose(Motion::First);
    }

    pub(crate) fn metric_at(&self, position: usize) -> Option<(&str, Option<Better>)> {
        let (name, metric) = self.run.job()?.job.metrics.get_index(position)?;
        Some((name, metric.better))
    }

    fn sort(&mut self) {
        let mut tasks = self.statuses().iter().enumerate().collect_vec();
        match self.order {
            TaskOrder::Index => {}
            TaskOrder::State => tasks.sort_by_key(|(_, task)| urgency(task)),
            TaskOrder::Metric(position) => {
                let (name, better) = self.metric_at(position).unwrap_or_default();
                let sign = if better == Some(Better::Higher) { -1.0 } else { 1.0 };
                let value =
                    |task: &TaskStatus| Some(sign * task.metric(name).filter(|it| it.is_finite())?);
                tasks.sort_by(|(_, a), (_, b)| smallest_first(value(a), value(b)));
            }
        }
        self.sorted = tasks.iter().map(|&(position, _)| position).collect();
    }

    /// Returns all that is known to be wrong with the chosen task, with the worst first.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let of_run = self.tasks.iter().filter_map(|tasks| tasks.problem.clone());
        let of_status = self.chosen().map_or(Vec::new(), |task| match self.run.job() {
            Some(_) => task_findings(std::slice::from_ref(task)),
            None => task.latest.iter().flat_map(|latest| latest.findings.clone()).collect(),
        });
        let of_entries = self.task.findings.iter().flatten();
        // What the profiles may explain better is among the entries' findings if it still holds.
        let of_nodes = self.task.node_states().iter().flat_map(|node| &node.reading.findings);
        let of_nodes =
            of_nodes.filter(|it| self.task.is_too_large_to_judge || !it.code.waits_for_profile());
        let of_ranks = of_entries.chain(of_nodes).unique().cloned().collect_vec();
        // An attempt that has ended has repeated some of its ranks' findings, under its own name.
        let is_new = |it: &Finding| of_ranks.iter().all(|known| known.message != it.message);
        let mut findings = of_run.chain(of_status.into_iter().filter(is_new)).collect_vec();
        findings.extend(of_ranks);
        drop_symptoms_of_hang(&mut findings);
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings.into_iter().map(|finding| finding.naming(self.run.argument())).collect()
    }
}

pub(crate) fn is_hung(task: &TaskStatus) -> bool {
    task.progress().is_some_and(|progress| progress.hung_seconds.is_some())
}

/// The smallest needs attention most.
fn urgency(task: &TaskStatus) -> u8 {
    match task.outcome.state {
        State::Running if is_hung(task) => 0,
        State::Running => 1,
        State::Failed | State::TimedOut | State::Lost => 2,
        State::Pending => 3,
        State::Succeeded => 4,
        State::Cancelled => 5,
    }
}
