//! The hidden subcommand that a launcher starts for each rank of a job.

use std::ffi::OsString;

use rankwise_placement::RankOverrides;
use rankwise_supervisor::spec::RankSpec;
use rankwise_supervisor::{BindRequest, Printer, run_rank};

use super::watch::{print_hang, print_interim};
use crate::exit::Exit;
use crate::flags::BindingFlags;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    spec: String,
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let spec: RankSpec = serde_json::from_str(&args.spec)?;
    let mut bind = None;
    if let Some(binding) = &spec.binding {
        bind = Some(BindRequest {
            request: BindingFlags::of_job(binding)?.request()?,
            overrides: RankOverrides { local_size: binding.local_size, ..RankOverrides::default() },
        });
    }
    let print = Printer {
        finding: |finding| output::note(finding),
        error: |error| output::note(format_args!("error: {error}")),
        hang: print_hang,
        interim_findings: |summary| print_interim(&summary),
    };
    // SAFETY: `main` starts no thread before it calls this.
    let termination = unsafe { run_rank(&spec, bind.as_ref(), &args.command, print) }?;
    Ok(Exit::of_termination(termination))
}
