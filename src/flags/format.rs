//! `--json` and `--format`.

use clap::ValueEnum;

// A command whose JSON needs more explanation replaces the help with `mut_arg("json", ..)`.
#[derive(clap::Args)]
pub struct JsonFlag {
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

impl JsonFlag {
    pub fn is_set(&self) -> bool {
        self.json
    }
}

/// The values of one command's `--format`, among which are always `table` and `json`.
pub trait OutputFormat: ValueEnum + Copy + Send + Sync + 'static {
    const TABLE: Self;
    const JSON: Self;
}

#[derive(clap::Args)]
pub struct FormatFlags<F: OutputFormat> {
    /// What to print [default: table]
    #[arg(long, value_name = "FORMAT", ignore_case = true, conflicts_with = "json")]
    format: Option<F>,

    #[command(flatten)]
    json: JsonFlag,
}

impl<F: OutputFormat> FormatFlags<F> {
    /// Returns the format that either flag asks for, or `None` if neither was given.
    pub fn requested(&self) -> Option<F> {
        if self.json.is_set() { Some(F::JSON) } else { self.format }
    }

    pub fn get(&self) -> F {
        self.requested().unwrap_or(F::TABLE)
    }
}
