//! The keys `output-dir` and `sample-interval`.

use rankwise_model::run::Entry;
use rankwise_record::{Entries, Samples};
use serde_json::json;

use super::Project;
use crate::profile::assert_has_lines;

#[test]
fn outputs_go_to_the_users_directory_and_no_run_replaces_anothers() {
    for stage in ["", "stage = { scratch = 'SCRATCH', output = true }"] {
        let project = Project::here(&format!(
            "command = ['app', '{{output}}/result.json']\nworkdir = '{{output}}'\nrepeats = 2
            output-dir = '$HOME/results'\nmetrics.loss = {{ pattern = '(.+)', file = 'result.json' }}\n{stage}"
        ));
        std::fs::create_dir(project.scratch()).unwrap();
        project.program("app", r#"echo 0.5 >"$1"; touch here"#);
        project.ok("rankwise run --run-dir a/run job.toml; rankwise run --run-dir rankwise-runs/run job.toml");
        assert_eq!(
            project.ok("rm -r a; cd results/run; echo */here"),
            "0.1-2/here 0.1/here 1.1-2/here 1.1/here"
        );
        let task = project.task();
        assert_eq!(task.output(""), project.path("results/run/0.1-2/"));
        assert_eq!(task.0["metrics"], json!({"loss": 0.5}));
        assert_eq!(project.sh("rankwise status --json").json()["findings"], json!([]));
    }
}

#[test]
fn a_directory_that_cannot_take_the_outputs_is_refused_with_its_line() {
    for (path, message) in [
        ("job.toml/results", "is no directory that you can write to"),
        ("$NOWHERE/results", "$NOWHERE is not set"),
        ("results/{index}", "{index} is not replaced"),
    ] {
        let ran = Project::here(&format!("command = 'true'\noutput-dir = '{path}'"))
            .sh("rankwise run job.toml");
        assert_has_lines(&ran.stderr, &["job.toml:2", message]);
    }
}

#[test]
fn the_sample_interval_is_the_length_of_each_recorded_sample() {
    let median_length = |interval: &str| {
        let project =
            Project::here(&format!("command = 'sleep 7'\nsample-interval = '{interval}'"));
        project.ok("rankwise run job.toml");
        let mut lengths = Vec::new();
        let folder = project.path(project.task().text("log")).with_file_name("");
        let add = |entry| {
            if let Entry::Samples(window) = entry {
                lengths.push(window.seconds);
            }
        };
        Entries(&folder).read(Samples::All, add).unwrap();
        rankwise_model::bench::median(lengths).unwrap()
    };
    std::thread::scope(|scope| {
        let long = scope.spawn(|| median_length("3s"));
        assert!(median_length("200ms") < 0.9);
        assert!(long.join().unwrap() > 2.0);
    });
}
