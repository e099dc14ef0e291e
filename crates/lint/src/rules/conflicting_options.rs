//! Options that Slurm refuses together, or of which it drops one.

use rankwise_jobs::sbatch::{Options, Origin, Release, values};
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::launch::Launcher;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::{count, option, write_directive};

/// Pairs of options, each with the first release that refuses it, unless all of them do.
const EXCLUSIVE: [(&str, &str, Option<Release>); 10] = [
    ("mem", "mem-per-cpu", None),
    ("mem", "mem-per-gpu", None),
    ("mem-per-cpu", "mem-per-gpu", None),
    ("ntasks-per-gpu", "gpus-per-task", None),
    ("ntasks-per-gpu", "gpus-per-socket", None),
    ("ntasks-per-gpu", "ntasks-per-node", None),
    ("cpus-per-task", "cpus-per-gpu", None),
    ("core-spec", "thread-spec", None),
    ("exclusive", "oversubscribe", Some(Release(23, 2))),
    ("gpus-per-node", "gres", Some(Release(26, 5))),
];

/// Most clusters run this release or a later one.
const WIDELY_INSTALLED: Release = Release(23, 11);

/// Slurm drops `--hint` beside one of these.
const OVERRIDE_HINT: [&str; 4] =
    ["ntasks-per-core", "threads-per-core", "extra-node-info", "cpu-bind"];

pub(super) fn check(script: &Script, context: &Context, report: &mut Report) {
    for options in script.directives.components() {
        check_exclusive_pairs(options, context.release(), report);
        check_counts(options, report);
        if let Some(hint) =
            options.get("hint").filter(|hint| matches!(hint.origin, Origin::Line(_)))
            && let Some(other) = OVERRIDE_HINT.iter().find(|name| options.has(name))
        {
            report_dropped_hint(hint.line_or_first(), other, report);
        }
    }
    for launch in script.launches.iter().filter(|launch| launch.launcher == Launcher::Srun) {
        let is_only_verbose = matches!(launch.text("cpu-bind"), Some("v" | "verbose"));
        let overrides =
            |name: &&&str| launch.has(name) && !(**name == "cpu-bind" && is_only_verbose);
        if let (Some(hint), Some(other)) =
            (launch.option(&["hint"]), OVERRIDE_HINT.iter().find(overrides))
        {
            report_dropped_hint(hint.line, other, report);
        }
    }
}

/// The option that remains often has the same effect as the hint.
fn report_dropped_hint(line: u32, other: &str, report: &mut Report) {
    let message = format!("Slurm ignores --hint beside --{other}");
    let advice =
        "Remove --hint. In place of --hint=nomultithread, you can write: --threads-per-core=1";
    report.info(Code::ConflictingOptions, line, message, advice);
}

fn check_exclusive_pairs(options: &Options, release: Option<Release>, report: &mut Report) {
    // An option in the script overrides a conflicting one from the environment.
    let in_script =
        |name| options.get(name).filter(|setting| matches!(setting.origin, Origin::Line(_)));
    for (one, other, since) in EXCLUSIVE {
        let (Some(one), Some(other)) = (in_script(one), in_script(other)) else { continue };
        if other.name == "gres" && other.value.as_deref().and_then(values::gpus_in_gres) == Some(0)
        {
            continue;
        }
        let line = one.line_or_first().max(other.line_or_first());
        let refusal = format!("refuses {} together with {}", option(one), option(other));
        let advice = format!("Keep only one of them, such as: #SBATCH {}", option(one));
        match since {
            Some(since) if release < Some(since) => {
                let is_likely = release.is_none() && since <= WIDELY_INSTALLED;
                let message = format!("from {since} on, Slurm {refusal}");
                report.add(warning_if(is_likely), Code::ConflictingOptions, line, message, advice);
            }
            _ => report.error(Code::ConflictingOptions, line, format!("sbatch {refusal}"), advice),
        }
    }
}

fn check_counts(options: &Options, report: &mut Report) {
    let number = |name| options.value(name)?.parse::<u32>().ok().filter(|&number| number > 0);
    let (Some(nodes), Some(tasks), Some(setting)) =
        (number("nodes"), number("ntasks"), options.get("ntasks"))
    else {
        return;
    };
    let line = setting.line_or_first();
    if tasks < nodes {
        let message = format!(
            "--ntasks counts the tasks of all nodes, so Slurm gives the job {} instead of {nodes}",
            count(tasks, "node")
        );
        report.warning(
            Code::ConflictingOptions,
            line,
            message,
            write_directive("ntasks-per-node", tasks),
        );
    } else if let Some(per_node) = number("ntasks-per-node")
        && let Some(room) = nodes.checked_mul(per_node).filter(|&room| room < tasks)
    {
        let message =
            format!("{tasks} tasks do not fit on {} with {per_node} each", count(nodes, "node"));
        report.warning(Code::ConflictingOptions, line, message, write_directive("ntasks", room));
    }
}
