//! `rankwise doctor`: what was found, where the rest was looked for, and how to get it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use rankwise_doctor::{Dependency, Diagnosis, SiteDraft, Status, diagnose};
use rankwise_jobs::Layer;
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides};
use rankwise_report::Table;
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

    /// Also draft a site file; an existing file is never replaced [default: the site file]
    #[arg(long, value_name = "FILE")]
    write_site: Option<Option<PathBuf>>,

    /// Give up on a probe after this many seconds
    #[arg(long, value_name = "SECONDS", default_value = "1.8", value_parser = seconds)]
    timeout: Duration,

    #[command(flatten)]
    json: JsonFlag,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds from 0.01 to 3600")
}

#[derive(Serialize)]
struct Document {
    version: &'static str,
    architecture: &'static str,
    #[serde(rename = "pieces")]
    dependencies: Vec<Dependency>,
    /// Only these variables are shown, since others may hold tokens.
    search_paths: BTreeMap<&'static str, Option<String>>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let identity = RankIdentity::detect(&LaunchContext::own()?, RankOverrides::default())?;
    if !identity.is_node_leader() {
        return Ok(Exit::Success);
    }
    let file = args.site.clone().or_else(site_file);
    let layer = file.as_deref().and_then(|file| Layer::read(file).ok());
    let Diagnosis { mut dependencies, site } =
        diagnose(args.timeout, layer.as_ref().and_then(Layer::scratch));
    let written = match &args.write_site {
        Some(named) if identity.rank == 0 => {
            Some(write_site_file(&site, named.as_deref().or(file.as_deref())))
        }
        _ => None,
    };
    dependencies.push(probe_site_file(file.as_deref()));
    if args.json.is_set() {
        let paths = ["PATH", "LD_LIBRARY_PATH", "MODULEPATH"];
        output::print_json(&Document {
            version: env!("CARGO_PKG_VERSION"),
            architecture: std::env::consts::ARCH,
            dependencies,
            search_paths: paths.map(|name| (name, std::env::var(name).ok())).into(),
        })?;
    } else {
        output::print(&table(&dependencies))?;
    }
    if let Some(file) = written.transpose()? {
        output::note(format_args!("Wrote {}. Read it, and add your account.", file.display()));
    }
    Ok(Exit::Success)
}

/// Lists the dependencies, with a line of advice below each one that is not ok.
fn table(dependencies: &[Dependency]) -> String {
    let mut rows = Vec::new();
    for Dependency { name, status, details, impact, remedy } in dependencies {
        rows.push([status.to_string(), name.clone(), details.clone()]);
        if let (Some(impact), Some(remedy)) = (impact, remedy) {
            rows.push([
                String::new(),
                String::new(),
                format!("As a result, {impact}. Run: {remedy}"),
            ]);
        }
    }
    Table::list(rows).to_text()
}

fn write_site_file(site: &SiteDraft, file: Option<&Path>) -> anyhow::Result<PathBuf> {
    let file =
        file.ok_or(BadInput("HOME is not set. Name the file with --write-site FILE".to_owned()))?;
    let name = file.display();
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the folder of {name}"))?;
    }
    if !output::write_new(file, &site.to_toml())? {
        return Err(BadInput(format!(
            "{name} exists already. Name another file with --write-site FILE"
        ))
        .into());
    }
    Ok(file.to_owned())
}

fn probe_site_file(file: Option<&Path>) -> Dependency {
    const NAME: &str = "site file";
    let missing = |details: &str| {
        Dependency::new(NAME, Status::Missing, details).with_advice(
            "jobs have no default partition, account or modules",
            "rankwise doctor --write-site",
        )
    };
    match file {
        None => missing("HOME is not set"),
        Some(file) if !file.exists() => missing(&format!("{} does not exist", file.display())),
        Some(file) if Layer::read(file).is_ok() => Dependency::ok(NAME, file.display()),
        // The parser's message would quote the file, which may hold a secret.
        Some(file) => {
            Dependency::new(NAME, Status::Broken, format!("{} has an error", file.display()))
                .with_advice(
                    "run, submit and shell refuse to start",
                    "rankwise run -- true  # shows the error",
                )
        }
    }
}
