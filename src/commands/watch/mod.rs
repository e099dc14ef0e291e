//! `rankwise watch`: says where a command's time went, and what its GPUs went through.

mod args;
mod printer;
mod prometheus;
mod summary;

use std::ops::ControlFlow;
use std::sync::mpsc;

pub use args::Args;
use args::Format;
use printer::Printer;
use rankwise_placement::{LaunchContext, RankIdentity};
use rankwise_supervisor::{LiveFeed, LiveService, ProfileSettings, SamplerSettings, Watch};
use rankwise_telemetry::Limits;
use summary::Launch;
pub use summary::{print_hang, print_interim};

use crate::exit::{BadInput, Exit};
use crate::output;

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let export = args.prometheus.as_ref().and_then(prometheus::start);
    let exit = watch(args, export.as_ref().map(LiveService::feed));
    if let Some(export) = export {
        export.finish();
    }
    exit
}

fn watch(args: &Args, feed: Option<LiveFeed>) -> anyhow::Result<Exit> {
    let rows = args.rows()?;
    let context = LaunchContext::own()?;
    let identity = RankIdentity::detect_or_alone(&context)?;
    let launch = Launch { rank: identity.rank, size: identity.size(&context.env) };
    let profile =
        (!args.no_profile).then(|| ProfileSettings::new(&identity, &context.env, print_hang));
    let profile = profile.transpose().map_err(BadInput)?;
    let settings = SamplerSettings {
        interval: args.interval,
        count: args.count,
        gpu_names: args.id.clone(),
        columns: rows.as_ref().map(|rows| rows.columns.quantities()).unwrap_or_default(),
        is_rows_only: args.format() == Format::Dmon
            && args.command.is_empty()
            && args.run_dir.is_none()
            && feed.is_none(),
        sends_readings: feed.is_some(),
        limits: Limits::from_env(&context.env).map_err(BadInput)?,
        run_dir: args.run_dir.clone().map(Into::into),
        argv: rankwise_process::own_argv(),
        ..SamplerSettings::default()
    };
    let mut printer = Printer::new(args, rows, launch, feed)?;
    let (result_sender, result) = mpsc::channel();
    let on_message = move |message| match printer.print(message).transpose() {
        Some(exit) => {
            let _ = result_sender.send(exit);
            ControlFlow::Break(())
        }
        None => ControlFlow::Continue(()),
    };
    let printers_result = || {
        let no_summary =
            "the sampler crashed or hangs. The record has the samples that were taken.";
        result.try_recv().unwrap_or_else(|_| Err(anyhow::anyhow!(no_summary)))
    };

    let Some((program, arguments)) = args.command.split_first() else {
        Watch::without_command(settings, on_message)?;
        return printers_result();
    };
    let termination = match Watch::start(program, arguments) {
        Ok(watch) => watch.follow(settings, profile, on_message)?,
        Err(error) => return Ok(Exit::of_failed_start(program, error)),
    };
    if let Err(error) = printers_result() {
        output::note(format_args!("warning: there is no summary: {error:#}"));
    }
    Ok(Exit::of_termination(termination))
}
