//! torchrun and its kin, which must be started once on each node, and be told the job's sizes again.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::{Launch, Launcher};
use crate::report::{Report, warning_if};
use crate::request::Shape;
use crate::script::Script;
use crate::wording::count;

struct NodeLaunch<'a> {
    launch: &'a Launch,
    /// The sizes that its options state.
    stated: Shape,
    /// The sizes of the step in which it runs, or those of the job if the batch shell starts it.
    actual: Shape,
    is_in_batch_shell: bool,
    /// It does all of the job's work, in one copy on each of its nodes.
    is_alone: bool,
    /// Its step has `--jobid`, with which srun may take the GPUs of another job.
    names_job: bool,
}

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let only_command = script.only_launch().map(|launch| launch.command);
    for outer in &script.launches {
        let Some(launch) = outer.node_launcher() else { continue };
        let is_in_batch_shell = outer.launcher.is_for_one_node();
        let actual = if is_in_batch_shell { script.request.shape } else { script.shape_of(outer) };
        let is_alone = only_command == Some(outer.command)
            && (is_in_batch_shell || actual.tasks_per_node == Some(1));
        let found = NodeLaunch {
            launch,
            stated: script.shape_of(launch),
            actual,
            is_in_batch_shell,
            is_alone,
            names_job: outer.has("jobid"),
        };
        found.check_gpus(script.request.is_exclusive, report);
        // DeepSpeed and accelerate can reach the other nodes through ssh.
        if launch.launcher == Launcher::Torchrun && launch.is_understood && is_alone {
            found.check_nodes(report);
        }
    }
}

impl NodeLaunch<'_> {
    /// An exclusive job has all of a node's GPUs, however few it asks for.
    fn check_gpus(&self, is_exclusive: bool, report: &mut Report) {
        let (Some(ranks), Some(gpus)) = (self.stated.tasks_per_node, self.actual.gpus_per_node)
        else {
            return;
        };
        let launcher = self.launch.launcher;
        let line = self.launch.line_of(&["nproc-per-node", "num-processes", "num-gpus"]);
        let start = format!(
            "{launcher} starts {} on a node with {}",
            count(ranks, "rank"),
            count(gpus, "GPU")
        );
        let advice = match launcher {
            Launcher::Torchrun => format!("Write: --nproc-per-node={gpus}"),
            _ => "Start one rank for each GPU.".to_owned(),
        };
        if ranks > gpus && !is_exclusive {
            let message = format!("{start}, so some get an invalid device ordinal");
            report.add(warning_if(!self.names_job), Code::LaunchMismatch, line, message, advice);
        } else if ranks < gpus && self.is_alone {
            let message =
                format!("{start}, so the other GPUs stay idle unless a rank uses several");
            report.add(
                warning_if(ranks > 1 && !self.names_job),
                Code::IdleResources,
                line,
                message,
                advice,
            );
        }
    }

    fn check_nodes(&self, report: &mut Report) {
        const OPTION: [&str; 2] = ["nnodes", "nnode"];
        let Some(nodes) = self.actual.nodes else { return };
        let expected =
            if self.launch.option(&OPTION).is_some() { self.stated.nodes } else { Some(1) };
        if self.is_in_batch_shell && nodes > 1 {
            let message = format!(
                "torchrun runs only on the first of the job's {nodes} nodes, and the rest stay idle"
            );
            let advice = "Start one on each node: srun --ntasks-per-node=1 torchrun \
                          --nnodes=$SLURM_JOB_NUM_NODES ...";
            report.warning(Code::IdleResources, self.launch.line, message, advice);
        } else if let Some(expected) = expected.filter(|&expected| expected != nodes) {
            let consequence = if expected > nodes {
                "it waits for the others until its timeout"
            } else {
                "they do not form one group"
            };
            let expected = count(expected, "node");
            let message =
                format!("torchrun expects {expected} but runs on {nodes}, so {consequence}");
            let advice = "Write: --nnodes=$SLURM_JOB_NUM_NODES";
            report.warning(Code::LaunchMismatch, self.launch.line_of(&OPTION), message, advice);
        }
    }
}
