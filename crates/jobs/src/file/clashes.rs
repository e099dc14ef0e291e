//! Keys that are each in order, but undo one another.

use super::JobError;
use super::layers::Layers;
use crate::launcher::launcher_named;
use crate::scheduler::Directive;
use crate::{Job, tool};

pub(super) fn check(job: &Job, layers: Layers) -> Result<(), JobError> {
    if let Some((tool, (key, _))) =
        job.tool.zip(layers.last("tool-options", |keys| &keys.tool_options))
    {
        tool::check_options(tool, &job.tool_options).map_err(|why| key.problem(why))?;
    }
    job.checkpoint_signal.map_or(Ok(()), |_| check_notice(job, layers))
}

fn check_notice(job: &Job, layers: Layers) -> Result<(), JobError> {
    let keys = layers.joined("scheduler.options", |keys| &keys.scheduler.options);
    let mut options = keys.map(|(key, _)| key).zip(&job.scheduler_options);
    if let Some((key, _)) = options.find(|(_, option)| Directive::asks_for_signal(option)) {
        return Err(key.problem(
            "--signal would stop the task without another attempt; signal and notice send it",
        ));
    }
    let launcher = job.program().and_then(|program| launcher_named(program.as_str()));
    let Some((launcher, (key, _))) = launcher.zip(layers.last("command", |keys| &keys.command))
    else {
        return Ok(());
    };
    let instead = if launcher == "torchrun" {
        "write python in its place, with launcher = \"torch\""
    } else {
        "leave it out, and give ranks under [resources] and its other options as launcher-options"
    };
    Err(key.problem(format!("a notice cannot reach all workers behind {launcher}; {instead}")))
}
