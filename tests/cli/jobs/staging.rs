//! Scratch on one machine.

use super::Project;

fn staged(command: &str) -> Project<'static> {
    let project = Project::here(
        "command = 'work {input} {output}'\nstage = { scratch = 'SCRATCH', inputs = ['my data'], output = true }",
    );
    project.write("my data/deep/in", "42\n").program("work", command);
    project
}

#[test]
fn output_comes_back_after_success_and_failure_and_only_own_scratch_is_removed() {
    for (code, state) in [(0, "succeeded"), (3, "failed")] {
        let project =
            staged(&format!(r#"cp -r "$1/my data/deep" "$2"; stat -c %a "$1/.."; exit {code}"#));
        // What an unquoted `rm -rf` of the scratch path would hit.
        let bystander = project.scratch().to_str().unwrap().trim_end_matches(" fast").to_owned();
        std::fs::write(&bystander, "").unwrap();
        assert_eq!(project.sh("rankwise run job.toml").stdout, "700\n");
        project.assert_states(state);
        assert_eq!(project.read(project.task().output("deep/in")), "42\n");
        assert!(project.scratch_in_use().is_empty() && std::fs::exists(bystander).unwrap());
    }
}

#[test]
fn output_is_copied_as_the_task_runs_and_what_it_deletes_does_not_stay() {
    let project = staged(
        r#"echo 1 > "$2/draft"; await test -s run/tasks/0.1/output/draft; mv "$2/draft" "$2/final""#,
    );
    project.ok("rankwise run job.toml --run-dir run");
    assert_eq!(project.ok("ls -A run/tasks/0.1/output"), "final");
}

#[test]
fn output_that_cannot_come_back_fails_the_task_and_stays_on_scratch() {
    let project = staged(
        r#"rmdir "$RANKWISE_ATTEMPT/output"; touch "$RANKWISE_ATTEMPT/output"; echo precious > "$2/result""#,
    );
    assert_eq!(project.sh("rankwise run job.toml").code, Some(1));
    let task = project.task();
    assert!(
        task.text("state") == "failed" && task.text("reason").contains("not copied back"),
        "{task:?}"
    );
    let (host, path) = task.kept()[0];
    assert_eq!(project.read(path.join("output/result")), "precious\n");

    // It is still named when a later attempt has succeeded.
    project.program("work", "true").ok("rankwise resume");
    assert!(project.sh("rankwise status").stderr.contains(&format!("{host}:{}", path.display())));
}

#[test]
fn a_staging_agent_that_is_killed_confirms_nothing() {
    let project = staged(
        r#"echo precious > "$2/result"; kill -9 $(pgrep -f "job-staging-agent.*$(basename "${1%/*}")")"#,
    );
    assert_eq!(project.sh("rankwise run job.toml").code, Some(1));
    assert_eq!(project.read(project.task().kept()[0].1.join("output/result")), "precious\n");
}

#[test]
fn a_command_does_not_run_without_its_inputs() {
    let project = staged(r#"touch ran{index}; rm -r "my data""#);
    project.sh("rankwise run job.toml --repeats 2");
    project.assert_states("succeeded failed");
    assert!(project.tasks()[1].text("reason").contains("my data: No such file"));
    assert!(project.scratch_in_use().is_empty());
}

#[test]
fn scratch_may_be_a_variable_of_the_node_but_not_an_unset_one() {
    let project = Project::here(
        "command = 'pwd'\nworkdir = '{output}/sub'\nstage = { scratch = '${FAST}/me', output = true }",
    );
    assert!(
        project
            .ok("FAST=$PWD rankwise run job.toml")
            .starts_with(project.path("me/rankwise-0.1").to_str().unwrap())
    );
    assert!(project.sh("rankwise run job.toml").stderr.contains("FAST is not set"));
    assert!(
        project
            .sh("FAST=/no/such rankwise run job.toml")
            .stderr
            .contains("/no/such/me: No such file")
    );
}

#[test]
fn the_whole_project_can_be_an_input_without_its_runs_or_its_scratch() {
    let project = Project::here(
        "command = ['sh', '-c', 'cd \"$0\"/*; find . | sort', '{input}']\nstage = { scratch = 'tmp', inputs = ['.'] }",
    );
    assert_eq!(project.ok("rankwise run job.toml"), ".\n./job.toml\n./tmp");
}

/// A job whose command runs beside its input, with only that on scratch.
fn beside_its_input(command: &str) -> Project<'static> {
    let project = Project::here(
        "command = 'work'\nworkdir = '{input}/data'\ntemplates = 'deck'\nstage = { scratch = 'SCRATCH', inputs = 'data' }",
    );
    project.write("data/same", "1\n").write("data/restart", "1\n").write("deck", "{index}");
    project.program("work", command);
    project
}

#[test]
fn what_the_command_writes_beside_its_input_is_saved_after_success_and_failure() {
    for (code, state) in [(0, "succeeded"), (3, "failed")] {
        let project = beside_its_input(&format!("echo 2 > restart; echo 3 > result; exit {code}"));
        project.sh("rankwise run job.toml --run-dir run");
        assert_eq!(
            project.ok("cd run/tasks/0.1/changed-input; grep -r . | sort"),
            "data/restart:2\ndata/result:3"
        );
        let status = project.sh("rankwise status run");
        assert!(status.stdout.contains(state), "{status:?}");
        assert!(status.stderr.contains("info[input-changed]") && status.stderr.contains("2 files"));
        assert!(project.scratch_in_use().is_empty());
    }
}

#[test]
fn a_command_that_only_reads_its_input_leaves_no_copy_and_no_finding() {
    let project = beside_its_input("cat same restart ../deck");
    project.ok("rankwise run job.toml --run-dir run; test ! -e run/tasks/0.1/changed-input");
    assert!(!project.sh("rankwise status run").stderr.contains("input-changed"));
}

#[test]
fn a_changed_input_that_cannot_be_saved_fails_the_task_and_stays_on_scratch() {
    let project =
        beside_its_input(r#"touch "$RANKWISE_ATTEMPT/changed-input"; echo precious > result"#);
    assert_eq!(project.sh("rankwise run job.toml").code, Some(1));
    project.assert_states("failed");
    assert_eq!(project.read(project.task().kept()[0].1.join("input/data/result")), "precious\n");
}

#[test]
fn a_further_signal_abandons_the_copy_and_keeps_scratch() {
    let project = staged(r#"echo precious > "$2/result"; touch started; await test -e blocked"#);
    let mut lease = None;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            crate::eventually(|| project.path("started").exists().then_some(()));
            lease = Some(super::slurm_endings::block_the_copy(&project));
            project.write("blocked", "");
        });
        project.sh(
            "rankwise run job.toml --run-dir run & await 'grep -qi exited run/tasks/0.1/events.jsonl'
             while kill $!; do sleep 0.3; done",
        );
    });
    let status = project.sh("rankwise status run");
    assert!(
        status.stderr.contains("scratch-kept") && !status.stdout.contains("succeeded"),
        "{status:?}"
    );
    assert_eq!(project.read(project.scratch_in_use()[0].join("output/result")), "precious\n");
}

#[test]
#[ignore = "needs Slurm"]
fn every_node_saves_its_changed_inputs_and_a_deleted_file_gives_up_its_name() {
    crate::cluster::Cluster::side_by_side(|cluster| {
        let project = Project::on(
            cluster,
            r"command = 'work {input} {output}'
              resources.nodes = 2
              metrics.v = { file = 'result.txt', pattern = 'v=(\S+)' }
              stage = { scratch = 'SCRATCH', inputs = 'data', output = true }",
        );
        project.write("data/in", "1").program(
            "work",
            r#"echo $SLURM_PROCID > "$1/data/part$SLURM_PROCID"; cd "$RANKWISE_ATTEMPT/output"
               if [ $SLURM_PROCID = 1 ]; then
                   echo v=111 > "$2/result.txt"; await ls result@*; rm "$2/result.txt"
               else
                   await test -e result.txt; echo v=42 > "$2/result.txt"
               fi"#,
        );
        project.ok("rankwise submit job.toml; rankwise status --wait");
        let task = project.task();
        assert_eq!(task.files(), ["result.txt"]);
        assert_eq!(task.0["metrics"]["v"], 42.0);
        for rank in ["0", "1"] {
            let saved = task.output(&format!("../changed-input/data/part{rank}"));
            assert_eq!(project.read(saved).trim_end(), rank);
        }
        assert!(!project.sh("rankwise status").stderr.contains("name-clash"));
    });
}

#[test]
fn what_a_program_writes_beside_its_output_folder_is_saved_beside_it() {
    let project =
        staged(r#"echo 1 > "$2.log"; echo 2 > "$2/old"; mv "$2" "$2.bak"; echo 3 > "$1.index""#);
    project.ok("rankwise run job.toml --run-dir run");
    let saved = project.ok("cd run/tasks/0.1; cat output.log output.bak/old input.index");
    assert_eq!((&*saved, project.scratch_in_use()), ("1\n2\n3", Vec::new()));
}

#[test]
fn output_that_its_owner_may_not_read_is_saved() {
    let project =
        staged(r#"mkdir "$2/d"; echo 1 > "$2/d/lock"; chmod 200 "$2/d/lock"; chmod 0 "$2/d""#);
    // With its capabilities, root could read it anyway.
    project.ok("((EUID)) || drop='setpriv --bounding-set=-all --inh-caps=-all'; $drop rankwise run job.toml");
    assert_eq!(project.read(project.task().output("d/lock")), "1\n");
}

#[test]
fn a_changed_input_from_a_private_folder_stays_private() {
    let project = Project::here(
        "command = ['sh', '-c', 'echo more >> \"$0\"', '{input}/key']\nstage.inputs = ['private/key']",
    );
    project.write("private/key", "secret\n");
    project
        .ok("umask 022; chmod -R a+rX .; chmod 700 private; rankwise run job.toml --run-dir run");
    assert_eq!(project.ok("stat -c %a run/tasks/0.1/changed-input/key"), "600");
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn copies_of_deleted_checkpoints_make_room_when_the_disk_is_full() {
    let project = staged(
        r#"head -c 5M /dev/urandom > "$2/old"; await 'test -e "$RANKWISE_ATTEMPT/output/old"'
           rm "$2/old"; head -c 5M /dev/urandom > "$2/new""#,
    );
    project.program(
        "on-small-disk",
        "mkdir small && mount -t tmpfs -o size=8m tmpfs small &&
         rankwise run job.toml --run-dir small/run && ls small/run/tasks/0.1/output",
    );
    assert_eq!(project.ok("unshare --mount on-small-disk"), "new");
}
