//! Steps whose other nodes keep waiting after one has failed. MPI ends its own ranks, but torchrun
//! and its kin know only those of one node.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::Launcher;
use crate::report::Report;
use crate::script::Script;

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    if context.limits.kills_on_bad_exit || script.mentions("SLURM_KILL_BAD_EXIT") {
        return;
    }
    for launch in script.launches.iter().filter(|launch| launch.launcher == Launcher::Srun) {
        // An elastic job is meant to outlive a node.
        let gives_up_on_failure =
            launch.node_launcher().is_some_and(|it| it.number(&["max-restarts"]).is_none());
        if gives_up_on_failure
            && script.shape_of(launch).nodes > Some(1)
            && launch.option(&["kill-on-bad-exit", "wait"]).is_none()
        {
            report.info(
                Code::SurvivingRanks,
                launch.line,
                "if one node's ranks fail, the other nodes wait for them until a timeout, unless \
                 the site sets KillOnBadExit",
                "Write: srun --kill-on-bad-exit=1",
            );
        }
    }
}
