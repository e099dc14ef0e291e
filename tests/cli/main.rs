//! `rankwise` as a user runs it.

mod acceptance;
mod bench;
mod cluster;
mod doctor;
mod faults;
mod gpus;
mod jobs;
mod lint;
mod manual;
mod placement;
mod profile;
mod report;
mod supervisor;
mod top;
mod watch;

use std::process::{Command, Output};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

const RANKWISE: &str = env!("CARGO_BIN_EXE_rankwise");

/// Returns the command `rankwise ARGUMENTS` with only the variables `A=1 B=2`, whatever launched the tests.
fn rankwise(variables: &str, arguments: &str) -> Command {
    let mut command = Command::new(RANKWISE);
    let word = |word| if word == "rankwise" { RANKWISE } else { word };
    command.args(arguments.split_whitespace().map(word)).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap());
    command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
    command
}

fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// Returns one field of every element of one of the document's lists.
    fn column(&self, list: &str, field: &str) -> Vec<Value> {
        self.json()[list].as_array().unwrap().iter().map(|element| element[field].clone()).collect()
    }

    /// Returns standard error without the line that names the record.
    fn complaints(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| !line.starts_with("Recorded in")).collect()
    }
}
