//! The cases in `mistakes.txt` and `correct.txt`. Each starts with a line `=== TITLE`, which stands in
//! for the script's `#!` line. The title of a mistake is the summary of its findings. A
//! correct script may have infos only if its title starts with `info:`.

use std::fmt::Write;

use rankwise_lint::{Context, NoFiles, Script, lint};
use rankwise_model::env::Env;
use rankwise_model::finding::{Finding, Severity};

use crate::{findings, script, summary};

fn cases(file: &str) -> impl Iterator<Item = (&str, &str)> {
    file.split("=== ").skip(1).map(|case| case.split_once('\n').unwrap())
}

#[test]
fn each_mistake_is_found_on_its_line_with_a_remedy() {
    let mut messages = String::new();
    let mut wrong = Vec::new();
    for (expected, body) in cases(include_str!("mistakes.txt")) {
        let findings = findings(&script(body));
        if summary(&findings) != expected {
            wrong.push(format!("{body}gives {}", summary(&findings)));
        }
        for finding in findings {
            writeln!(messages, "{finding}").unwrap();
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    insta::assert_snapshot!(messages);
}

#[test]
fn correct_scripts_that_resemble_mistakes_raise_no_alarm() {
    let alarms = cases(include_str!("correct.txt")).flat_map(|(title, body)| {
        let is_alarm =
            move |it: &Finding| it.severity != Severity::Info || !title.starts_with("info:");
        findings(&script(body))
            .into_iter()
            .filter(is_alarm)
            .map(move |finding| format!("{title}: {finding}"))
    });
    assert_eq!(alarms.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_file_that_sbatch_refuses_is_checked_all_the_same() {
    let refused_with_late_directive = "error[refused-script]:1 warning[ignored-directive]:3";
    for (bytes, expected) in [
        (&b"#!/bin/bash\r\ncd \\\r\n#SBATCH -N2\r\n"[..], refused_with_late_directive),
        (b"\xef\xbb\xbf#!/bin/bash\ncd\n#SBATCH -N2", refused_with_late_directive),
        (b"# a job\ncd\n#SBATCH -N2", refused_with_late_directive),
        (b"#!/bin/bash\necho caf\xe9\n#SBATCH\t-N2", "warning[ignored-directive]:3"),
        (b"#!/usr/bin/env python3\nimport os\n#SBATCH -N2", "warning[ignored-directive]:3"),
        (b"#!/bin/bash\r#SBATCH -N2\r", "error[refused-script]:1"),
        (b"#!bin/bash\ncd\n#SBATCH -N2", refused_with_late_directive),
        (b"", "error[refused-script]:1"),
    ] {
        let script = Script::parse("job.sh", bytes, &Env::default());
        assert_eq!(summary(&findings(&script)), expected, "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_submission_knows_its_variables_and_that_no_options_will_be_added() {
    let text = b"#!/bin/bash\n#SBATCH --time=10 -J $TITLE\n./app $SLURM_ARRAY_TASK_ID\n";
    let script = Script::parse("job.sh", text, &Env::from_iter([("SBATCH_TIMELIMIT", "5")]));
    let context = Context {
        limits: &Default::default(),
        topology: None,
        files: &NoFiles,
        is_submitting: true,
    };
    assert_eq!(
        summary(&lint(&script, &context)),
        "warning[unexpanded-directive]:2 info[overridden-directive]:2 warning[not-an-array]:3"
    );
}
