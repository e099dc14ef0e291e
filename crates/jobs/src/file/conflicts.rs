//! Refuses keys that are each valid, but contradict one another.

use itertools::Itertools;

use super::error::Result;
use super::layers::Layers;
use crate::launcher::launcher_named;
use crate::{Job, Resources, tool};

pub(super) fn check(job: &Job, layers: Layers) -> Result<()> {
    check_resources(job, layers)?;
    job.check_node_choice().map_err(|why| layers.main().key("scheduler").error(why))?;
    if let Err((name, why)) = job.check_metrics() {
        return Err(layers.merged("metrics", |keys| &keys.metrics)[name].0.error(why));
    }
    if let Some(tool) = job.tool
        && let Some((key, _)) = layers.last("tool-options", |keys| &keys.tool_options)
    {
        tool::check_options(tool, &job.tool_options).map_err(|why| key.error(why))?;
    }
    if !job.is_profiled()
        && let Some((key, _)) = layers.last("hang-timeout", |keys| &keys.hang_timeout)
    {
        return Err(key.error(
            "hangs are found in the profiler's samples, which a job with watch = false, profile = \
             false or a tool does not have. Remove one or the other.",
        ));
    }
    if job.checkpoint_signal.is_some() {
        check_checkpoint_signal(job, layers)?;
    }
    if let Some((key, _)) = layers.last("scaling", |keys| &keys.scaling)
        && job.representatives().map(|task| task.resources().rank_count()).all_equal()
    {
        return Err(key.error(
            "a scaling study needs several numbers of ranks. Add ranks = [1, 2, 4] under [sweep].",
        ));
    }
    Ok(())
}

fn check_resources(job: &Job, layers: Layers) -> Result<()> {
    for layer in layers.0 {
        let key = layer.key("resources");
        let resources = &layer.keys.resources;
        resources.check_names().map_err(|why| key.error(why))?;
        if layer.file.is_none()
            && let Some(name) = job.parameter_names().find(|name| resources.has(name))
        {
            return Err(key.error(format!(
                "the sweep or the cases set {name} for each task, so its flag would have no \
                 effect. Change it in the job file, or with --sweep."
            )));
        }
    }
    let with_resources =
        layers.0.iter().rfind(|layer| layer.keys.resources != Resources::default());
    let key = with_resources.map_or(layers.main().key("sweep"), |layer| layer.key("resources"));
    job.check_resources().map_err(|why| key.error(why))
}

fn check_checkpoint_signal(job: &Job, layers: Layers) -> Result<()> {
    let written = layers.joined("scheduler.options", |keys| &keys.scheduler.options);
    for ((key, _), option) in written.zip(&job.scheduler_options) {
        if option.asks_for_signal() {
            return Err(key.error(
                "--signal would stop the task without another attempt. Remove it, and use the \
                 keys signal and notice.",
            ));
        }
    }
    if let Some(launcher) = job.program().and_then(|program| launcher_named(program.as_str()))
        && let Some((key, _)) = layers.last("command", |keys| &keys.command)
    {
        let fix = if launcher == "torchrun" {
            "Write python in its place, and set launcher = \"torch\"."
        } else {
            "Remove it from the command, set ranks under [resources], and put its other options \
             into launcher-options."
        };
        return Err(key.error(format!(
            "the checkpoint signal cannot reach all workers behind {launcher}. {fix}"
        )));
    }
    Ok(())
}
