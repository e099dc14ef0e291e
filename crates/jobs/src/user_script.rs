//! A job that is given as the user's own batch script, and not as a job file.
//!
//! Slurm reads the script's directives itself. rankwise needs only its array, since each element is
//! one task of the record.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankwise_linux::process_env;
use serde::{Deserialize, Serialize};

use crate::keys::{BindSetting, Either, JobFile, Scalar};
use crate::launcher::LauncherSetting;
use crate::sbatch::{ArraySpec, Directives};
use crate::sweep::{Axis, too_many_tasks};
use crate::{Job, JobError, Layer, MAX_TASKS, Text, Value};

/// The parameter that holds a task's `SLURM_ARRAY_TASK_ID`.
const ARRAY_PARAMETER: &str = "array-index";
const EXTENSIONS: [&str; 6] = ["sh", "bash", "sbatch", "slurm", "job", "sl"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserScript {
    /// The absolute path of the file as it was submitted. The record has a copy.
    pub file: PathBuf,
    pub arguments: Vec<String>,
    /// The options that the user has given for sbatch's command line.
    pub sbatch_options: Vec<String>,
    /// The value of `--array`, from the script, the environment or the command line.
    pub array: Option<String>,
    /// The job's name, if a flag has given it.
    pub name: Option<String>,
}

/// How a batch script is called.
#[derive(Debug, Clone, Copy)]
pub struct ScriptCall<'a> {
    pub file: &'a Path,
    pub text: &'a [u8],
    pub arguments: &'a [String],
    pub sbatch_options: &'a [String],
}

impl UserScript {
    /// Returns the directives of the script's `text`, with all that overrides them.
    pub fn directives(&self, text: &[u8]) -> Directives {
        directives_of(text, &self.sbatch_options)
    }
}

fn directives_of(text: &[u8], sbatch_options: &[String]) -> Directives {
    let directives = Directives::parse(&String::from_utf8_lossy(text));
    directives.with_environment(&process_env()).with_command_line(sbatch_options)
}

/// Tells a batch script from a job file.
pub fn is_batch_script(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    // Looking into a pipe would use up its text.
    if extension == "toml" || file.exists() && !file.is_file() {
        return false;
    }
    // A file that is missing or too large gets the error of whatever its name suggests.
    let Ok(bytes) = crate::sbatch::read_script(file) else {
        return EXTENSIONS.iter().any(|known| extension == *known);
    };
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let looks_like_script = text.starts_with("#!")
        || text.lines().any(|line| line.starts_with("#SBATCH"))
        || EXTENSIONS.iter().any(|known| extension == *known);
    let has_command_key = || text.parse::<toml::Table>().is_ok_and(|it| it.contains_key("command"));
    looks_like_script && !has_command_key()
}

impl Job {
    /// Makes the job that runs a script from the directory `here`. `keys` are those of rankwise's flags.
    pub fn of_script(call: ScriptCall, mut keys: JobFile, here: PathBuf) -> Result<Self, JobError> {
        let ScriptCall { file, text, arguments, sbatch_options } = call;
        let directives = directives_of(text, sbatch_options);
        let options = directives.options();
        let script = UserScript {
            file: here.join(file).components().collect(),
            arguments: arguments.to_vec(),
            sbatch_options: sbatch_options.to_vec(),
            array: options.value("array").map(str::to_owned),
            name: keys.name.clone(),
        };
        let refuse = |message: String| JobError::new(file.display(), message);
        let array = script.array.as_deref().map(str::parse::<ArraySpec>).transpose();
        let array = array.map_err(|error| refuse(format!("{error}.")))?;
        let indices = array.as_ref().map(indices_of).transpose().map_err(refuse)?;

        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let name = options.value("job-name").filter(|name| !name.is_empty());
        keys.name.get_or_insert(name.unwrap_or(&file_name).replace(char::is_control, " "));
        let words = [file.to_string_lossy().into_owned()].into_iter().chain(arguments.to_vec());
        let literal = |word: String| Scalar::Value(Value::Text(Text::escape(&word)));
        keys.command = Some(Either::Long(words.map(literal).collect()));
        keys.launcher = Some(LauncherSetting::None);
        keys.bind = Some(Either::Short(BindSetting::Switch(false)));
        keys.at_once = array.and_then(|array| array.throttle);

        let mut job = crate::resolve(&[Layer::of_flags(keys, here)], &|_| Ok(()))?.job;
        job.sweep.axes.extend(indices.map(|axis| (ARRAY_PARAMETER.to_owned(), axis)));
        job.read_from.push(script.file.clone());
        job.frozen_files.extend(script.file.canonicalize().ok().filter(|it| it.to_str().is_some()));
        job.script = Some(script);
        Ok(job)
    }

    /// Returns a task's `SLURM_ARRAY_TASK_ID`, if the job is a batch script with an array.
    pub fn array_index(&self, task: u32) -> Option<u32> {
        self.script.as_ref()?;
        self.sweep.axes.get(ARRAY_PARAMETER)?.at(task.into()).as_str().parse().ok()
    }

    /// Returns the task that has this `SLURM_ARRAY_TASK_ID`, or the only task if there is no array.
    pub fn task_with_array_index(&self, index: Option<u32>) -> Option<u32> {
        // The indices rise with the tasks, and an array can have a million.
        let (mut low, mut high) = (0, self.task_count());
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.array_index(middle) <= index { low = middle } else { high = middle }
        }
        (self.array_index(low) == index).then_some(low)
    }

    /// Returns the variables that describe the whole array. A script that divides its work by them
    /// must find the same values when only some elements run again.
    pub fn array_variables(&self) -> Vec<(&'static str, u32)> {
        let count = self.task_count();
        let (Some(first), Some(last)) = (self.array_index(0), self.array_index(count - 1)) else {
            return Vec::new();
        };
        let steps = (0..count).filter_map(|task| self.array_index(task)).tuple_windows();
        let step = steps.map(|(earlier, later)| later - earlier).all_equal_value().unwrap_or(1);
        vec![
            ("SLURM_ARRAY_TASK_COUNT", count),
            ("SLURM_ARRAY_TASK_MIN", first),
            ("SLURM_ARRAY_TASK_MAX", last),
            ("SLURM_ARRAY_TASK_STEP", step),
        ]
    }

    /// Returns the value of `--array` that runs these tasks.
    pub(crate) fn array_of(&self, tasks: impl Iterator<Item = u32>) -> String {
        let indices = compact_ranges(tasks.filter_map(|task| self.array_index(task)));
        let throttle = self.at_once.map(|limit: NonZeroU32| format!("%{limit}"));
        indices + &throttle.unwrap_or_default()
    }
}

fn indices_of(array: &ArraySpec) -> Result<Axis, String> {
    if array.indices().nth(MAX_TASKS as usize).is_some() {
        return Err(too_many_tasks(format_args!("more than {MAX_TASKS}")));
    }
    Axis::parse_ranges(&compact_ranges(array.indices()))
}

/// Writes ascending numbers as `1-13:4,20,21`, which stays short for an array with a step.
pub fn compact_ranges(numbers: impl Iterator<Item = u32>) -> String {
    let mut numbers = numbers.peekable();
    let mut ranges = Vec::new();
    while let Some(first) = numbers.next() {
        let step = numbers.peek().map_or(1, |next| next - first);
        let mut last = first;
        while let Some(next) = numbers.next_if(|next| next - last == step) {
            last = next;
        }
        ranges.push(match step {
            _ if first == last => first.to_string(),
            1 => format!("{first}-{last}"),
            _ => format!("{first}-{last}:{step}"),
        });
    }
    ranges.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job_with(directives: &str) -> Result<Job, JobError> {
        let text = format!("#!/bin/sh\n#SBATCH {directives}\n");
        let call = ScriptCall {
            file: "a.sh".as_ref(),
            text: text.as_bytes(),
            arguments: &["{index}".to_owned()],
            sbatch_options: &[],
        };
        Job::of_script(call, JobFile::default(), "/work".into())
    }

    #[test]
    fn each_element_of_the_array_is_a_task() {
        let job = job_with("--array=20,1-16:4%2,9").unwrap();
        let indices = (0..job.task_count()).map(|task| job.array_index(task).unwrap());
        assert_eq!(indices.collect_vec(), [1, 5, 9, 13, 20]);
        let tasks = [0, 1, 9, 10, 20, 21].map(|index| job.task_with_array_index(Some(index)));
        assert_eq!(tasks, [None, Some(0), Some(2), None, Some(4), None]);
        assert_eq!(job.task_with_array_index(None), None);
        assert_eq!(job.array_of([0, 1, 2, 4].into_iter()), "1-9:4,20%2");
        assert_eq!(job.array_variables().iter().map(|it| it.1).collect_vec(), [5, 1, 20, 1]);
    }

    #[test]
    fn a_script_without_an_array_is_one_task_with_slurms_name() {
        let job = job_with("--time=5").unwrap();
        assert_eq!((job.name.as_str(), job.task_count()), ("a.sh", 1));
        assert_eq!(job.task_with_array_index(None), Some(0));
        assert_eq!(job.task_with_array_index(Some(0)), None);
        assert_eq!(job_with("-J melt").unwrap().name, "melt");
    }

    #[test]
    fn an_array_without_end_is_refused() {
        let error = job_with("--array=0-4000000000").unwrap_err().to_string();
        assert!(error.contains("more than 1000000 tasks"), "{error}");
    }
}
