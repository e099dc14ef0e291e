//! Pieces of the findings' sentences.

use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;
use rankwise_jobs::sbatch::Setting;
use rankwise_model::{counted, shortened};

const MAX_EXCERPT_CHARS: usize = 120;

/// Returns a piece of the script on one line, and cuts it off if it is long.
pub(crate) fn excerpt(text: impl Display) -> String {
    let text = text.to_string();
    let mut words =
        text.split_ascii_whitespace().filter(|&word| word != "\\").take(MAX_EXCERPT_CHARS);
    shortened(&words.join(" "), MAX_EXCERPT_CHARS)
}

/// Writes a setting as a long option, such as `--nodes=2`.
pub(crate) fn option(setting: &Setting) -> String {
    excerpt(match &setting.value {
        Some(value) if value.contains(' ') => format!("--{}=\"{value}\"", setting.name),
        Some(value) => format!("--{}={value}", setting.name),
        None => format!("--{}", setting.name),
    })
}

/// Returns the advice to write this directive.
pub(crate) fn write_directive(name: &str, value: impl Display) -> String {
    format!("Write: #SBATCH --{name}={}", excerpt(value))
}

pub(crate) fn count(number: u32, noun: &str) -> String {
    counted(number as usize, noun)
}

/// Writes a time limit as `--time` takes it, in whole minutes.
pub(crate) fn clock_time(limit: Duration) -> String {
    let minutes = limit.as_secs().div_ceil(60);
    format!("{}:{:02}:00", minutes / 60, minutes % 60)
}
