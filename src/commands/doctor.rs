//! `rankwise doctor`: what was found, where the rest was looked for, and how to get it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use rankwise_doctor::{Diagnosis, Site, examine};
use rankwise_jobs::Layer;
use rankwise_model::check::{Dependency, DependencyStatus};
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use rankwise_report::doctor_table;
use serde::Serialize;

use crate::exit::{BadInput, Exit};
use crate::flags::{JsonFlag, site_file};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise doctor
  srun --gpus 1 rankwise doctor
  rankwise doctor --write-site")]
pub struct Args {
    /// The site file [default: $RANKWISE_SITE, or ~/.config/rankwise/site.toml]
    #[arg(long, value_name = "FILE")]
    site: Option<PathBuf>,

    /// Also draft a site file; one that exists is an error [default: the site file]
    #[arg(long, value_name = "FILE")]
    write_site: Option<Option<PathBuf>>,

    /// Give up on a probe after this long
    #[arg(long, value_name = "SECONDS", default_value = "1.8", value_parser = seconds)]
    timeout: Duration,

    #[command(flatten)]
    json: JsonFlag,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=3600.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("it must be a plain number of seconds, from 0.01 to 3600")
}

#[derive(Serialize)]
struct Document {
    version: &'static str,
    architecture: &'static str,
    pieces: Vec<Dependency>,
    /// No other variables, since those hold tokens.
    search_paths: BTreeMap<&'static str, Option<String>>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let launch = RankIdentity::detect(&LaunchContext::own()?, RankOverrides::default())?;
    if !launch.is_node_leader() {
        return Ok(Exit::Success);
    }
    let file = args.site.clone().or_else(site_file);
    let layer = file.as_deref().and_then(|file| Layer::read(file).ok());
    let Diagnosis { mut pieces, site } =
        examine(args.timeout, layer.as_ref().and_then(Layer::scratch));
    let wanted = args.write_site.clone().filter(|_| launch.rank == 0);
    let written = wanted.map(|named| write(&site, named.or(file.clone())));
    pieces.push(site_piece(file.as_deref()));
    if args.json.is_set() {
        let paths = ["PATH", "LD_LIBRARY_PATH", "MODULEPATH"];
        output::print_json(&Document {
            version: env!("CARGO_PKG_VERSION"),
            architecture: std::env::consts::ARCH,
            pieces,
            search_paths: paths.map(|name| (name, std::env::var(name).ok())).into(),
        })?;
    } else {
        output::print(&doctor_table(&pieces))?;
    }
    if let Some(file) = written.transpose()? {
        output::note(format_args!("Wrote {}. Read it, and add your account.", file.display()));
    }
    Ok(Exit::Success)
}

fn write(site: &Site, file: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let file = file.ok_or(BadInput("HOME is not set; give --write-site a file".to_owned()))?;
    file.parent().map_or(Ok(()), fs::create_dir_all).with_context(|| file.display().to_string())?;
    if output::write_new(&file, &site.draft())? {
        return Ok(file);
    }
    Err(BadInput(format!("{} exists already; give --write-site another file", file.display()))
        .into())
}

fn site_piece(file: Option<&Path>) -> Dependency {
    const NAME: &str = "site file";
    let Some(file) = file.filter(|file| file.exists()) else {
        let seen =
            file.map_or("HOME is not set".to_owned(), |file| format!("no {}", file.display()));
        return Dependency::new(NAME, DependencyStatus::Missing, seen).costing(
            "defaults for partition, account and modules",
            "rankwise doctor --write-site",
        );
    };
    match Layer::read(file) {
        Ok(_) => Dependency::ok(NAME, file.display()),
        // The message would quote its text, which may be a secret.
        Err(_) => Dependency::new(
            NAME,
            DependencyStatus::Broken,
            format!("{} has an error", file.display()),
        )
        .costing("run, submit and shell", "rankwise run -- true"),
    }
}
