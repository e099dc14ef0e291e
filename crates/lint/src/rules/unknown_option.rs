//! Options that Slurm lacks. A site may have added one with a SPANK plugin, so only a slip of the
//! finger and an option of srun are certain mistakes.

use rankwise_jobs::sbatch::{OptionTable, Setting};
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::PLUGIN_OPTIONS;
use crate::report::Report;
use crate::script::Script;
use crate::spelling::nearest;
use crate::wording::{excerpt, option, write_directive};

/// Options of srun that no plugin is known to give to sbatch.
const OF_SRUN: [&str; 8] =
    ["cpu-bind", "cpu_bind", "mpi", "kill-on-bad-exit", "label", "unbuffered", "exact", "overlap"];

const MAX_UNKNOWN_OPTIONS: usize = 100;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    for setting in script.settings().filter(|setting| !setting.is_known).take(MAX_UNKNOWN_OPTIONS) {
        let (name, line) = (setting.name.as_str(), setting.line_or_first());
        let refusal = match name {
            "workdir" => "Slurm has renamed --workdir, and now refuses the script".to_owned(),
            _ => format!("sbatch has no option --{}, and refuses the script", excerpt(name)),
        };
        if OF_SRUN.contains(&name) {
            report.error(
                Code::UnknownOption,
                line,
                refusal,
                format!("Give it to srun: srun {}", option(setting)),
            );
        } else if let Some((meant, value)) = name
            .split_once(':')
            .filter(|(meant, _)| OptionTable::Sbatch.names().any(|known| known == *meant))
        {
            report.error(Code::UnknownOption, line, refusal, write_directive(meant, value));
        } else if is_from_known_plugin(name) || name.contains('{') {
            // A brace belongs to a template, of which another rule speaks.
            continue;
        } else if let Some(meant) = meant_by(name) {
            let corrected = Setting { name: meant.to_owned(), ..setting.clone() };
            report.error(
                Code::UnknownOption,
                line,
                refusal,
                format!("Write: #SBATCH {}", option(&corrected)),
            );
        } else {
            let message = format!("{refusal} unless your site has added it");
            report.info(
                Code::UnknownOption,
                line,
                message,
                "Look for it at the end of: sbatch --help",
            );
        }
    }
}

fn is_from_known_plugin(name: &str) -> bool {
    PLUGIN_OPTIONS.contains(&name)
        || name.starts_with("container-")
        || name.starts_with("no-container-")
}

fn meant_by(name: &str) -> Option<&'static str> {
    let max_edits = match name.len() {
        ..4 => 0,
        4..9 => 1,
        _ => 2,
    };
    match name {
        "workdir" => Some("chdir"),
        "walltime" => Some("time"),
        "memory" => Some("mem"),
        "name" => Some("job-name"),
        "queue" => Some("partition"),
        _ => nearest(name, OptionTable::Sbatch.names(), max_edits),
    }
}
