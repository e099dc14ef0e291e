//! The chosen task.

use rankwise_model::finding::Finding;

use super::ranks::{Means, RankOrder, RankRow, RowKey, sorted_rows};
use super::{History, Scroll};
use crate::feed::{Judgement, LogTail, NodeState, Nodes, Pace};

/// A part is `None` until its feed has read it.
#[derive(Default)]
pub(crate) struct TaskView {
    pub nodes: Option<Nodes>,
    pub means: Means,
    pub history: History<Means>,
    /// What the rules of `report` find in the task's entries.
    pub findings: Option<Vec<Finding>>,
    pub is_too_large_to_judge: bool,
    pub log: Option<LogTail>,
    pub order: RankOrder,
    rows: Vec<RowKey>,
    pub ranks_scroll: Scroll,
    pub findings_scroll: Scroll,
    pub log_scroll: Scroll,
}

impl TaskView {
    /// Forgets the task, and keeps the order for the next.
    pub(crate) fn clear(&mut self) {
        *self = Self { order: self.order, ..Self::default() };
    }

    pub(crate) fn set_nodes(&mut self, nodes: Nodes) {
        self.means = Means::of(&nodes.states);
        self.rows = sorted_rows(&nodes.states, self.order);
        if nodes.pace != Pace::WholeRun && !self.rows.is_empty() {
            self.history.add(self.means.clone());
        }
        self.nodes = Some(nodes);
    }

    pub(crate) fn set_judgement(&mut self, judgement: Judgement) {
        self.is_too_large_to_judge = matches!(judgement, Judgement::TooLarge);
        self.findings = Some(match judgement {
            Judgement::Running(findings) => findings,
            Judgement::TooLarge => Vec::new(),
            Judgement::Ended(findings, nodes) => {
                self.set_nodes(nodes);
                findings
            }
        });
    }

    pub(crate) fn sort_by_next_order(&mut self) {
        self.order = self.order.next(self.means.gpu.is_some());
        self.rows = sorted_rows(self.node_states(), self.order);
        self.ranks_scroll = Scroll::default();
    }

    pub(crate) fn node_states(&self) -> &[NodeState] {
        self.nodes.as_ref().map_or(&[], |nodes| &nodes.states)
    }

    pub(crate) fn rows(&self) -> impl ExactSizeIterator<Item = RankRow<'_>> {
        self.rows.iter().map(|key| key.row(self.node_states()))
    }
}
