//! NVIDIA's checkers and profilers: how each wraps a rank, and what its reports come to.
//!
//! What a tool did not sum up, it may not have seen. That is inconclusive, and never clean.

mod profiler;
mod sanitizer;

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_model::hardware::ranges;
use rankwise_model::job::{GpuTime, Tool, ToolResult, ToolVerdict};

/// Of kernels and copies. The reports have the rest.
const MOST_TIMES: usize = 50;

/// The files of one rank.
pub struct RankReport {
    tool: Tool,
    /// Without an extension.
    stem: PathBuf,
}

/// What one rank's report says.
#[derive(Debug, PartialEq)]
pub enum RankResult {
    /// With the first of them.
    Errors(u64, String),
    Clean,
    Times(Vec<GpuTime>),
    /// With why.
    Inconclusive(String),
}

pub fn program(tool: Tool) -> &'static str {
    match tool {
        Tool::Memcheck | Tool::Racecheck => "compute-sanitizer",
        Tool::Nsys => "nsys",
        Tool::Ncu => "ncu",
    }
}

/// For the command, unless the user has set them.
pub fn default_env(tool: Tool) -> &'static [(&'static str, &'static str)] {
    // An overrun within PyTorch's pool of memory would be no error.
    if tool == Tool::Memcheck { &[("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")] } else { &[] }
}

/// Refuses the option that would put a report where it is not looked for.
pub(crate) fn check_options(tool: Tool, users: &[String]) -> Result<(), String> {
    match users.iter().find(|word| gives(word, report_option(tool), tool)) {
        Some(word) => {
            Err(format!("{word} would move the reports; they are in each attempt's reports/"))
        }
        None => Ok(()),
    }
}

fn report_option(tool: Tool) -> &'static str {
    match tool {
        Tool::Memcheck | Tool::Racecheck => "--log-file",
        Tool::Nsys => "--output",
        Tool::Ncu => "--export",
    }
}

/// Whether a word gives that option, by its name, the start of its name, or its letter.
fn gives(word: &str, option: &str, tool: Tool) -> bool {
    let letter = match (tool, option) {
        (Tool::Nsys, "--output") | (Tool::Ncu, "--export") => Some("-o"),
        (Tool::Nsys, "--trace") => Some("-t"),
        _ => None,
    };
    let name = word.split('=').next().unwrap_or(word);
    name.len() > "--".len() && option.starts_with(name)
        || letter.is_some_and(|letter| word.starts_with(letter))
}

impl RankReport {
    pub fn new(tool: Tool, folder: &Path, rank: u32) -> Self {
        Self { tool, stem: folder.join(format!("rank-{rank}")) }
    }

    /// The text that [`read`] takes.
    pub fn text_file(&self) -> PathBuf {
        let is_checker = matches!(self.tool, Tool::Memcheck | Tool::Racecheck);
        self.stem.with_extension(if is_checker { "log" } else { "csv" })
    }

    fn profile(&self) -> String {
        self.stem.with_extension(format!("{}-rep", self.tool)).display().to_string()
    }

    /// What goes before the command. An option that the user gives replaces ours.
    pub fn argv_prefix(&self, users: &[String], has_peers: bool) -> Vec<String> {
        let pattern = |path: &Path| path.display().to_string().replace('%', "%%");
        let (file, stem) = (pattern(&self.text_file()), pattern(&self.stem));
        let (name, report) = (self.tool.to_string(), report_option(self.tool));
        let (start, own): (&[&str], &[(&str, &str)]) = match self.tool {
            // Without --error-exitcode, by which one rank's end would cut off the others' summaries.
            Tool::Memcheck | Tool::Racecheck => (
                &[],
                &[
                    ("--tool", &name),
                    (report, &file),
                    ("--target-processes", "all"),
                    ("--launch-timeout", "0"),
                    // NCCL and UCX probe for features with calls that fail.
                    ("--report-api-errors", if has_peers { "no" } else { "explicit" }),
                ],
            ),
            Tool::Nsys => {
                (&["profile"], &[(report, &stem), ("--trace", "cuda,nvtx"), ("--wait", "primary")])
            }
            Tool::Ncu => (
                &[],
                &[(report, &stem), ("--target-processes", "all"), ("--clock-control", "none")],
            ),
        };
        let is_users = |name: &str| users.iter().any(|word| gives(word, name, self.tool));
        let own = own.iter().filter(|(name, _)| !is_users(name));
        let start =
            [program(self.tool)].into_iter().chain(start.iter().copied()).map(str::to_owned);
        let options =
            own.map(|(name, value)| format!("{name}={value}")).chain(users.iter().cloned());
        start.chain(options).chain(["--".to_owned()]).collect()
    }

    /// For a profiler, the command that prints [`Self::text_file`].
    pub fn export_argv(&self) -> Option<Vec<String>> {
        let options = match self.tool {
            Tool::Memcheck | Tool::Racecheck => return None,
            Tool::Nsys => {
                "nsys stats --report=cuda_gpu_kern_sum,cuda_gpu_mem_time_sum --format=csv"
            }
            Tool::Ncu => {
                "ncu --csv --page=raw --print-units=base --metrics=gpu__time_duration.sum --import"
            }
        };
        Some(options.split(' ').map(str::to_owned).chain([self.profile()]).collect())
    }

    /// What [`Self::export_argv`] leaves behind, larger than the report itself.
    pub fn export_database(&self) -> PathBuf {
        self.stem.with_extension("sqlite")
    }

    pub fn read(&self, text: impl BufRead) -> io::Result<RankResult> {
        match self.tool {
            Tool::Memcheck | Tool::Racecheck => sanitizer::read(text),
            Tool::Nsys | Tool::Ncu => profiler::read(text),
        }
    }
}

/// `readings` are in the order of the ranks.
pub fn summarize(tool: Tool, readings: impl IntoIterator<Item = RankResult>) -> ToolResult {
    let (mut errors, mut first_error, mut times, mut silent) = (0, None, Vec::new(), Vec::new());
    for (rank, reading) in (0..).zip(readings) {
        match reading {
            RankResult::Errors(count, first) => {
                errors += count;
                first_error.get_or_insert(format!("in rank {rank}: {first}"));
            }
            RankResult::Clean => {}
            RankResult::Times(own) => times.extend(own),
            RankResult::Inconclusive(why) => silent.push((rank, why)),
        }
    }
    let gap = silent.first().map(|(_, why)| {
        let plural = if silent.len() > 1 { "s" } else { "" };
        format!("rank{plural} {}: {why}", ranges(silent.iter().map(|&(rank, _)| rank)))
    });
    let (verdict, summary) = match (first_error, gap) {
        (Some(first), _) if errors == 1 => (ToolVerdict::Errors, format!("found an error {first}")),
        (Some(first), _) => {
            (ToolVerdict::Errors, format!("found {errors} errors, the first {first}"))
        }
        (None, Some(gap)) if times.is_empty() => {
            (ToolVerdict::Inconclusive, format!("is inconclusive for {gap}"))
        }
        (None, Some(gap)) => (ToolVerdict::Profiled, format!("has times, but none for {gap}")),
        (None, None) if times.is_empty() => (ToolVerdict::Clean, "found no errors".to_owned()),
        (None, None) => (ToolVerdict::Profiled, "has the times of all ranks".to_owned()),
    };
    let times = sum_by_name(times).take(MOST_TIMES).collect();
    ToolResult { tool, verdict, summary: format!("{tool} {summary}"), errors, times }
}

/// The longest first.
fn sum_by_name(times: impl IntoIterator<Item = GpuTime>) -> impl Iterator<Item = GpuTime> {
    let sums =
        times.into_iter().into_grouping_map_by(|time| time.name.clone()).reduce(|sum, _, time| {
            GpuTime { calls: sum.calls + time.calls, seconds: sum.seconds + time.seconds, ..sum }
        });
    sums.into_values().sorted_by(|a, b| b.seconds.total_cmp(&a.seconds).then(a.name.cmp(&b.name)))
}

/// A report need not be UTF-8: it quotes the names of files.
fn lines(text: impl BufRead) -> impl Iterator<Item = io::Result<String>> {
    text.split(b'\n').map_ok(|line| String::from_utf8_lossy(&line).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_option_replaces_ours_under_any_of_its_names() {
        for users in ["-t mpi", "-tmpi", "--trace=mpi", "--trace mpi"] {
            let users = users.split(' ').map(str::to_owned).collect_vec();
            let words =
                RankReport::new(Tool::Nsys, Path::new("/"), 0).argv_prefix(&users, false).join(" ");
            assert!(!words.contains("nvtx") && words.contains("--output"), "{words}");
        }
    }
}
