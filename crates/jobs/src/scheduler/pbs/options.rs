//! The options for qsub.

use std::path::Path;

use itertools::Itertools;

use super::cluster::cpus_per_core;
use crate::scheduler::{BatchScript, Directive, Error, JobArray, Result};
use crate::{Job, Memory, TimeLimit, shell};

const MAX_NAME_LEN: usize = 64;

/// The options and `-l` resources that rankwise sets itself, and what the user writes instead.
const RESERVED: [(&[&str], &str); 8] = [
    (&["-J", "-t"], "a sweep, repeats or at-once"),
    (&["-N"], "name"),
    (&["-q"], "partition under [resources]"),
    (&["-o", "-e", "-j"], "rankwise logs"),
    (&["-I"], "rankwise shell"),
    (&["-z"], "rankwise submit --json"),
    (&["walltime"], "time under [resources]"),
    (
        &["select", "nodes", "ncpus", "ngpus", "mem"],
        "the keys under [resources] (constraint adds to each chunk)",
    ),
];

/// Returns the names of the resources that an `-l` option asks for.
fn resource_names(option: &Directive) -> Vec<&str> {
    match (option.name.as_str(), &option.value) {
        ("-l", Some(list)) => list.split(',').filter_map(|entry| entry.split('=').next()).collect(),
        _ => Vec::new(),
    }
}

pub(super) fn replacement_for(option: &Directive) -> Option<&'static str> {
    let mut names = resource_names(option);
    names.push(&option.name);
    let is_given = |reserved: &[&str]| names.iter().any(|name| reserved.contains(name));
    RESERVED.iter().find(|(reserved, _)| is_given(reserved)).map(|&(_, key)| key)
}

/// Refuses what PBS cannot express, or what every site names differently, since a guess would not work.
pub(super) fn check(JobArray { resources, shape, node_choice, .. }: &JobArray) -> Result<()> {
    let message = if resources.gpu_type.is_some() {
        "PBS has no standard resource for gpu-type. Name your site's resource instead, as in \
         constraint = \"gpu_model=a100\"."
    } else if resources.qos.is_some() {
        "PBS has no qos. Name a queue with partition instead."
    } else if !node_choice.exclude.0.is_empty() && node_choice.nodelist.0.is_empty() {
        "PBS cannot exclude nodes. Name the nodes to use with nodelist instead."
    } else if node_choice.nodelist.0.len() > shape.nodes as usize {
        "PBS cannot pick nodes from a longer list. Give nodelist at most as many as a task has."
    } else {
        return Ok(());
    };
    Err(Error::Refused(message.to_owned()))
}

pub(super) fn for_batch_job(script: &BatchScript) -> Vec<Directive> {
    // Given a directory, PBS names each log after its job.
    let log_dir = script.run_dir.join((script.log_path)("").parent().unwrap_or(Path::new("")));
    let batch_options = Directive::list([
        ("-J", script.index_range()),
        ("-r", script.is_array().then(|| "y".to_owned())),
        ("-W", script.dependency().map(|dependency| format!("depend={dependency}"))),
        // PBS's default umask would hide the results from the user's group.
        ("-W", Some(format!("umask={:04o}", script.umask))),
        ("-S", Some("/bin/bash".to_owned())),
        ("-j", Some("oe".to_owned())),
        ("-o", Some(format!("{}/", log_dir.display()))),
    ]);
    let job = script.job;
    let hold = Vec::from_iter(job.is_held().then(|| Directive::flag("-h")));
    [for_task(job, script.array), batch_options, hold, job.scheduler_options.clone()].concat()
}

pub(super) fn for_interactive_job(job: &Job, array: &JobArray) -> Vec<Directive> {
    [vec![Directive::flag("-I")], for_task(job, array), job.scheduler_options.clone()].concat()
}

/// Returns the options for one task's resources, with a chunk for each node.
fn for_task(
    job: &Job,
    JobArray { resources, shape, node_choice, .. }: &JobArray,
) -> Vec<Directive> {
    let cores = shape.cores_per_rank.unwrap_or(1).saturating_mul(shape.ranks_per_node);
    let cpus = cores.saturating_mul(cpus_per_core(job));
    let mebibytes = resources.memory.and_then(Memory::mebibytes);
    let chunk = [
        Some(format!("ncpus={cpus}:mpiprocs={}", shape.ranks_per_node)),
        shape.gpus_per_node.filter(|&gpus| gpus > 0).map(|gpus| format!("ngpus={gpus}")),
        mebibytes.map(|size| format!("mem={size}mb")),
        resources.constraint.clone(),
    ];
    let chunk = chunk.into_iter().flatten().join(":");
    let named = node_choice.nodelist.0.iter().map(|host| format!("1:{chunk}:host={host}"));
    let unnamed = (shape.nodes as usize).saturating_sub(named.len());
    let select = named.chain((unnamed > 0).then(|| format!("{unnamed}:{chunk}"))).join("+");
    let takes_all_memory = resources.memory == Some(Memory::ALL);
    let sharing = if resources.is_exclusive() || takes_all_memory { ":exclhost" } else { "" };
    let user_sets_place = job.scheduler_options.iter().flat_map(resource_names).contains(&"place");
    let mut options = Directive::list([
        ("-N", Some(portable_name(&job.name))),
        ("-l", Some(format!("select={select}"))),
        ("-l", (!user_sets_place).then(|| format!("place=scatter{sharing}"))),
        ("-l", resources.time.map(walltime)),
        // A reservation is a queue.
        ("-q", node_choice.reservation.clone().or(resources.partition.clone())),
        ("-A", resources.account.clone()),
    ]);
    options.push(Directive::flag("-V"));
    options
}

/// PBS has no days. It gets whole minutes as Slurm does, so that a limit means the same under both.
fn walltime(time: TimeLimit) -> String {
    let minutes = time.allocated().as_secs() / 60;
    format!("walltime={:02}:{:02}:00", minutes / 60, minutes % 60)
}

/// Turns a job's name into one that every release of PBS accepts.
fn portable_name(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "job_" };
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    prefix.chars().chain(name.chars()).take(MAX_NAME_LEN).collect()
}

/// Returns a `-v` option that exports variables by name, so that no value is on a command line. It
/// overrides the user's `-v`, and therefore includes that list.
pub(super) fn export_by_name<'a>(job: &'a Job, names: impl Iterator<Item = &'a str>) -> Directive {
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let user_options = job.scheduler_options.iter().filter(|option| option.name == "-v");
    let user_lists = user_options.filter_map(|option| option.value.as_deref());
    Directive::new("-v", names.filter(is_plain).chain(user_lists).join(","))
}

/// Formats an option for the command line.
pub(super) fn arguments(option: &Directive) -> impl Iterator<Item = &str> {
    [option.name.as_str()].into_iter().chain(option.value.as_deref())
}

/// Formats an option for a batch script. qsub reads quotes as a shell does, and expands nothing.
pub(super) fn script_line(option: &Directive) -> String {
    format!("#PBS {}", shell::join(arguments(option)))
}
