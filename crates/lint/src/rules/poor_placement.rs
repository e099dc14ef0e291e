//! Judges where the script's flags put its ranks, by the rules of `rankwise where`.

use rankwise_model::finding::{Code, Severity};
use rankwise_placement::judge_predicted;

use crate::context::Context;
use crate::placement::{Placement, placements};
use crate::report::Report;
use crate::script::Script;

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    let Some(topology) = context.topology else { return };
    for Placement { line, ranks, job_cpus, job_gpus, is_certain } in
        placements(script, topology, context.release())
    {
        let program_may_choose = ranks.iter().all(|rank| rank.gpus.len() > 1);
        for mut finding in judge_predicted(topology, job_cpus, job_gpus, &ranks) {
            if !is_certain || finding.code == Code::SharedGpu && program_may_choose {
                finding.severity = Severity::Info;
            }
            report.add_finding(line, finding);
        }
    }
}
