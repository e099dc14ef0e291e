//! PBS and Cray's launchers, with stand-ins that really run the jobs.

use super::Project;
use super::scheduler::transcript;

/// `launcher` names the Cray launcher to put on the path, if any.
pub(super) fn with_pbs(job: &str, launcher: Option<&str>) -> Project<'static> {
    let project = Project::here(job);
    for name in ["qsub", "qstat", "qdel", "qrls", "pbsnodes"] {
        project.stand_in("pbs", name);
    }
    if let Some(name) = launcher {
        project.stand_in("cray", name);
    }
    project
        .write("nodes", "n1\nn2\n")
        .write(".config/rankwise/site.toml", "scheduler.kind = 'pbs'");
    project
}

#[test]
fn batch_scripts() {
    let cases = [
        ("command = 'true'", "umask 022; rankwise submit --dry-run job.toml --run-dir /run/a"),
        (
            "name = '2 fast #1'
             command = 'true'
             repeats = 4
             at-once = 2
             scheduler.options = '-l filesystems=home'
             [resources]
             ranks = 8
             cores-per-rank = 2
             gpus-per-rank = 1
             time = '1d2h'
             memory = '1G'
             partition = 'gpu'
             constraint = 'system=x'",
            "umask 027; rankwise submit --dry-run job.toml --run-dir '/run/100% b'",
        ),
        (
            "command = 'true'",
            "umask 022; rankwise submit --dry-run job.toml --run-dir /run/c --each-node n2",
        ),
        (
            "command = 'true'\nscheduler.cpus-per-core = 2",
            "umask 022; rankwise submit --dry-run job.toml --run-dir /run/d -n 8 -c 1 -w n2 --reservation R7",
        ),
    ];
    insta::assert_snapshot!(transcript(&with_pbs("", None), &cases));
}

#[test]
fn refusals() {
    let project = with_pbs("", None);
    let submit = "rankwise submit job.toml";
    let cases = [
        ("command = 'true'\nresources.gpu-type = 'a100'", submit),
        ("command = 'true'\nresources.qos = 'fast'", submit),
        ("command = 'true'\nscheduler.exclude = 'n1'", submit),
        ("command = 'true'\nscheduler.nodelist = 'n[1-2]'", submit),
        ("command = 'true'\nscheduler.options = '-l walltime=60'", submit),
        ("command = 'true'\nscheduler.options = '-l select=2'", submit),
        ("command = 'true'\nlauncher = 'aprun'\nstage.output = true", submit),
        ("command = 'true'\ncontainer = { image = 'a#b', runtime = 'pyxis' }", submit),
        ("", "rankwise shell < /dev/null"),
    ];
    let mut text = transcript(&project, &cases);
    project.ok("rm bin/qstat");
    project.program("qstat", "echo Version: 6.1.2");
    text += &transcript(&project, &[("command = 'true'", submit)]);
    insta::assert_snapshot!(text);
    assert!(!project.path("rankwise-runs").exists());
}

#[test]
fn the_error_of_qsub_is_quoted() {
    let ran = with_pbs("command = 'true'", None).sh("rankwise submit job.toml -p none");
    assert!(ran.code == Some(1) && ran.stderr.contains("qsub: Unknown queue"), "{ran:?}");
}

#[test]
fn even_one_rank_goes_through_the_launcher_and_states_are_true() {
    for (launcher, rank) in [("mpiexec", "PALS_RANKID"), ("aprun", "ALPS_APP_PE")] {
        let job = format!(
            "command = ['sh', '-c', 'echo \"${rank} $0\"; exit {{code}}', ':']\nsweep.code = [0, 3, 0, 0]\nat-once = 3"
        );
        let project = with_pbs(&job, Some(launcher));
        assert_eq!(project.sh("rankwise submit job.toml; rankwise status --wait").code, Some(1));
        project.assert_states("succeeded failed succeeded succeeded");
        let tasks = project.tasks();
        assert_eq!([tasks[1].text("job"), tasks[3].text("job")], ["1[1].srv", "2.srv"]);
        assert_eq!((tasks[1].log(), &tasks[1].0["exit_code"]), ("0 :\n".into(), &3.into()));
    }
}

#[test]
fn ranks_lie_on_the_jobs_nodes_with_their_own_thread_counts() {
    for launcher in ["mpiexec", "aprun"] {
        let project = with_pbs(
            "command = ['sh', '-c', 'echo $RANK $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $OMP_NUM_THREADS']\n\
             launcher = 'torch'\nresources = { nodes = 2, ranks = 3, cores-per-rank = 1, gpus-per-rank = 0 }",
            Some(launcher),
        );
        project.ok("rankwise submit job.toml; rankwise status --wait");
        assert_eq!(project.task().sorted_log(), ["0 0/2 0 1", "1 1/2 0 1", "2 0/1 1 1"]);
    }
}

#[test]
fn a_sweep_inside_a_job_runs_one_task_on_each_node() {
    let project = with_pbs(
        "command = 'meet {index}'\nrepeats = 2\nresources = { cores-per-rank = 1, gpus-per-rank = 0 }",
        Some("mpiexec"),
    );
    project.program("meet", "echo $NODE; touch here$1; await test -e here0 -a -e here1");
    project.ok("qsub -I -l select=2:ncpus=8:ngpus=4 -- rankwise run job.toml");
    project.assert_states("succeeded succeeded");
    assert_eq!(
        project.tasks().iter().map(|task| task.sorted_log()).collect::<Vec<_>>(),
        [["n1"], ["n2"]]
    );
}

#[test]
fn waiting_and_running_tasks_are_cancelled_with_or_without_a_history() {
    for (history, stop) in [
        ("", "rankwise cancel"),
        ("touch no-history;", "rankwise cancel"),
        ("", "qdel '1[].srv' 2.srv"),
    ] {
        let project = with_pbs("command = 'work'\nrepeats = 4\nat-once = 3", Some("mpiexec"));
        project.program("work", "trap 'exit 0' TERM; echo >> started; sleep 600 & wait");
        project
            .ok(&format!("{history} rankwise submit job.toml; await '[ $(wc -l < started) = 3 ]'"));
        project.assert_states("running running running pending");
        assert!(project.tasks()[3].text("reason").ends_with("(R: 1 A: 0 T: 8), so it waits"));
        project.sh(&format!("touch hold; {stop}; rankwise status --wait"));
        project.assert_states("cancelled cancelled cancelled cancelled");
    }
}

#[test]
fn tasks_that_run_out_of_time_submit_their_own_next_attempts() {
    let project = with_pbs(
        "command = 'count {checkpoint} {needs}'\nsweep.needs = [2, 9]\nsignal = 'USR2'\nnotice = '2s'\nattempts = 3\nresources.time = '3s'",
        Some("mpiexec"),
    );
    project.program("count", super::notice::COUNT);
    project.sh("rankwise submit job.toml; rankwise status --wait");
    project.assert_states("succeeded timed-out");
    let tasks = project.tasks();
    assert_eq!([&tasks[0].0["attempts"], &tasks[1].0["attempts"]], [2, 3]);
}

#[test]
fn a_job_whose_server_does_not_answer_runs_gets_notice_and_says_that_it_cannot_go_on() {
    let project = with_pbs(
        "command = 'count {checkpoint} 2'\nsignal = 'USR2'\nnotice = '39s'\nattempts = 2\nresources.time = '1m'",
        Some("mpiexec"),
    );
    project.program("count", super::notice::COUNT);
    project.sh("touch unreachable; rankwise submit job.toml; rankwise status --wait");
    project.assert_states("timed-out");
    assert_eq!(project.task().sorted_log(), ["saved", "start 1"]);
    assert!(project.ok("rankwise status 2>&1").contains("not-requeued"));
}

#[test]
fn a_time_limit_that_leaves_no_time_for_work_is_refused() {
    for (keys, cause) in [
        ("notice = '44s'\nresources.time = '1m'", "takes 15 s and notice 44 s more"),
        (
            "attempts = 2\nstage = { output = true, reserve = '9m' }\nresources.time = '10m'",
            "less than a tenth",
        ),
    ] {
        let project = with_pbs(&format!("command = 'true'\n{keys}"), None);
        let ran = project.sh("rankwise submit job.toml");
        assert!(ran.code == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn a_shell_for_a_torch_job_has_all_gpus_and_says_that_it_is_outside_the_image() {
    let project =
        with_pbs("command = 'true'\nlauncher = 'torch'\ncontainer.image = 'docker://a'", None);
    let output = project.ok("script -qec 'rankwise shell job.toml -- true' /dev/null");
    assert!(output.contains("outside the image") && project.read("calls").contains(":ngpus=4 "));
}

#[test]
fn a_shell_is_an_interactive_job_with_a_gpu() {
    let project = with_pbs("", None);
    project.write("s.toml", "scheduler.kind = 'pbs'\nenv.TOKEN = 'secret'");
    let output = project.ok(r#"script -qec 'rankwise shell --site s.toml -- sh -c "echo \$PBS_JOBID \$TOKEN"' /dev/null"#);
    let calls = project.read("calls");
    assert_eq!(output, "1.srv secret");
    assert!(
        calls.contains("qsub -I -N shell -l select=1:ncpus=1:mpiprocs=1:ngpus=1")
            && !calls.contains("secret")
    );
}

#[test]
fn a_job_that_was_suspended_past_its_limit_has_still_succeeded() {
    let project = with_pbs("command = 'suspend-me'\nresources.time = '10m'", Some("mpiexec"));
    project.program(
        "suspend-me",
        r#"printf '%s\n' 'stime = Thu Jan  1 00:00:00 2026' 'resources_used.walltime = 00:00:05' >> "pbs/$PBS_JOBID""#,
    );
    project.ok("rankwise submit job.toml; rankwise status --wait");
}

#[test]
#[ignore = "needs root"]
fn staging_agents_work_without_standard_input() {
    let project = with_pbs(
        "command = ['sh', '-c', 'sleep 1; cp \"$0/data\" \"$1/$(hostname)\"', '{input}', '{output}']\n\
         resources.nodes = 2\nstage = { scratch = 'SCRATCH', inputs = 'data', output = true }",
        Some("mpiexec"),
    );
    project
        .write("data", "42")
        .ok("touch own-names; rankwise submit job.toml; rankwise status --wait");
    assert_eq!(project.task().files(), ["n1", "n2"]);
    assert!(project.scratch_in_use().is_empty());
}

#[test]
#[ignore = "needs MPI"]
fn a_real_mpiexec_gets_the_hosts_and_the_variables() {
    for launcher in ["mpirun.openmpi", "mpirun.mpich"] {
        let project = with_pbs(
            "command = ['sh', '-c', 'cat \"$0/data\" > \"$1/out\"; echo $A', '{input}', '{output}']\nenv.A = 'b c'\n\
             resources.ranks = 2\nstage = { scratch = 'SCRATCH', inputs = 'data', output = true }",
            None,
        );
        project.program("mpirun", &format!("exec {launcher} \"$@\""));
        project
            .write("data", "42")
            .write("nodes", "localhost\n")
            .ok("export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
             rankwise submit job.toml; rankwise status --wait");
        assert_eq!(project.task().sorted_log(), ["b c"; 2]);
        assert_eq!(project.read(project.task().output("out")), "42");
    }
}
