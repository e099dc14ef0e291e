//! Asks the scheduler about a job's tasks before any is queued, and corrects their layout.

use std::num::NonZeroU32;
use std::path::Path;

use itertools::Itertools;
use rankwise_jobs::scheduler::{self, Blame, JobArray, Verdict};
use rankwise_jobs::{Job, launcher};
use rankwise_model::hardware::HostList;
use rankwise_model::job::TaskList;

use super::layout::{Layout, can_spread_further};
use super::script::batch_script;
use crate::error::{Error, Result};
use crate::job_run::JobRun;

/// Asks the scheduler about tasks that would be recorded in `run_dir`.
pub(super) struct Trial<'a> {
    pub job: &'a Job,
    pub tasks: &'a TaskList,
    pub run_dir: &'a Path,
}

impl Trial<'_> {
    /// Fails if the scheduler would refuse a task. Spreads the ranks of `layout` over more nodes if the
    /// scheduler takes them only so.
    pub(super) fn check(&self, layout: &mut Layout) -> Result<()> {
        self.check_node_names(layout)?;
        self.check_rank_sweep(layout)?;
        let info = layout.scheduler.info();
        launcher::check_supported(self.job, info).map_err(|it| Error::Refused(it.to_string()))?;
        JobRun::check_directory(self.run_dir, self.job)?;

        let runnable = layout.arrays.iter().filter(|it| layout.unavailable_node(it).is_none());
        // With a task for each node, one task shows whether the job can run at all.
        let limit = if self.job.names_nodes() { 1 } else { usize::MAX };
        let kinds = runnable.unique_by(|array| &array.resources).take(limit);
        for task in kinds.map(first_task).collect_vec() {
            self.check_task(layout, task)?;
        }
        layout.notes = layout.notes.drain(..).unique().collect();
        Ok(())
    }

    fn check_node_names(&self, layout: &Layout) -> Result<()> {
        let nodes = &layout.cluster.nodes;
        let names = layout.arrays.iter().filter_map(|array| array.resources.node_name.clone());
        let unknown: HostList = names.filter(|name| !nodes.contains_key(name)).collect();
        // A site may hide all of its nodes.
        if nodes.is_empty() || unknown.0.is_empty() {
            return Ok(());
        }
        let kind = layout.scheduler.info().kind;
        Err(Error::Refused(format!("{kind} has no node named {unknown}, so nothing was submitted")))
    }

    /// On whole nodes, the ranks of a sweep's smaller tasks must be kept from taking more cores than
    /// those of its largest. That takes the size of a node.
    fn check_rank_sweep(&self, layout: &Layout) -> Result<()> {
        let is_unlimited =
            |it: &JobArray| it.resources.is_exclusive() && it.shape.cores_per_rank.is_none();
        if layout.cluster.nodes.is_empty()
            && !self.job.representatives().map(|task| task.resources().rank_count()).all_equal()
            && layout.arrays.iter().any(is_unlimited)
        {
            return Err(Error::Refused(format!(
                "{} does not show the size of its nodes, so the ranks of this sweep cannot be given \
                 equal shares of one. Set cores-per-rank.",
                layout.scheduler.info().kind
            )));
        }
        Ok(())
    }

    /// Checks the array that starts with this task.
    fn check_task(&self, layout: &mut Layout, task: u32) -> Result<()> {
        let kind = layout.scheduler.info().kind;
        let refuse = |error: scheduler::Error| {
            Error::Refused(format!(
                "{kind} would refuse task {task}, so nothing was submitted: {error}"
            ))
        };
        let array = layout.arrays.iter().find(|array| first_task(array) == task);
        let array = array.expect("packing does not change which tasks share an array").clone();
        if let Some(time) = array.resources.time {
            let margins = self.job.check_margins(time);
            margins.map_err(|why| Error::Refused(format!("in task {task}, {why}")))?;
        }
        let error = match self.verdict(layout, &array).map_err(refuse)? {
            Verdict::Accepted => return Ok(()),
            Verdict::CannotStartNow(error) => error,
            Verdict::NoSuitableNodes(error) => {
                layout.fetch_nodes(self.job)?;
                let blame = layout.cluster.blames_unavailable_nodes(&array.resources, array.shape);
                if blame != Blame::Yes && self.spread(layout, &array) {
                    return self.check_task(layout, task);
                }
                // Only the real submission tells hidden nodes that are too small from drained ones.
                let is_hidden = layout.cluster.nodes.is_empty();
                if blame == Blame::No && !is_hidden {
                    return Err(refuse(error));
                }
                if is_hidden && can_spread_further(&array) {
                    layout.note_unknown_node_size();
                }
                error
            }
        };
        let reason = error.last_line();
        layout.may_wait_long = true;
        layout
            .notes
            .push(format!("{kind} could not start the job now, so it may wait long: {reason}"));
        Ok(())
    }

    /// Puts fewer of the array's ranks on each node, if the scheduler then takes them. The nodes may be
    /// hidden, or a limit of the site may keep a job from filling one.
    pub(super) fn spread(&self, layout: &mut Layout, array: &JobArray) -> bool {
        if !can_spread_further(array) {
            return false;
        }
        let fits = |&ranks: &NonZeroU32| {
            let trial = array.on_one_node(ranks, &layout.cluster);
            matches!(self.verdict(layout, &trial), Ok(Verdict::Accepted))
        };
        let counts = (1..=array.shape.ranks_per_node).filter_map(NonZeroU32::new).collect_vec();
        let most = counts.partition_point(fits) as u32;
        if most == 0 || most == array.shape.ranks_per_node {
            return false;
        }
        layout.cluster.limit_ranks_per_node(&array.resources, most);
        layout.arrays = scheduler::arrays(self.job, self.tasks, &layout.cluster);
        layout.notes.push(format!(
            "Trial jobs show that {} takes {most} of these ranks on a node. To skip the trials, or to \
             choose another number, set ranks-per-node.",
            layout.scheduler.info().kind
        ));
        true
    }

    fn verdict(&self, layout: &Layout, array: &JobArray) -> scheduler::Result<Verdict> {
        layout.scheduler.validate(&batch_script(self.job, array, self.run_dir, 0, &[]))
    }
}

fn first_task(array: &JobArray) -> u32 {
    array.tasks.iter().next().unwrap_or(0)
}
