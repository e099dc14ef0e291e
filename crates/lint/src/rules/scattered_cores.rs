//! A few cores on each of several nodes, where one node would hold them all.

use rankwise_jobs::scheduler::PartitionLimits;
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::request::product;
use crate::script::Script;
use crate::wording::count;

/// With one of these, the job may need its nodes for something other than their cores.
const OTHER_NEEDS: [&str; 8] = [
    "exclusive",
    "gres",
    "gpus",
    "gpus-per-node",
    "gpus-per-task",
    "mem",
    "mem-per-cpu",
    "clusters",
];

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    let options = script.options();
    let shape = script.request.shape;
    let is_chosen = |partition: &&PartitionLimits| {
        options.value("partition").map_or(partition.is_default, |name| name == partition.name)
    };
    let partition = context.limits.partitions.iter().find(is_chosen);
    let smallest_node = partition.and_then(|it| it.nodes.iter().map(|node| node.cores).min());
    if let (Some(nodes @ 2..), Some(tasks), Some(cores)) = (shape.nodes, shape.tasks, smallest_node)
        && let Some(cpus) = product(Some(tasks), shape.cpus_per_task.or(Some(1)))
        && cpus <= cores
        // With one task on each node, a launcher or a program often takes the whole node.
        && tasks > nodes
        && !OTHER_NEEDS.iter().any(|name| options.has(name))
    {
        let message = format!(
            "the job spreads {} over {nodes} nodes, although one node has {cores} cores, so its \
             tasks talk over the network for no gain",
            count(cpus, "CPU")
        );
        let advice = format!("Write: #SBATCH --nodes=1 --ntasks-per-node={tasks}");
        report.info(Code::ScatteredCores, script.line_of(&["nodes", "ntasks"]), message, advice);
    }
}
