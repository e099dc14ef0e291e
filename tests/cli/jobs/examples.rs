//! Everything in `examples/` runs, and gives the right numbers.

use std::process::Command;

use serde_json::{Value, json};

use super::Project;
use crate::cluster::Cluster;

pub(super) const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

/// For each example a metric, and its values.
fn expected(example: &str) -> (&str, Value) {
    match example {
        "sweep" => ("error", json!([0.00998, 0.0001, 8.33e-6, 8.33e-10])),
        "staging" => ("largest", json!([159.0])),
        "mpi" => ("size", json!([1.0, 2.0, 4.0, 1.0, 2.0, 4.0])),
        "torch" => ("ranks", json!([1.0])),
        _ => panic!("{example} has no expected result"),
    }
}

fn run(project: &Project, example: &str, command: &str) {
    assert!(
        Command::new("cp").args(["-r", EXAMPLES]).arg(project.path("")).status().unwrap().success()
    );
    project.ok(&format!("rankwise {command} examples/{example}/job.toml; rankwise status --wait"));
}

/// Once, since its ranks share this machine's cores.
fn check_study(project: &Project, command: &str) {
    run(project, "scaling", &format!("{command} --repeats 1"));
    let report = project.sh("rankwise report --json --html page.html").json();
    let rows =
        report["results"].as_array().unwrap().iter().filter(|row| row["metric"] == "flops-f64");
    let sizes: Value = rows.map(|row| row["size"].clone()).collect();
    assert_eq!(sizes, json!(["512x512", "512x1536 on 1x3", "1024x1536 on 2x3"]), "{report:#}");
    let points = report["scaling"][0]["points"].as_array().unwrap();
    assert_eq!(
        points.iter().map(|point| point["ranks"].clone()).collect::<Value>(),
        json!([1, 3, 6])
    );
    assert!(project.read("page.html").contains("weak scaling"));
}

fn check(project: &Project, example: &str, command: &str) {
    run(project, example, command);
    let (metric, values) = expected(example);
    assert_eq!(
        project.tasks().iter().map(|task| task.0["metrics"][metric].clone()).collect::<Value>(),
        values
    );
}

#[test]
fn those_that_need_nothing_run_here() {
    ["sweep", "staging"].into_iter().for_each(|example| check(&Project::here(""), example, "run"));
}

#[test]
#[ignore = "needs Slurm, MPI and PyTorch"]
fn all_run_on_a_login_node_and_as_batch_jobs() {
    Cluster::side_by_side(|cluster| {
        for example in std::fs::read_dir(EXAMPLES).unwrap() {
            let (project, name) = (Project::on(cluster, ""), example.unwrap().file_name());
            match name.to_str().unwrap() {
                // It needs a GPU, so .ci/run-on-gpu runs it.
                "vector-add" => drop(
                    project
                        .ok(&format!("rankwise submit --dry-run '{EXAMPLES}/vector-add/job.toml'")),
                ),
                // It has no job, but scripts for an administrator, which have their own test.
                "guard" => {}
                "scaling" => {
                    check_study(&project, if cluster.has_cgroups { "submit" } else { "run" })
                }
                "torch" if cluster.has_cgroups => check(&project, "torch", "submit -g 1"),
                name => check(&project, name, if cluster.has_cgroups { "submit" } else { "run" }),
            }
        }
    });
}
