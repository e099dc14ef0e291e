//! `rankwise report`, on real runs and on made-up records of machines that are not here.

mod causes;
mod code_versions;
mod differences;
mod files;
mod fleet;
mod metrics;
mod page;
mod ranks;
mod secrets;
mod studies;
mod sweeps;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use tempfile::TempDir;

use crate::{RANKWISE, Ran};

/// The part of a job file that reads the metric `rate` from the command's output.
const RATE: &str = "[metrics.rate]\npattern = 'rate (\\S+)'\nbetter = 'higher'\nunit = 'MB/s'\nweak-scaling = 'linear'\n";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a script that must succeed.
    fn ok(&self, script: &str) -> &Self {
        let ran = self.sh(&format!("set -e; {script}"));
        assert_eq!(ran.code, Some(0), "{ran:#?}");
        self
    }

    fn sh(&self, script: &str) -> Ran {
        let path = format!("{}:/usr/bin:/bin", Path::new(RANKWISE).parent().unwrap().display());
        let mut command = Command::new("bash");
        Ran::of(
            command
                .args(["-c", script])
                .current_dir(self.0.path())
                .env_clear()
                .env("PATH", path)
                .env("HOME", self.0.path()),
        )
    }

    /// Runs a job in `name` whose repeats print these rates, or fail.
    fn run_with_rates(&self, name: &str, rates: &[&str]) -> &Self {
        let script =
            format!("set -- {}; shift $0; [ $1 != fail ] && echo rate $1", rates.join(" "));
        self.write("job.toml", format!("command = ['sh', '-c', '{script}', '{{repeat}}']\nrepeats = {}\nwatch = false\n{RATE}", rates.len()));
        self.sh(&format!("rankwise run job.toml --run-dir {name}"));
        self
    }

    fn report(&self, arguments: &str) -> Ran {
        self.sh(&format!("rankwise report --json {arguments}"))
    }

    /// Returns one column of the report's CSV, none of whose cells may have a comma.
    fn csv_column(&self, arguments: &str, heading: &str) -> Vec<String> {
        let csv = self.sh(&format!("rankwise report --csv {arguments}")).stdout;
        let mut lines = csv.lines().map(|line| line.split(',').collect_vec());
        let column = lines.next().unwrap().iter().position(|&name| name == heading).unwrap();
        lines.map(|cells| cells[column].to_owned()).collect()
    }
}

impl Ran {
    /// Returns the subject and message of each finding with this code.
    fn found(&self, code: &str) -> Vec<String> {
        let line = |finding: &serde_json::Value| {
            ["subject", "message"].map(|field| finding[field].as_str().unwrap()).join(": ")
        };
        self.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["code"] == code)
            .map(line)
            .collect_vec()
    }

    fn result(&self, metric: &str) -> serde_json::Value {
        let results = self.json()["results"].take();
        results
            .as_array()
            .unwrap()
            .iter()
            .find(|result| result["metric"] == metric)
            .unwrap_or_else(|| panic!("{self:#?}"))
            .clone()
    }
}
