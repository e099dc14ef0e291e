//! The command lines of the tools, and the files that they write.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use rankwise_model::job::Tool;

use super::{RankResult, profiler, sanitizer};

/// The files that a tool writes for one rank.
pub struct RankReport {
    tool: Tool,
    /// The path of the files, without an extension.
    stem: PathBuf,
}

pub fn program(tool: Tool) -> &'static str {
    match tool {
        Tool::Memcheck | Tool::Racecheck => "compute-sanitizer",
        Tool::Nsys => "nsys",
        Tool::Ncu => "ncu",
    }
}

/// Returns the variables that the command gets unless the user has set them.
pub fn default_env(tool: Tool) -> &'static [(&'static str, &'static str)] {
    // An overrun within PyTorch's pool of memory would be no error.
    if tool == Tool::Memcheck { &[("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")] } else { &[] }
}

/// Refuses the option that would put a report where it is not looked for.
pub(crate) fn check_options(tool: Tool, user_options: &[String]) -> Result<(), String> {
    match user_options.iter().find(|argument| is_option(argument, report_option(tool), tool)) {
        Some(argument) => Err(format!(
            "{argument} would move the reports, which rankwise reads from each attempt's reports/ \
             folder. Remove it from tool-options."
        )),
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

/// Returns whether an argument gives `option`, by its name, an abbreviation or its letter.
fn is_option(argument: &str, option: &str, tool: Tool) -> bool {
    let letter = match (tool, option) {
        (Tool::Nsys, "--output") | (Tool::Ncu, "--export") => Some("-o"),
        (Tool::Nsys, "--trace") => Some("-t"),
        _ => None,
    };
    let name = argument.split('=').next().unwrap_or(argument);
    name.len() > "--".len() && option.starts_with(name)
        || letter.is_some_and(|letter| argument.starts_with(letter))
}

impl RankReport {
    pub fn new(tool: Tool, folder: &Path, rank: u32) -> Self {
        Self { tool, stem: folder.join(format!("rank-{rank}")) }
    }

    /// Returns the file whose text [`Self::read`] takes.
    pub fn text_file(&self) -> PathBuf {
        let is_checker = matches!(self.tool, Tool::Memcheck | Tool::Racecheck);
        self.stem.with_extension(if is_checker { "log" } else { "csv" })
    }

    fn profile(&self) -> String {
        self.stem.with_extension(format!("{}-rep", self.tool)).display().to_string()
    }

    /// Returns the arguments that go before the command. An option that the user gives replaces
    /// ours.
    pub fn argv_prefix(&self, user_options: &[String], has_peers: bool) -> Vec<String> {
        let pattern = |path: &Path| path.display().to_string().replace('%', "%%");
        let file = pattern(&self.text_file());
        let stem = pattern(&self.stem);
        let name = self.tool.to_string();
        let report = report_option(self.tool);
        let mut argv = vec![program(self.tool).to_owned()];
        if self.tool == Tool::Nsys {
            argv.push("profile".to_owned());
        }
        let defaults: &[(&str, &str)] = match self.tool {
            // With --error-exitcode, one rank's exit would cut off the others' summaries.
            Tool::Memcheck | Tool::Racecheck => &[
                ("--tool", &name),
                (report, &file),
                ("--target-processes", "all"),
                ("--launch-timeout", "0"),
                // NCCL and UCX probe for features with calls that fail.
                ("--report-api-errors", if has_peers { "no" } else { "explicit" }),
            ],
            Tool::Nsys => &[(report, &stem), ("--trace", "cuda,nvtx"), ("--wait", "primary")],
            Tool::Ncu => {
                &[(report, &stem), ("--target-processes", "all"), ("--clock-control", "none")]
            }
        };
        for (option, value) in defaults {
            if !user_options.iter().any(|argument| is_option(argument, option, self.tool)) {
                argv.push(format!("{option}={value}"));
            }
        }
        argv.extend_from_slice(user_options);
        argv.push("--".to_owned());
        argv
    }

    /// Returns the command that prints a profile as [`Self::text_file`]. A checker needs none.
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

    /// Returns the file that the export leaves behind, which is larger than the report itself.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_option_replaces_ours_under_any_of_its_names() {
        for user_options in ["-t mpi", "-tmpi", "--trace=mpi", "--trace mpi"] {
            let user_options = user_options.split(' ').map(str::to_owned).collect::<Vec<_>>();
            let argv = RankReport::new(Tool::Nsys, Path::new("/"), 0)
                .argv_prefix(&user_options, false)
                .join(" ");
            assert!(!argv.contains("nvtx") && argv.contains("--output"), "{argv}");
        }
    }
}
