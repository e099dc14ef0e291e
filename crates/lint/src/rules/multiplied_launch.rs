//! A launcher that is itself started once for each task.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::Launcher;
use crate::report::Report;
use crate::script::Script;
use crate::wording::count;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    for launch in &script.launches {
        let Some(inner) = launch.inner.as_deref() else { continue };
        // `bash -c` may run the launcher in only one of the tasks.
        if script.commands()[inner.command].scope.is_conditional && inner.command != launch.command
        {
            continue;
        }
        let step = script.shape_of(launch);
        let (outer_name, inner_name) = (launch.launcher, inner.launcher);
        if inner_name.is_for_one_node() {
            let group = script.shape_of(inner);
            let ranks = group.tasks_per_node;
            let spread_over_group =
                step.tasks.zip(group.nodes).map(|(tasks, nodes)| tasks.div_ceil(nodes));
            // Several launchers of one rank each make a whole, if each is told to be a node of its own.
            let is_one_for_each_gpu =
                ranks == Some(1) || step.gpus_per_task.is_some() && step.gpus_per_task == ranks;
            if let Some(copies @ 2..) = step.tasks_per_node.or(spread_over_group)
                && !is_one_for_each_gpu
                && !outer_name.is_for_one_node()
            {
                let total = match ranks.and_then(|ranks| ranks.checked_mul(copies)) {
                    Some(total) => format!(", which makes {} a node", count(total, "rank")),
                    None => String::new(),
                };
                let message = format!(
                    "{outer_name} starts {inner_name} {copies} times on each node, and each copy \
                     starts all of the node's ranks{total}"
                );
                let advice =
                    "Give one task all of a node's CPUs, and write: #SBATCH --ntasks-per-node=1";
                report.warning(Code::MultipliedLaunch, launch.line, message, advice);
            }
        } else if inner_name != Launcher::Other && step.has_several_tasks() {
            let message = format!(
                "{outer_name} starts {inner_name} once for each task, and each copy starts all \
                 ranks again"
            );
            report.warning(
                Code::MultipliedLaunch,
                launch.line,
                message,
                format!("Keep only one launcher: {inner_name} PROGRAM"),
            );
        }
    }
}
