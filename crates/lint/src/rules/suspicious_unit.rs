//! Numbers that Slurm reads in a smaller unit than their author probably meant.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::{Report, warning_if};
use crate::script::Script;
use crate::wording::{count, write_directive};

/// Hardly any program starts in fewer mebibytes than this.
const LEAST_MEBIBYTES: u32 = 100;
/// Slurm looks at time limits twice a minute, and nothing is saved in fewer seconds than this.
const LEAST_SECONDS_AHEAD: u64 = 10;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    for setting in script.settings() {
        let (name, line) = (setting.name.as_str(), setting.line_or_first());
        match (name, setting.value.as_deref()) {
            ("mem" | "mem-per-cpu" | "mem-per-gpu", Some(value)) => {
                check_memory(script, name, value, line, report)
            }
            ("time", Some(value)) => check_time(value, line, report),
            _ => {}
        }
    }
    if let (Some(signal), Some(value)) = (&script.request.signal, script.options().value("signal"))
        && let seconds @ 1..LEAST_SECONDS_AHEAD = signal.ahead.as_secs()
    {
        let message = format!(
            "the number in --signal counts seconds, so SIG{} comes as little as {seconds} s \
             before the time limit",
            signal.name
        );
        let in_seconds =
            format!("{}@{}", value.split('@').next().unwrap_or_default(), seconds * 60);
        let advice = format!(
            "For {}, write: #SBATCH --signal={in_seconds}",
            count(seconds as u32, "minute")
        );
        report.warning(Code::SuspiciousUnit, script.line_of(&["signal"]), message, advice);
    }
}

fn check_memory(script: &Script, name: &str, value: &str, line: u32, report: &mut Report) {
    // A CUDA context alone takes some hundred mebibytes, and 128 or 256 is a node's memory in gibibytes.
    let uses_gpus = script.request.shape.gpus_per_node.is_some();
    let is_doubtful = |size: u32| name != "mem-per-cpu" && (uses_gpus || size.is_multiple_of(64));
    if let Ok(size @ 1..=512) = value.parse::<u32>()
        && (size < LEAST_MEBIBYTES || is_doubtful(size))
    {
        let message =
            format!("--{name}={size} asks for {size} MiB, and a job that uses more is killed");
        let advice = write_directive(name, format_args!("{size}G"));
        report.add(warning_if(size < LEAST_MEBIBYTES), Code::SuspiciousUnit, line, message, advice);
    }
}

/// `10:00` is a usual way to ask for ten minutes. But Slurm rounds seconds up to a whole minute, so
/// nobody who knows the format writes `1:30`.
fn check_time(value: &str, line: u32, report: &mut Report) {
    let Some((Ok(minutes), Ok(seconds))) =
        value.split_once(':').map(|(a, b)| (a.parse::<u32>(), b.parse::<u32>()))
    else {
        return;
    };
    let looks_like_days = minutes > 0 && minutes % 24 == 0 && minutes <= 96;
    if seconds > 0 || looks_like_days {
        let limit = u64::from(minutes) * 60 + u64::from(seconds);
        let message =
            format!("--time={value} counts minutes and seconds, so the job gets {limit} s");
        let advice = format!("For hours and minutes, write: #SBATCH --time={value}:00");
        report.add(
            warning_if(minutes > 0 && seconds > 0),
            Code::SuspiciousUnit,
            line,
            message,
            advice,
        );
    }
}
