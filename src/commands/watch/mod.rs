//! `rankwise watch`: says what the GPUs went through while a command ran.

mod args;
mod printer;

use std::ops::ControlFlow;
use std::sync::mpsc;

pub use args::Args;
use args::Format;
use printer::Printer;
use rankwise_linux::process_env;
use rankwise_supervisor::{Watch, WatchRequest};
use rankwise_telemetry::Limits;

use crate::exit::{BadInput, Exit};
use crate::output;

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let (rows, has_command) = (args.rows()?, !args.command.is_empty());
    let request = WatchRequest {
        interval: args.interval,
        count: args.count,
        only: args.id.clone(),
        columns: rows.as_ref().map(|rows| rows.columns.quantities()).unwrap_or_default(),
        in_full: args.format() != Format::Dmon || has_command || args.run_dir.is_some(),
        limits: Limits::from_variables(&process_env()).map_err(BadInput)?,
        run_dir: args.run_dir.clone().map(Into::into),
        arguments: crate::arguments(),
    };
    let mut printer = Printer::new(args, rows)?;

    let watch = match Watch::start(&args.command) {
        Ok(watch) => watch,
        Err(error) if has_command => return Ok(Exit::of_failed_start(&args.command[0], &error)),
        Err(error) => return Err(error.into()),
    };
    let (outcomes, outcome) = mpsc::channel();
    let ending = watch.follow(request, move |notice| {
        let Some(exit) = printer.print(notice).transpose() else {
            return ControlFlow::Continue(());
        };
        let _ = outcomes.send(exit);
        ControlFlow::Break(())
    })?;

    let outcome = outcome.try_recv().unwrap_or_else(|_| {
        Err(anyhow::anyhow!("the sampling crashed or hangs; the record has what it got"))
    });
    if !has_command {
        return outcome;
    }
    if let Err(error) = outcome {
        output::note(format_args!("warning: no summary: {error:#}"));
    }
    Ok(Exit::of_ending(ending))
}
