//! The options for sbatch and salloc.

use std::path::Path;

use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::hardware::HostList;

use super::env::profile_default;
use crate::sbatch::Options;
use crate::scheduler::{BatchScript, Directive, Gres, JobArray, RequestKind};
use crate::{Job, Memory, NodeChoice, Resources, TimeLimit, shell};

/// The options that rankwise sets itself, and what the user writes instead.
const RESERVED: [(&[&str], &str); 18] = [
    (&["--array", "-a"], "a sweep, repeats or at-once"),
    (&["--job-name", "-J"], "name"),
    (&["--time", "-t"], "time under [resources]"),
    (&["--nodes", "-N"], "nodes under [resources]"),
    (&["--ntasks", "-n"], "ranks under [resources]"),
    (&["--ntasks-per-node"], "ranks-per-node under [resources]"),
    (&["--cpus-per-task", "-c"], "cores-per-rank under [resources]"),
    (&["--partition", "-p"], "partition under [resources]"),
    (&["--mem"], "memory under [resources]"),
    (&["--account", "-A"], "account under [resources]"),
    (&["--qos", "-q"], "qos under [resources]"),
    (&["--constraint", "-C"], "constraint under [resources]"),
    (
        &["--gpus-per-task", "--gpu-bind", "--ntasks-per-gpu"],
        "gpus-per-rank under [resources], which keeps CUDA IPC working",
    ),
    (&["--output", "-o", "--error", "-e"], "rankwise logs"),
    (&["--chdir", "-D"], "workdir"),
    (&["--wrap"], "command"),
    (&["--wait", "-W"], "rankwise status --wait"),
    (&["--quiet", "-Q", "--test-only"], "rankwise submit --dry-run"),
];

/// salloc does not know these options, which a site file may hold for its batch jobs.
const SBATCH_ONLY: [&str; 6] =
    ["--requeue", "--no-requeue", "--export", "--export-file", "--open-mode", "--propagate"];

/// With one of these, the user has chosen how many threads of a core to use.
const THREAD_OPTIONS: [&str; 5] =
    ["--hint", "--threads-per-core", "--ntasks-per-core", "--extra-node-info", "-B"];

pub(super) fn replacement_for(option: &Directive) -> Option<&'static str> {
    RESERVED.iter().find(|(names, _)| is_one_of(names, option)).map(|&(_, key)| key)
}

/// Slurm accepts any prefix of a long option, unless the prefix is an option itself, as `--gpus` is.
fn is_one_of(names: &[&str], option: &Directive) -> bool {
    let may_be_prefix = option.name.starts_with("--") && option.name != "--gpus";
    names.iter().any(|name| *name == option.name || may_be_prefix && name.starts_with(&option.name))
}

/// Returns the value of `--clusters`, wherever the user has given it.
pub(super) fn named_clusters<'a>(
    job: &'a Job,
    request: RequestKind,
    env: &'a Env,
) -> Option<&'a str> {
    let option = job.scheduler_options.iter().rfind(|it| is_one_of(&["--clusters", "-M"], it));
    let from_env = || env.get("SLURM_CLUSTERS").or(profile_default(env, request, "CLUSTERS"));
    option.and_then(|option| option.value.as_deref()).or_else(from_env)
}

/// Tells whether the user's own options ask for GPUs, or for a share of one.
pub(super) fn user_requests_gpus(options: &[Directive]) -> bool {
    options.iter().any(|it| replaces_gres(it) || is_one_of(&["--gres"], it) && names_gpu(it))
}

/// Tells whether an option asks for GPUs in another way than `--gres` does.
fn replaces_gres(option: &Directive) -> bool {
    is_one_of(&["--gpus", "-G", "--gpus-per-node", "--gpus-per-socket"], option)
        || is_one_of(&["--tres-per-task"], option) && names_gpu(option)
}

fn names_gpu(option: &Directive) -> bool {
    let mut words = option.value.iter().flat_map(|list| list.split([',', ':', '/', '=']));
    words.any(|word| word == "gpu" || Gres::GPU_SHARES.contains(&word))
}

pub(super) fn for_sbatch(script: &BatchScript) -> Vec<Directive> {
    let mut user_options = script.job.scheduler_options.clone();
    let user_exports = user_options.iter().any(|it| is_one_of(&["--export", "--export-file"], it));
    let mut options = for_task(script.job, script.array, &mut user_options);
    options.extend(Directive::list([
        ("--array", script.index_range()),
        ("--dependency", merge(&["--dependency", "-d"], script.dependency(), &mut user_options)),
        ("--chdir", Some(script.run_dir.display().to_string())),
        ("--output", Some(log_pattern(script))),
        ("--open-mode", Some("append".to_owned())),
        // Some sites make NONE the default, and the task would then lose an activated environment.
        ("--export", (!user_exports).then(|| "ALL".to_owned())),
    ]));
    options.extend(script.job.is_held().then(|| Directive::flag("--hold")));
    if script.job.attempts() > 1 {
        options.push(Directive::flag("--requeue"));
    }
    [options, user_options].concat()
}

pub(super) fn for_salloc(job: &Job, array: &JobArray) -> Vec<Directive> {
    let mut user_options = job.scheduler_options.clone();
    user_options.retain(|option| !SBATCH_ONLY.contains(&option.name.as_str()));
    [for_task(job, array, &mut user_options), user_options].concat()
}

/// Returns the options for one task's resources. Any of `user_options` that it merges in is removed.
fn for_task(job: &Job, array: &JobArray, user_options: &mut Vec<Directive>) -> Vec<Directive> {
    let JobArray { resources, shape, node_choice, .. } = array;
    // Without --threads-per-core=1, Slurm's CPUs are hardware threads.
    let is_about_threads = |option: &Directive| {
        // One task on each core is what rankwise asks for anyway.
        is_one_of(&THREAD_OPTIONS, option) && argument(option) != "--ntasks-per-core=1"
    };
    let counts_cores = array.counts_cores && !user_options.iter().any(is_about_threads);
    // A site that requires another option for GPUs gets only that one.
    let gpus = match (shape.gpus_per_node, &resources.gpu_type) {
        _ if user_options.iter().any(replaces_gres) => None,
        (None | Some(0), _) => None,
        (Some(count), Some(gpu_type)) => Some(format!("gpu:{gpu_type}:{count}")),
        (Some(count), None) => Some(format!("gpu:{count}")),
    };
    let mut options = Directive::list([
        ("--job-name", Some(job.name.clone())),
        ("--nodes", Some(shape.nodes.to_string())),
        ("--ntasks-per-node", Some(shape.ranks_per_node.to_string())),
        ("--cpus-per-task", shape.cores_per_rank.map(|cores| cores.to_string())),
        ("--threads-per-core", counts_cores.then(|| "1".to_owned())),
        ("--gres", merge(&["--gres"], gpus, user_options)),
    ]);
    options.extend(limits(resources));
    options.extend(Directive::list([
        ("--nodelist", replace(&["--nodelist", "-w"], hosts(&node_choice.nodelist), user_options)),
        ("--exclude", merge(&["--exclude", "-x"], hosts(&node_choice.exclude), user_options)),
        (
            "--reservation",
            replace(&["--reservation"], node_choice.reservation.clone(), user_options),
        ),
    ]));
    if resources.is_exclusive() {
        options.push(Directive::flag("--exclusive"));
    }
    options
}

/// Returns the options by which rankwise's flags override those of a user's own script.
pub(super) fn overriding_script(job: &Job, script: &Options) -> Vec<Directive> {
    let resources = job.task(0).resources();
    let NodeChoice { exclude, nodelist, reservation } = job.node_choice();
    // The nodes that the script avoids stay excluded, unless it names them in a file.
    let own_exclude = script.value("exclude").filter(|list| !list.contains('/'));
    let exclude = hosts(&exclude).map(|list| own_exclude.into_iter().chain([&*list]).join(","));
    let mut options = limits(&resources);
    options.extend(Directive::list([
        ("--nodelist", hosts(&nodelist)),
        ("--exclude", exclude),
        ("--reservation", reservation),
    ]));
    options
}

fn limits(resources: &Resources) -> Vec<Directive> {
    Directive::list([
        ("--mem", resources.memory.map(format_memory)),
        ("--time", resources.time.map(format_time)),
        ("--partition", resources.partition.clone()),
        ("--account", resources.account.clone()),
        ("--qos", resources.qos.clone()),
        ("--constraint", resources.constraint.clone()),
    ])
}

fn hosts(list: &HostList) -> Option<String> {
    (!list.0.is_empty()).then(|| list.to_string())
}

fn format_memory(memory: Memory) -> String {
    if memory == Memory::ALL { "0".to_owned() } else { memory.to_string() }
}

fn format_time(time: TimeLimit) -> String {
    let minutes = time.allocated().as_secs() / 60;
    let days = if minutes < 1440 { String::new() } else { format!("{}-", minutes / 1440) };
    format!("{days}{:02}:{:02}:00", minutes / 60 % 24, minutes % 60)
}

/// Joins our value and the user's into one list, since a second option would replace the first.
fn merge(names: &[&str], own: Option<String>, user_options: &mut Vec<Directive>) -> Option<String> {
    let matching = user_options.extract_if(.., |option| is_one_of(names, option));
    let list = own.into_iter().chain(matching.filter_map(|option| option.value)).join(",");
    (!list.is_empty()).then_some(list)
}

/// Lets our value, if there is one, take the place of the user's option.
fn replace(
    names: &[&str],
    own: Option<String>,
    user_options: &mut Vec<Directive>,
) -> Option<String> {
    user_options.retain(|option| own.is_none() || !is_one_of(names, option));
    own
}

/// Returns the value of `--output`. It is absolute, since Slurm would also expand a `%` in the working
/// directory. A backslash turns patterns off, so in such a directory all jobs append to one log.
fn log_pattern(script: &BatchScript) -> String {
    let dir = script.run_dir.display().to_string();
    let dir = if dir.contains('\\') { dir.replace('\\', r"\\") } else { dir.replace('%', "%%") };
    let log = (script.log_path)(if script.is_array() { "%A_%a" } else { "%j" });
    Path::new(&dir).join(log).display().to_string()
}

/// Formats an option for the command line.
pub(crate) fn argument(Directive { name, value }: &Directive) -> String {
    match value {
        Some(value) if name.starts_with("--") => format!("{name}={value}"),
        Some(value) => format!("{name}{value}"),
        None => name.clone(),
    }
}

/// Formats an option for a batch script. `#SBATCH` lines are not shell: `$` means nothing, and a
/// backslash escapes even in single quotes.
pub(super) fn script_line(option: &Directive) -> String {
    let mut option = option.clone();
    if let Some(value) = &mut option.value
        && !value.chars().all(shell::needs_no_quotes)
    {
        *value = format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""));
    }
    format!("#SBATCH {}", argument(&option))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_reach_slurm_in_its_one_clear_form() {
        for (text, for_slurm) in [
            ("2h", "02:00:00"),
            ("1H 30M", "01:30:00"),
            ("1.5h", "01:30:00"),
            ("90s", "00:02:00"),
            ("2d", "2-00:00:00"),
            ("36:00:00", "1-12:00:00"),
            ("1-12", "1-12:00:00"),
            ("1-0:30", "1-00:30:00"),
        ] {
            let time: TimeLimit = text.parse().unwrap();
            assert_eq!(format_time(time), for_slurm);
            assert_eq!(time.to_string().parse(), Ok(time));
        }
    }

    #[test]
    fn every_way_to_ask_for_a_gpu_is_recognized() {
        let asks = |option: &str| user_requests_gpus(&[option.parse().unwrap()]);
        let gpus =
            ["-G2", "--gpus-per-node=2", "--gres=nic:1,shard:2", "--tres-per-task=gres/gpu=1"];
        assert_eq!(gpus.map(asks), [true; 4]);
        let others = ["--gres=gpumem:8", "--tres-per-task=cpu=4", "--gres-flags=enforce-binding"];
        assert_eq!(others.map(asks), [false; 3]);
    }

    #[test]
    fn all_memory_is_written_as_zero() {
        assert_eq!(
            ["1.5 gb", "all"].map(|text| format_memory(text.parse().unwrap())),
            ["1536M", "0"]
        );
    }
}
