//! Environment variables in a job's command, in `[env]`, and from the files in `source`.

use super::Project;
use crate::cluster::Cluster;

#[test]
fn each_rank_expands_a_string_command_and_env_with_its_own_variables() {
    let project = Project::here(
        r#"command = """show r$RANKWISE_RANK "${SPACED}"x '$KEPT' $$KEPT {v} $FILE"""
           env = { FILE = "$DIR/$RANKWISE_RANK-{v}$$", DIR = "out", PATH = "$HOME/more:$PATH" }
           sweep.v = ["$HOME"]
           launcher = "direct"
           resources.ranks = 2"#,
    );
    project.program(
        "show",
        r#"echo "$(printf '%s|' "$@" "$FILE" "${PATH%%:*}" | sed "s,${HOME//?/.}/more,MORE,")""#,
    );
    project.ok("SPACED='a  b' rankwise run job.toml --no-bind");
    let line =
        |rank| format!("r{rank}|a  bx|$KEPT|$KEPT|$HOME|out/{rank}-$HOME$|out/{rank}-$HOME$|MORE|");
    assert_eq!(project.task().sorted_log(), [line(0), line(1)]);
}

#[test]
fn a_list_command_stays_literal() {
    let project = Project::here("command = ['echo', '$HOME', '$$', '${UNSET}']");
    assert_eq!(project.ok("rankwise run job.toml"), "$HOME $$ ${UNSET}");
    assert_eq!(project.ok("rankwise run -- echo '$HOME' '$$'"), "$HOME $$");
}

#[test]
fn an_unset_variable_fails_the_task_before_its_command_runs() {
    for (job, place) in [
        ("command = 'touch ran$UNSET'", "the command"),
        ("command = 'touch ran'\nenv.A = '$UNSET'", "env.A"),
    ] {
        let project = Project::here(job);
        assert_eq!(project.sh("rankwise run job.toml").code, Some(1));
        assert_eq!(
            project.task().text("reason"),
            format!("{place} refers to the variable UNSET, which is not set")
        );
        assert!(!project.path("ran").exists());
    }
}

#[test]
fn what_only_a_shell_expands_and_a_circle_of_variables_are_refused() {
    for (job, cause) in [
        ("command = 'echo ${A:-b}'", "needs a shell"),
        ("command = 'true'\nenv.A = '${B%c}'", "needs a shell"),
        ("command = 'true'\nenv = { A = '$B', B = '$A' }", "in a cycle"),
    ] {
        let ran = Project::here(job).sh("rankwise run job.toml");
        assert!(ran.code == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn setup_expands_variables_too() {
    let project = Project::here(
        "command = 'true'\nsetup = 'touch $NAME'\nenv = { NAME = 'made-$WHO', R = '$RANKWISE_RANK' }",
    );
    project.ok("WHO=here rankwise run job.toml && test -e made-here");
}

#[test]
fn a_job_that_was_frozen_without_expansion_keeps_its_dollar_signs() {
    let project = Project::here("command = ['sh', '-c', 'echo $A; test -e go']\nenv.A = '$$B'");
    project.sh("rankwise run job.toml --run-dir run");
    project.ok(r#"sed -i 's/"expanded":{[^}]*},//' run/job.json; touch go"#);
    assert_eq!(project.ok("rankwise resume run"), "$$B");
}

#[test]
fn python_is_unbuffered_unless_the_user_says_otherwise() {
    let project = Project::here("command = 'printenv PYTHONUNBUFFERED'");
    assert_eq!(project.ok("rankwise run job.toml"), "1");
    assert_eq!(project.ok("PYTHONUNBUFFERED= rankwise run job.toml"), "");
}

#[test]
fn a_command_or_file_that_a_source_file_does_not_find_fails_the_task() {
    for line in [
        "conda activate mine",
        "conda activate mine 2>/dev/null",
        "conda activate mine && echo active",
        r#"eval "$(conda shell.bash hook)""#,
        "activate() { conda activate mine; true; }; activate",
        "source venv/bin/activate",
        "source venv/bin/activate && echo active",
        "source /opt/no/setvars.sh intel64",
        ". 'my venv/bin/activate'",
    ] {
        let project = Project::here("command = 'touch ran'\nsource = 'env.sh'");
        project
            .write("env.sh", &format!("export A=1\n{line}\nexport B=1\n"))
            .sh("rankwise run job.toml");
        let task = project.task();
        assert!(task.text("reason").ends_with("env.sh:2 was not found"), "{line}: {task:?}");
        assert!(!project.path("ran").exists());
    }
}

#[test]
fn a_command_that_fails_inside_a_source_file_is_shown_unless_the_file_handles_it() {
    let project = Project::here("command = 'echo ran'\nsource = 'env.sh'");
    for line in ["cd /no/such/folder", "cd /no/such/folder && . setup.sh"] {
        project.write("env.sh", &format!("export A=1\n{line}\nexport B=1\n"));
        let ran = project.sh("rankwise run job.toml");
        assert!(ran.code == Some(0) && ran.stderr.contains("sh:2 failed with status 1"), "{ran:?}");
        let task = project.task();
        assert_eq!(task.0["findings"][0]["code"], "source-failed");
        assert!(task.log().contains("/no/such/folder: No such file"));
    }

    let handled = "set -eu\nnvcc -V 2>/dev/null || true\nif grep -q x /dev/null; then :; fi\n[ -e x ] && . x\nexport A=1";
    project.write("env.sh", handled).ok("rankwise run job.toml");
    assert_eq!(project.task().log(), "ran\n");
}

#[test]
fn messages_about_source_files_and_modules() {
    let project = Project::here("command = 'true'\nsource = 'env.sh'\nmodules = ['cuda']");
    let mut table = String::new();
    for script in [
        "module() { return 3; }",
        "echo starting; return 4",
        "exit 0",
        "no-such-conda activate 2>/dev/null",
        "module() { :; }\nfalse\n(exit 2)\ntrue",
    ] {
        project.write("env.sh", script).sh("rankwise run job.toml");
        let task = project.task();
        let reason = task.0["reason"].as_str().unwrap_or("none");
        table += &format!("env.sh: {script:?}\nreason: {reason}\nlog:\n{}\n", task.log());
    }
    let directory = project.path("").display().to_string();
    let table = table.replace(&directory.replace('\'', r"'\''"), "/project/");
    insta::assert_snapshot!(table.replace(&directory, "/project/"));
}

#[test]
fn the_errors_of_a_source_file_start_the_log_and_are_no_metrics() {
    let project = Project::here(
        "command = 'echo 7'\nsource = 'env.sh'\nmetrics.n = { pattern = '(\\d+)', take = 'min' }",
    );
    project
        .write("env.sh", "cat missing-1 | head\n. missing-2 || true")
        .ok("rankwise run job.toml");
    let task = project.task();
    assert!(task.log().starts_with("cat: missing-1: No such file"), "{}", task.log());
    assert_eq!(
        (&task.0["metrics"]["n"], &task.0["findings"]),
        (&7.0.into(), &serde_json::json!([]))
    );
}

#[test]
#[ignore = "needs Slurm"]
fn tasks_and_ranks_get_their_own_slurm_variables() {
    Cluster::side_by_side(|cluster| {
        let project = Project::on(
            cluster,
            "command = 'touch made-$SLURM_JOB_ID-$WHO'\nenv.WHO = 'rank$SLURM_PROCID'\nrepeats = 2\nresources.nodes = 2",
        );
        project.ok("rankwise submit job.toml; rankwise status --wait");
        assert_eq!(project.ok("ls made-[0-9]*-rank[01] | wc -l"), "4");
    });
}
