//! `run` on a workstation.

use rankwise_model::hardware::Vendor;
use serde_json::json;

use super::Project;

#[test]
fn one_task_is_a_wrapper_with_the_commands_streams_and_status() {
    let project = Project::here("");
    let ran = project.sh("echo in | rankwise run -- sh -c 'cat; echo err > /dev/stderr; exit 3'");
    assert_eq!((ran.code, &*ran.stdout), (Some(3), "in\n"));
    assert!(ran.stderr.starts_with("err\n"), "{ran:?}");
    let task = project.task();
    assert_eq!((task.text("state"), &task.0["exit_code"]), ("failed", &json!(3)));
    assert_eq!(task.sorted_log(), ["err", "in"]);

    assert_eq!(project.sh("rankwise run -- no-such-program").code, Some(127));
    assert_eq!(
        project.sh("rankwise run --json -- echo hello").column("tasks", "state"),
        ["succeeded"]
    );
}

#[test]
fn a_task_is_bound_watched_and_timed_unless_the_job_says_not() {
    let project = Project::here(
        "command = ['sh', '-c', 'echo ${OMP_NUM_THREADS-none}; sleep 0.1']\nresources.cores-per-rank = 1",
    );
    assert_eq!(project.ok("rankwise run job.toml"), "1");
    let task = project.task();
    assert!(task.0["seconds"].as_f64().unwrap() >= 0.1);
    assert!(project.read(task.output("../entries.jsonl")).contains(r#"{"processes":"#));

    assert_eq!(project.ok("rankwise run job.toml --no-bind --no-watch"), "none");
    assert!(!project.task().output("../entries.jsonl").exists());
}

#[test]
fn values_stay_text_in_words_variables_and_templates() {
    let project = Project::here(
        r#"command = "show --v={v} '${HOME}' {lr} {grid}:{index}:{repeat} {input}/deck"
           env = { V = "<{v}>" }
           templates = { deck = "deck.in" }
           cases = [{ v = "a b; $(touch hit) `x` {lr} \"'", lr = 3.10 }, { v = "", lr = 1e-3 }]"#,
    );
    project
        .write("deck.in", "{\"v\": {v}, \"w\": {{w}}}\r\n")
        .program("show", r#"printf '%s\n' "${@:1:4}" "$V"; cat "$5""#);
    project.ok("rankwise run job.toml");
    let tasks = project.tasks();
    let v = "a b; $(touch hit) `x` {lr} \"'";
    assert_eq!(
        tasks[0].log(),
        format!("--v={v}\n${{HOME}}\n3.10\n1,1:0:0\n<{v}>\n{{\"v\": {v}, \"w\": {{w}}}}\n")
    );
    assert!(tasks[1].log().starts_with("--v=\n${HOME}\n1e-3\n"));
    assert_eq!(tasks[1].0["params"], json!({"v": "", "lr": 0.001}));
    assert!(!project.path("hit").exists());
}

#[test]
fn setup_runs_once_and_a_failed_one_starts_nothing() {
    let project = Project::here("setup = 'build'\ncommand = './app'\nrepeats = 3");
    project.program("build", "echo built >> builds; test -e source && cp /bin/true app");
    let ran = project.sh("rankwise run job.toml");
    assert!(
        ran.code == Some(1) && ran.stderr.contains("the setup command `build` failed"),
        "{ran:?}"
    );
    project.assert_states("cancelled cancelled cancelled");

    project.ok("touch source; rankwise resume");
    project.assert_states("succeeded succeeded succeeded");
    assert_eq!(project.read("builds"), "built\nbuilt\n");
}

#[test]
fn sourced_files_give_their_variables_and_limits_once_for_all_tasks() {
    let project = Project::here(
        "source = 'env.sh'\ncommand = ['bash', '-c', 'echo $A $B $(ulimit -n) $(umask)']\nenv.B = 2\nrepeats = 2",
    );
    project
        .write("env.sh", "echo noise; echo x >> sourced; export A=1 B=1; ulimit -n 99; umask 027");
    project.ok("rankwise run job.toml");
    assert_eq!((&*project.tasks()[1].log(), &*project.read("sourced")), ("1 2 99 0027\n", "x\n"));

    project.write("env.sh", "conda activate nothing").sh("rankwise run job.toml");
    assert!(project.task().log().contains("conda: command not found"));
}

#[test]
fn the_site_file_gives_what_the_job_and_the_flags_leave_open() {
    let project = Project::here(
        "command = ['sh', '-c', 'echo $A $B {x}']\nenv.B = 'job'\nsweep.x = [1]\nresources.time = '1h'",
    );
    project.write(
        ".config/rankwise/site.toml",
        "env = { A = 'site', B = 'site' }\nresources = { account = 'lab', time = '2h' }",
    );
    assert_eq!(project.ok("rankwise run job.toml --sweep x=flag"), "site job flag");
    let script = project.ok("rankwise submit --dry-run job.toml");
    assert!(script.contains("--account=lab\n") && script.contains("--time=01:00:00\n"), "{script}");
}

#[test]
fn metrics_come_from_the_log_or_a_file_and_a_missing_one_is_a_finding() {
    let project = Project::here(
        r#"command = ["sh", "-c", 'echo loss=3 >&2; echo loss=2 >&2; echo n=7; seq 5 > "$0"/t; exit {code}', "{output}"]
           sweep.code = [0, 1]
           metrics.loss.pattern = 'loss=(\S+)'
           metrics.n.pattern = 'n=(\d)'
           metrics.t = { file = "t", pattern = '(\d+)', take = "median" }
           metrics.acc.pattern = 'acc=(\S+)'"#,
    );
    let ran = project.sh("rankwise run job.toml --json");
    assert_eq!(
        ran.column("tasks", "metrics"),
        [json!({"loss": 2.0, "n": 7.0, "t": 3.0}), json!({})]
    );
    assert_eq!(
        (ran.code, ran.column("findings", "code")),
        (Some(1), vec![json!("missing-metric")])
    );
}

#[test]
fn tasks_without_shares_of_their_own_take_turns() {
    let project = Project::here(
        "command = ['sh', '-c', 'mkdir lock && sleep 0.1 && rmdir lock']\nrepeats = 3",
    );
    project.ok("rankwise run job.toml");
    project.ok("rankwise run job.toml --cores-per-rank 1 --at-once 1");
}

#[test]
#[ignore = "needs two cores"]
fn tasks_with_a_gpu_each_run_side_by_side_on_cores_and_gpus_of_their_own() {
    let project =
        Project::here("command = 'meet {index}'\nrepeats = 2\nresources.gpus-per-rank = 1");
    project.program("meet", "touch here$1; await test -e here0 -a -e here1; echo $CUDA_VISIBLE_DEVICES; taskset -cp $$ | cut -d: -f2");
    project.make_up_node(Vendor::Nvidia, 0);
    project
        .ok("RANKWISE_SYSROOT=$PWD/node CUDA_VISIBLE_DEVICES=5,3 rankwise run job.toml --no-watch");
    let logs: Vec<_> = project.tasks().iter().map(|task| task.log()).collect();
    let seen: Vec<_> = logs.iter().map(|log| log.split_once("\n ").unwrap()).collect();
    assert_eq!([seen[0].0, seen[1].0], ["5", "3"]);
    let masks: Vec<rankwise_model::hardware::CpuSet> =
        seen.iter().map(|(_, mask)| mask.trim().parse().unwrap()).collect();
    assert!(!masks[0].intersects(&masks[1]), "{masks:?}");
}

#[test]
#[ignore = "needs two cores"]
fn in_a_sweep_over_ranks_each_rank_has_the_same_share() {
    let project = Project::here(
        "command = ['sh', '-c', 'echo $OMP_NUM_THREADS']\nsweep.ranks = [1, 2]\nlauncher = 'direct'",
    );
    project.ok("rankwise run job.toml");
    let tasks = project.tasks();
    assert_eq!(tasks[0].log().repeat(2), tasks[1].log());
}

#[test]
fn without_mpi_ranks_are_started_directly_and_one_failure_ends_the_others() {
    let project = Project::here("command = 'rank'\nresources.ranks = 3\nlauncher = 'direct'");
    project.program("rank", "touch $RANKWISE_RANK-of-$RANKWISE_RANKS; await test -e 0-of-3 -a -e 2-of-3; [ $RANKWISE_RANK = 1 ] && exit 7; sleep 600");
    assert_eq!(project.sh("rankwise run job.toml").code, Some(7));
}

#[test]
fn a_job_for_gpus_says_so_where_it_has_none() {
    let ran = Project::here("").sh("CUDA_VISIBLE_DEVICES= rankwise run --gpus-per-rank 1 -- true");
    assert!(ran.code == Some(0) && ran.stderr.contains("warning[no-gpu]"), "{ran:?}");
}

#[test]
fn only_its_owner_can_read_the_jobs_variables_and_no_others_are_recorded() {
    let project = Project::here("command = 'true'\nenv.TOKEN = 'hunter2'");
    project.ok("OTHER=hunter3 rankwise run job.toml --run-dir run");
    assert_eq!(project.ok("grep -rl hunter run | xargs stat -c '%n %a'"), "run/env.json 600");
    assert!(!project.read("run/env.json").contains("hunter3"));
}

#[test]
fn a_benchmark_in_a_task_is_recorded_with_the_task() {
    let project = Project::here("command = 'rankwise bench flops -d cpu --quick'");
    project.ok("rankwise run job.toml --run-dir run");
    assert!(project.read("run/tasks/0.1/entries.jsonl").contains(r#"{"result":"#));
    assert!(!project.path("rankwise-runs").exists());
}
