//! Translates the `#SBATCH` lines.

use itertools::Itertools;
use rankwise_jobs::sbatch::values::{self, Time};
use rankwise_jobs::sbatch::{ArraySpec, Directives, Setting};
use rankwise_jobs::scheduler::user_directive;
use rankwise_jobs::{MAX_TASKS, Signal, Text, compact_ranges};
use rankwise_lint::Script;
use rankwise_model::hardware::HostList;
use rankwise_model::job::SchedulerKind;

use crate::Paths;
use crate::draft::Draft;
use crate::words::{ARRAY_KEY, ARRAY_VARIABLE, submit_directory};

pub(crate) const OWN_BINDING: &str =
    "rankwise binds the ranks to cores and GPUs. To choose them yourself, see [bind].";
const OWN_LOG: &str = "Each task has a log in the run's record: rankwise logs.";

pub(crate) fn translate(script: &Script, paths: &Paths, draft: &mut Draft) {
    if paths.submit_directory.is_some() {
        draft.set("workdir", submit_directory(paths));
    }
    let options = script.options();
    for setting in &options.settings {
        let line = setting.line_or_first();
        if options.get(&setting.name).is_some_and(|last| !std::ptr::eq(last, setting)) {
            draft.replaced(line, format!("A later --{} overrides this one.", setting.name));
        } else if translate_setting(script, setting, draft).is_none() {
            draft.untranslated(line, format!("The job file cannot say this --{}.", setting.name));
        }
    }
    for setting in script.directives.components()[1..].iter().flat_map(|it| &it.settings) {
        draft.untranslated(setting.line_or_first(), "A job file cannot be heterogeneous.");
    }
    for error in &script.directives.errors {
        draft.untranslated(error.line, "sbatch cannot read this line either.");
    }
    let first_command = script.directives.first_command_line.unwrap_or(u32::MAX);
    for (number, line) in (1..).zip(script.text.lines()) {
        let is_read = number < first_command && Directives::text_of(line).is_some();
        if ["#PBS", "#BSUB", "#BB", "#DW"].iter().any(|prefix| line.starts_with(prefix)) {
            draft.untranslated(number, "Only #SBATCH lines are translated.");
        } else if !is_read && line.trim_start().starts_with("#SBATCH") {
            draft.untranslated(number, "sbatch ignores this line too. See rankwise lint.");
        }
    }
}

/// Returns `None` if the job file has no way to say the same.
fn translate_setting(script: &Script, setting: &Setting, draft: &mut Draft) -> Option<()> {
    let line = setting.line_or_first();
    let value = setting.value.as_deref().unwrap_or_default();
    let count = || value.parse::<u32>().ok().filter(|&count| count > 0);
    match setting.name.as_str() {
        "job-name" if !value.is_empty() => draft.set("name", value),
        "nodes" => draft.set("resources.nodes", count()?),
        "ntasks" => draft.set("resources.ranks", count()?),
        "ntasks-per-node" => draft.set("resources.ranks-per-node", count()?),
        "cpus-per-task" => {
            draft.set("resources.cores-per-rank", count()?);
            draft.replaced(
                line,
                "cores-per-rank counts whole cores, where Slurm may count threads.",
            );
        }
        "time" => match values::time(value)? {
            Time::Limited(limit) => draft.set("resources.time", minutes_as_text(limit.as_secs())),
            Time::Unlimited => return None,
        },
        "mem" => draft.set("resources.memory", memory_as_text(values::mebibytes(value)?)),
        name @ ("partition" | "account" | "qos" | "constraint") if !value.is_empty() => {
            draft.set(&format!("resources.{name}"), value);
        }
        "exclusive" if setting.value.is_none() => draft.set("resources.exclusive", true),
        name @ ("exclude" | "nodelist") if !value.contains('/') => {
            draft.set(&format!("scheduler.{name}"), value.parse::<HostList>().ok()?.to_string());
        }
        "reservation" => draft.set("scheduler.reservation", value),
        "chdir" => draft.change_directory(&Text::escape(value)),
        "gres" => translate_gres(value, draft)?,
        "gpus-per-node" => set_gpus("gpus-per-node", value, values::gpu_count(value)?, draft)?,
        // With both, Slurm gives each node the larger number.
        "gpus-per-task"
            if script.options().has("gpus-per-node") || script.options().has("gres") =>
        {
            draft.replaced(line, OWN_BINDING);
        }
        "gpus-per-task" => set_gpus("gpus-per-rank", value, values::gpu_count(value)?, draft)?,
        "gpus" if script.request.shape.gpus_per_task.is_none() => {
            set_gpus("gpus-per-node", value, script.request.shape.gpus_per_node?, draft)?;
        }
        "array" => translate_array(&value.parse().ok()?, draft)?,
        "signal" => {
            let request = values::signal_request(value)?;
            // A script that stays whole passes the signal on itself.
            if script.commands().iter().any(|command| command.is("trap")) {
                return pass_on(setting, draft);
            }
            draft.set("signal", request.name.parse::<Signal>().ok()?.to_string());
            draft.set("notice", format!("{}s", request.ahead.as_secs().max(1)));
        }
        "output" | "error" | "open-mode" => draft.replaced(line, OWN_LOG),
        "input" => return None,
        "gpu-bind" => draft.replaced(line, OWN_BINDING),
        _ => pass_on(setting, draft)?,
    }
    Some(())
}

fn pass_on(Setting { name, value, .. }: &Setting, draft: &mut Draft) -> Option<()> {
    let option = [format!("--{name}")].iter().chain(value).join("=");
    user_directive(&option, Some(SchedulerKind::Slurm)).ok()?;
    draft.push("scheduler.options", option);
    Some(())
}

fn translate_gres(list: &str, draft: &mut Draft) -> Option<()> {
    let is_gpu =
        |item: &&str| item.trim_start_matches("gres/").split([':', '=']).next() == Some("gpu");
    let (gpus, others): (Vec<_>, Vec<_>) = list.split(',').partition(is_gpu);
    match gpus[..] {
        [] => {}
        [item] => {
            let type_and_count = item.split_once([':', '=']).map_or("", |(_, rest)| rest);
            set_gpus("gpus-per-node", type_and_count, values::gpus_in_gres(item)?, draft)?;
        }
        _ => return None,
    }
    if !others.is_empty() {
        draft.push("scheduler.options", format!("--gres={}", others.join(",")));
    }
    Some(())
}

/// `request` is written like `a100:4`, `a100` or `4`.
fn set_gpus(key: &str, request: &str, count: u32, draft: &mut Draft) -> Option<()> {
    let first = request.split(':').next().filter(|_| !request.contains(','))?;
    if !first.is_empty() && first.parse::<u32>().is_err() {
        draft.set("resources.gpu-type", first.contains(char::is_alphanumeric).then_some(first)?);
    }
    draft.set(&format!("resources.{key}"), count);
    Some(())
}

fn translate_array(array: &ArraySpec, draft: &mut Draft) -> Option<()> {
    let count = array.indices().take(MAX_TASKS as usize + 1).count() as u32;
    if count > MAX_TASKS {
        return None;
    }
    draft.set(&format!("sweep.{ARRAY_KEY}"), compact_ranges(array.indices()));
    draft.set_or_remove("at-once", array.throttle.map(u32::from));
    // The program may read these itself, and in a job of rankwise they would only count the tasks.
    draft.set(&format!("env.{ARRAY_VARIABLE}"), format!("{{{ARRAY_KEY}}}"));
    for (name, value) in [("COUNT", count), ("MIN", array.min()), ("MAX", array.max())] {
        draft.set(&format!("env.SLURM_ARRAY_TASK_{name}"), value);
    }
    Some(())
}

/// Slurm rounds a limit up to whole minutes.
fn minutes_as_text(seconds: u64) -> String {
    let minutes = seconds.div_ceil(60);
    let parts = [(minutes / 60, "h"), (minutes % 60, "m")].into_iter();
    parts.filter(|&(count, _)| count > 0).map(|(count, unit)| format!("{count}{unit}")).collect()
}

fn memory_as_text(mebibytes: u64) -> String {
    match mebibytes {
        0 => "all".to_owned(),
        _ if mebibytes.is_multiple_of(1024) => format!("{}G", mebibytes / 1024),
        _ => format!("{mebibytes}M"),
    }
}
