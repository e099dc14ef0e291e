//! No command acts silently on another run than the user means.

use super::Project;

#[test]
fn a_reused_run_dir_stands_for_its_latest_run_and_its_header_for_the_first() {
    let project = Project::here("");
    for run_dir in ["r", "rankwise-runs/named"] {
        project.sh(&format!(
            "rankwise run --run-dir {run_dir} -- true; rankwise run --run-dir {run_dir} -- false"
        ));
    }
    for run in ["r", "--run-dir r", "named", ""] {
        let ran = project.sh(&format!("rankwise status --wait {run}"));
        assert!(
            ran.code == Some(1) && ran.stdout.contains("\"false\": 1 failed"),
            "{run}: {ran:?}"
        );
    }
    assert!(project.sh("rankwise cancel r").stderr.contains("pass r/run.json as the argument"));
    for run in ["r/run.json", "named/run.json"] {
        assert!(
            project.ok(&format!("rankwise status --wait {run}")).contains("\"true\": 1 succeeded")
        );
    }
}

#[test]
fn a_latest_run_that_cannot_be_read_is_never_passed_over() {
    for (header, cause) in [
        (r#"{"format":2,"started":"2100-01-01T00:00:00Z"}"#, "the record has format 2"),
        (r#"{"format":2,"began":1}"#, "the record has format 2"),
        (r#"{"format":1,"vers"#, "EOF while parsing"),
    ] {
        let project = Project::here("");
        project
            .ok("rankwise run --run-dir rankwise-runs/old -- true; cp -r rankwise-runs/{old,new}");
        project.write("rankwise-runs/new/run.json", header);
        project.ok("touch -d '1 minute' rankwise-runs/new/run.json");
        for command in ["status", "cancel", "resume", "report"] {
            let ran = project.sh(&format!("rankwise {command}"));
            let says_why = ran.stderr.contains(cause) || ran.stdout.contains(cause);
            assert!(ran.code == Some(2) && says_why, "{command}: {ran:?}");
        }
        project.ok("rankwise status old");
    }
}

#[test]
fn an_earlier_run_that_cannot_be_read_is_not_in_the_way() {
    let project = Project::here("");
    project.write("rankwise-runs/a/run.json", r#"{"format":2,"started":"2001-01-01T00:00:00Z"}"#);
    assert!(project.ok("rankwise run -- true; rankwise status").contains("1 succeeded"));
}

#[test]
fn a_bare_cancel_does_not_guess_between_a_finished_job_and_a_running_one() {
    let project = Project::here("");
    project.program("big", "touch started; sleep 600").ok(
        "rankwise run --run-dir rankwise-runs/first -- big &>/dev/null &
         await test -e started; rankwise run -- true
         rankwise status 2> status.err; rankwise cancel 2> cancel.err; echo $? > cancel.code
         rankwise status --wait 2>/dev/null; echo $? > wait.code
         rankwise status first > big.out; rankwise cancel first; wait; rankwise cancel",
    );
    assert_eq!([project.read("cancel.code"), project.read("wait.code")], ["2\n"; 2]);
    assert!(project.read("big.out").contains("1 running"));
    for messages in ["status.err", "cancel.err"].map(|file| project.read(file)) {
        assert!(messages.contains("big (first) is still running"), "{messages}");
    }
}

#[test]
fn cancel_finds_a_queued_job_and_gives_up_if_the_scheduler_keeps_it_pending() {
    let project = Project::here("");
    project.program("scontrol", "echo 'ClusterName = a'").program("sinfo", "").program("sacct", "");
    project.program("sbatch", "echo 7").program("squeue", "echo '7|PENDING|Priority'");
    project.program("scancel", "echo 'scancel: error: Access denied' >&2; exit 1");
    project
        .ok("rankwise submit --name big --run-dir rankwise-runs/a -- true; rankwise run -- true");
    assert!(project.sh("rankwise cancel").stderr.contains("big (a) is still"));
    let ran = project.sh("rankwise cancel a");
    assert_eq!(ran.code, Some(1), "{ran:?}");
    for part in ["take task 0 out of its queue", "keeps job 7 pending", "Access denied"] {
        assert!(ran.stderr.contains(part), "{ran:?}");
    }
}

#[test]
fn debug_logs_disturb_no_reader_and_no_later_run_and_readers_add_none() {
    let project = Project::here("");
    project.ok("RANKWISE_LOG=debug rankwise run --run-dir r -- true");
    let logs = project.ok("ls r/debug");
    assert!(logs.lines().count() >= 2, "the run and its rank each have a log: {logs}");
    assert_eq!(project.ok("find r -name debug"), "r/debug");

    let output = project.ok("export RANKWISE_LOG=debug; rankwise status r; rankwise report r");
    assert!(output.contains("1 succeeded") && !output.contains("damaged"), "{output}");
    assert_eq!(project.ok("ls r/debug"), logs);

    project
        .ok("mkdir -p fresh/debug; rankwise run --run-dir fresh -- true; test -e fresh/run.json");
    project.sh("rankwise run --run-dir r -- false");
    assert!(project.sh("rankwise status r").stdout.contains("1 failed"));
}

#[test]
fn a_name_stands_for_its_latest_run_from_anywhere_in_the_project() {
    let project = Project::here("");
    project.ok("mkdir -p src/deep; touch train
        for word in old new; do rankwise run --name train -- echo $word; done
        rankwise run --name other -- echo other; rankwise watch -- uname");
    for place in [".", "src/deep", "rankwise-runs"] {
        assert_eq!(project.ok(&format!("cd {place}; rankwise logs train")), "new");
        assert_eq!(project.ok(&format!("cd {place}; rankwise logs")), "other");
        for name in ["train", "train --baseline other", "uname"] {
            let ran = project.sh(&format!("cd {place}; rankwise report {name} --json"));
            assert!(!ran.stdout.contains("unreadable") && ran.stdout.contains("runs"), "{ran:?}");
        }
    }
    let first = "cd \"$(dirname \"$(grep -l old rankwise-runs/*/job.json)\")\"";
    assert_eq!(
        project.ok(&format!("{first}; rankwise logs; cd tasks/0.1; rankwise logs")),
        "old\nold"
    );
    assert_eq!(project.ok(&format!("{first}; rankwise logs train")), "new");

    let errors = project.sh("for name in trian nothing 4711 uname; do rankwise status $name; done
        rankwise report trian; mkdir src/.git; cd src/deep; rankwise status train");
    insta::assert_snapshot!(
        errors
            .stderr
            .split_inclusive('\n')
            .filter(|it| !it.starts_with("error: uname"))
            .collect::<String>()
    );
    assert!(errors.stderr.contains("error: uname holds no job, but a run of watch"), "{errors:?}");
}

#[test]
fn a_job_id_stands_for_its_run_and_an_element_for_its_task() {
    let project = Project::here("");
    project.program("scontrol", "echo 'ClusterName = a'").program("sinfo", "").program("sacct", "");
    project.program("sbatch", "echo 4711").program("squeue", "");
    project.ok("rankwise submit --name big --sweep x=1,2,3 -- echo {x}; rankwise run -- true");
    let indices = |id| project.sh(&format!("rankwise status {id} --json")).column("tasks", "index");
    assert_eq!(indices("4711"), [0, 1, 2]);
    assert_eq!(indices("4711_1"), [1]);
    for unknown in ["4711_3", "471"] {
        assert_eq!(project.sh(&format!("rankwise status {unknown}")).code, Some(2));
    }
}

#[test]
fn cancel_does_not_guess_between_running_jobs_of_one_name() {
    let project = Project::here("");
    project.program("big", "touch started$1; sleep 600").ok(
        "for n in 1 2; do
             rankwise run --run-dir rankwise-runs/r$n -- big $n &>/dev/null &
             await test -e started$n
         done
         rankwise cancel big 2> both.err; rankwise status r2 > both.out; rankwise cancel r2
         rankwise cancel big 2> earlier.err; rankwise status r1 > earlier.out; rankwise cancel r1; wait",
    );
    assert!(project.read("both.err").contains("big (r2) and big (r1) are still running"));
    assert!(
        project.read("earlier.err").contains("r2, has finished, but big (r1) is still running")
    );
    assert!(["both.out", "earlier.out"].iter().all(|it| project.read(it).contains("1 running")));
}

#[test]
fn advice_can_be_pasted_after_a_later_run() {
    let project = Project::here("");
    project.program("fail", "echo \"ValueError: bad $1\"; exit 1");
    for (run_dir, run) in [("", "fail"), ("--run-dir \"it's here\"", "\"it's here\"")] {
        for command in ["status", "report"] {
            let pasted = project.ok(&format!(
                "rankwise run {run_dir} --sweep x=1,2 -- fail {{x}} &>/dev/null
                 advice=$(rankwise {command} {run} 2>&1 | grep -o 'rankwise logs.*' | head -1)
                 rankwise run -- true 2>/dev/null; eval \"$advice\""
            ));
            assert_eq!(pasted, "ValueError: bad 1", "{command} {run}");
        }
    }
}

#[test]
fn the_folder_of_runs_keeps_itself_out_of_git_and_no_other_folder_is_touched() {
    let project = Project::here("");
    project.ok("rankwise run -- true; rankwise run --run-dir mine/a -- true
        mkdir linked results; cd linked; ln -s ../results rankwise-runs; rankwise watch -- true");
    assert_eq!(project.ok("find . -name .gitignore"), "./rankwise-runs/.gitignore");
    assert!(project.read("rankwise-runs/.gitignore").ends_with("\n*\n"));
}
