//! The flags of `rankwise watch`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use rankwise_formats::{Columns, Dmon, Stamps};

use crate::flags::{FormatFlags, OutputFormat};
use crate::textfile::Textfile;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rankwise watch -- python train.py
  srun rankwise bind -- rankwise watch -- ./app
  rankwise watch --format dmon -o TD -s puct -d 300 > dmon.txt &")]
pub struct Args {
    /// The program and its arguments [default: print rows until stopped]
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    pub command: Vec<OsString>,

    /// Time between samples
    #[arg(short = 'd', long, visible_alias = "delay", value_name = "SECONDS", default_value = "1", value_parser = interval)]
    pub interval: Duration,

    /// Stop after this many samples
    #[arg(short, long, value_name = "N", conflicts_with = "command", value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,

    /// These GPUs, by nvidia-smi's number, PCI address or UUID [default: the job's]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    pub id: Vec<String>,

    #[command(flatten)]
    format: FormatFlags<Format>,

    /// Write rows and summary here
    #[arg(short, long, value_name = "FILE")]
    pub filename: Option<PathBuf>,

    /// Record the run here [default: a new directory under ./rankwise-runs]
    #[arg(long, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,

    /// Keep the node's readings in this file for Prometheus, until the watch ends; %N is the node's name
    #[arg(long, value_name = "FILE.prom")]
    pub prometheus: Option<Textfile>,

    /// Do not sample the command's stacks
    #[arg(long)]
    pub no_profile: bool,

    /// Columns: power, utilisation, clocks, violations, memory, errors, throughput, GPM, slowdowns
    /// (p, u, c, v, m, e, t, g, s) [default: puc]
    #[arg(short, long, value_name = "LETTERS", help_heading = "dmon")]
    select: Option<Columns>,

    /// Start each row with the date (D) or the time (T)
    #[arg(short, long, value_name = "LETTERS", help_heading = "dmon")]
    options: Option<Stamps>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A summary; without a command, rows before it
    Table,
    /// The summary as one line
    Json,
    /// The rows of nvidia-smi dmon
    Dmon,
    /// Only warnings and errors; the rest is in the record
    None,
}

impl OutputFormat for Format {
    const TABLE: Self = Self::Table;
    const JSON: Self = Self::Json;
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give 0.001 to 86400 seconds")
}

impl Args {
    pub fn format(&self) -> Format {
        let implied = if self.select.is_some() || self.options.is_some() {
            Format::Dmon
        } else {
            Format::Table
        };
        self.format.requested().unwrap_or(implied)
    }

    pub fn rows(&self) -> anyhow::Result<Option<Dmon>> {
        let (columns, stamps) = match self.format() {
            Format::Dmon => ("puc".parse()?, Stamps::default()),
            Format::Table if self.command.is_empty() => {
                (Columns::everyday(), Stamps { date: false, time: true })
            }
            _ => return Ok(None),
        };
        Ok(Some(Dmon {
            columns: self.select.clone().unwrap_or(columns),
            stamps: self.options.unwrap_or(stamps),
        }))
    }
}
