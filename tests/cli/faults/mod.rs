//! Hangs and crashes, planted in the programs `faults.*` of `tests/corpus`, and the commands that
//! show them.

mod crashes;
mod hangs;
mod logs;
mod planted_hangs;
mod stacks;
mod terminal;

use itertools::Itertools;
use serde_json::Value;

use crate::jobs::Project;
use crate::profile::planted_lines;

/// The compilers' commands for the four MPI programs, which are named `LANGUAGE.MPI`.
const BUILD: &str = "for mpi in openmpi mpich; do
    mpicc.$mpi -O2 -g faults.c -o c.$mpi
    mpif90.$mpi -O2 -g -w -fallow-argument-mismatch -fcheck=bounds faults.f90 -o f90.$mpi
done; mkfifo fifo";

/// Returns the line that the corpus marks with a case's name.
fn planted_line(source: &str, case: &str) -> String {
    planted_lines(source, case).into_iter().exactly_one().unwrap()
}

/// Returns the source of `c.mpich`, `f90.openmpi` or `faults.py`.
fn source_of(program: &str) -> String {
    match program.split_once('.') {
        Some((language, "openmpi" | "mpich")) => format!("faults.{language}"),
        _ => program.to_owned(),
    }
}

/// Returns the end of a `rankwise submit` or `run` that starts one of the corpus's programs.
fn launch(program: &str, case: &str, seconds: u32) -> String {
    match program {
        "faults.py" => format!("--launcher torch -- python faults.py {case} {seconds}"),
        _ => format!("-- ./{program} {case} {seconds}"),
    }
}

fn task_of(project: &Project, run: &str) -> Value {
    project.sh(&format!("rankwise status --json {run}")).json()["tasks"][0].take()
}

fn hangs_of(task_or_report: &Value) -> Vec<&Value> {
    let findings = task_or_report["findings"].as_array().unwrap();
    findings.iter().filter(|finding| finding["code"] == "hang").collect()
}
