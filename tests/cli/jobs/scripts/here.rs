//! `rankwise run` with a script, and the command line of both commands.

use serde_json::json;

use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::assert_has_lines;

#[test]
fn run_passes_on_the_streams_and_the_status_and_gives_the_script_all_later_words() {
    let project = Project::here("");
    project.batch_script(
        "-c 3",
        r#"printf '[%s]' "$@" $SLURM_CPUS_PER_TASK "$(cat)"; echo; echo warned >&2; sleep 100 & exit 5"#,
    );
    let ran = project.sh("echo typed | rankwise run --name job.sh job.sh -n 2 -- --json {index}");
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(5), "[-n][2][--][--json][{index}][3][]\n"));
    assert_has_lines(&ran.stderr, &["warned", "--json comes after the script"]);
    assert_has_lines(&project.task().log(), &["[-n][2]", "warned"]);
}

#[test]
fn run_takes_an_array_one_element_after_another_and_writes_the_files_that_the_script_names() {
    let project = Project::here("");
    project.batch_script(
        "-a 3,5 -J melt -o logs/%x-%2a.out -D bin/..",
        "echo $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT; echo error >&2; test -e mended -o $SLURM_ARRAY_TASK_ID = 3",
    );
    assert_eq!(project.sh("mkdir bin; rankwise run job.sh").code, Some(1));
    project.assert_states("succeeded failed");
    project.ok("touch mended; rankwise resume");
    assert_eq!(project.ok("cat logs/melt-03.out logs/melt-05.out"), "3/2\nerror\n5/2\nerror");
    assert_eq!(project.tasks()[1].log(), "5/2\nerror\n");
}

#[test]
fn options_for_sbatch_override_the_directives_also_for_lint() {
    let project = Project::here("");
    project.batch_script("-c 2 --mem=16", "echo $SLURM_ARRAY_TASK_ID $SLURM_CPUS_PER_TASK");
    let ran = project.sh("rankwise run --sbatch '-a 7 -c 3' --memory 1G job.sh");
    assert_eq!((ran.stdout.as_str(), ran.stderr.contains("job.sh:")), ("7 3\n", false), "{ran:?}");
    let preview =
        project.ok("rankwise submit --dry-run --sbatch='-a1-2 -H --comment \"a b\"' job.sh");
    assert_has_lines(&preview, &["sbatch --parsable --hold '--comment=a b' --array=1-2 "]);
}

#[test]
fn resume_gives_the_script_the_variables_that_it_was_first_given() {
    let project = Project::here("");
    project.batch_script("-n 1", "echo $CASE ${SIZE:-none} >>results; false");
    let resumed = project.sh("CASE=big rankwise run job.sh; SIZE=3 rankwise resume");
    assert_has_lines(&resumed.stderr, &["gets CASE as it was", "reads SIZE, which was different"]);
    project.sh("rankwise resume --env CASE=small");
    assert_eq!(project.read("results"), "big none\nbig 3\nsmall none\n");
    assert_eq!(project.ok("stat -c %a rankwise-runs/*/script-env.json"), "600");
}

#[test]
fn a_failure_names_the_users_file_and_says_if_the_script_went_on() {
    for (body, expected) in [
        ("no-such-program", "job.sh: line 4: no-such-program: command not found"),
        ("tar cf a.tar nothing", "tar: nothing: Cannot stat: No such file or directory"),
        (
            "echo ERROR: no mesh; cat out",
            "ERROR: no mesh; the script went on, and ended with cat: out",
        ),
    ] {
        let project = Project::here("");
        project.batch_script("-n 1", body).sh("rankwise run job.sh");
        let failure = project.task().0["failure"].take();
        assert!(failure["message"].as_str().unwrap().starts_with(expected), "{failure}");
    }
}

#[test]
fn ctrl_c_and_cancel_let_the_trap_run_and_leave_no_process() {
    for (stop, reason) in
        [("kill -INT $!", "stopped by SIG"), ("rankwise cancel", "rankwise cancel")]
    {
        let project = Project::here("");
        project.batch_script(
            "-n 1",
            "trap 'echo saved; exit' TERM; (trap '' TERM; exec sleep 100) & echo $! >left; wait",
        );
        project.sh(&format!(
            "set -m; rankwise run job.sh &>/dev/null & await test -s left; {stop}; wait"
        ));
        let task = project.task();
        assert_eq!((task.text("state"), task.log().as_str()), ("cancelled", "saved\n"));
        assert_has_lines(task.text("reason"), &[reason]);
        project.ok("await '! grep -q sleep /proc/$(cat left)/cmdline'");
    }
}

#[test]
fn a_script_does_not_outlive_a_run_that_is_killed() {
    let project = Project::here("");
    project.batch_script("-n 1", "trap 'touch saved; exit' TERM; sleep 100 & echo $! >left; wait");
    project.ok("rankwise run job.sh &>/dev/null & await test -s left; kill -KILL $!
        await test -e saved; await '! grep -q sleep /proc/$(cat left)/cmdline'");
}

#[test]
fn a_long_output_is_whole_in_its_own_file_and_has_its_start_and_end_in_the_record() {
    let project = Project::here("");
    project.batch_script("-o big", "echo first; yes 'a line' | head -c 70000000; echo last");
    project.ok("rankwise run job.sh >/dev/null");
    let log = project.task().log();
    assert_eq!(project.path("big").metadata().unwrap().len(), 70_000_011);
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.len() < 66 << 20);
    assert!(log.contains("a part is left out here"));
}

#[test]
fn what_cannot_apply_to_a_script_is_refused_before_anything_is_recorded() {
    let project = Project::here("command = 'true'");
    project.batch_script("-t 5", "true").write("dos.sh", "#!/bin/sh\r\ntrue\r\n");
    project.write("array.sh", "#!/bin/sh\n#SBATCH --array=1-$N\n");
    for (arguments, message) in [
        ("submit -n 4 job.sh", "--ranks does not apply to a batch script"),
        ("submit --sbatch=--comment job.sh", "each with its value"),
        ("submit --sbatch=-N2 job.toml", "applies only to a batch script"),
        ("run --time 1m job.sh", "Leave out --time"),
        ("submit missing.sh input.dat", "missing.sh: No such file"),
        ("run dos.sh", "sbatch would refuse it"),
        ("submit array.sh", "is not a list of array indices"),
    ] {
        let ran = project.sh(&format!("rankwise {arguments}"));
        assert_eq!(ran.code, Some(2), "{ran:?}");
        assert_has_lines(&ran.stderr, &[message]);
    }
    let preview = project.sh("rankwise submit --dry-run --json -t 2h -x n3 job.sh -t").json();
    let command = preview["command"].as_array().unwrap();
    assert_eq!(command[2..4], ["--time=02:00:00", "--exclude=n3"]);
    assert_eq!(command[5], "-t");
    assert!(!project.path("rankwise-runs").exists());
}

#[test]
#[ignore = "needs Slurm"]
fn in_an_allocation_the_directives_size_the_steps_and_their_ranks_are_profiled() {
    Cluster::each(|cluster| {
        let project = Project::on(cluster, "").for_sbatch();
        project.batch_script(
            "-N 2 --ntasks-per-node=2",
            "srun -N1 -n1 sleep 1.2; srun bash -c 'sleep 1.5; echo $SLURM_PROCID' | sort | xargs",
        );
        assert_eq!(project.ok("salloc -Q -N 3 --exclusive rankwise run job.sh"), "0 1 2 3");
        let report = project.sh("rankwise report --json");
        assert_eq!(json!(report.column("profile", "rank")), json!([0, 1, 2, 3]));
        assert_has_lines(&project.ok("rankwise report"), &["those of job step 1"]);
    });
}
