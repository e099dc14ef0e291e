//! With `snapshot = true`, tasks run the code as it was at submission, and still find their data.

use super::Project;
use crate::cluster::Cluster;

const COMMIT: &str = "git add -A; git -c user.name=a -c user.email=a@b commit -qm code";

/// Returns a repository whose `main.sh` has this text, and in which `data/` is ignored.
fn repository<'a>(project: Project<'a>, main: &str) -> Project<'a> {
    project.write("main.sh", main).write("lib/step.sh", "echo old\n").write("data/x", "x1\n");
    project.write(".gitignore", "data\nbuild\ngo\n").ok(&format!("git init -q; {COMMIT}"));
    project
}

const JOB: &str = "command = 'bash main.sh'\nsnapshot = true\n";

#[test]
#[ignore = "needs git"]
fn a_resume_runs_the_submitted_code_on_the_present_data_and_records_its_version() {
    let main = "bash lib/step.sh; bash new/untracked.sh; cat data/x ../beside; git rev-parse HEAD; test -e go";
    let project = repository(Project::here(JOB), main);
    project
        .write("lib/step.sh", "echo uncommitted\n")
        .write("new/untracked.sh", "echo untracked\n");
    let commit = project.write("../beside", "beside\n").ok("git rev-parse HEAD");
    assert_eq!(project.sh("rankwise run job.toml").code, Some(1));
    let first = project.task();

    project.write("lib/step.sh", "echo edited\n").write("data/x", "x2\n");
    let printed = project.ok(&format!("rm -r new; {COMMIT}; touch go; rankwise resume"));
    assert_eq!(printed, format!("uncommitted\nuntracked\nx2\nbeside\n{commit}"));
    let code = &project.task().0["code"];
    assert_eq!(code, &first.0["code"]);
    assert_eq!(code["commit"], commit);
    assert!(code["uncommitted"]["lib/step.sh"].is_string() && code["files"]["main.sh"].is_string());
    assert!(project.ok("cat rankwise-runs/*Z/diffs/*").contains("+echo uncommitted"));
    assert_eq!(project.ok("git status --porcelain; stat -c %a rankwise-runs/*Z/code"), "700");

    let printed = project.ok("rankwise resume --update --task 0");
    assert!(printed.starts_with("edited\nx2\n"), "{printed}");
    assert_ne!(project.task().0["code"]["sources"], code["sources"]);

    let ran = project.sh("rm -r rankwise-runs/*Z/code/2; rankwise resume --task 0");
    assert!(ran.stderr.contains("is gone, so the code as it was"), "{ran:?}");
}

#[test]
#[ignore = "needs git"]
fn a_snapshot_has_the_version_that_the_same_code_has_without_one() {
    let project = repository(Project::here("command = 'bash main.sh'"), "true");
    project.write("lib/step.sh", "echo uncommitted\n").ok("rankwise run job.toml");
    let live = project.task();
    project.ok("rankwise run job.toml --snapshot");
    assert_eq!(project.task().0["code"], live.0["code"]);
}

#[test]
#[ignore = "needs git"]
fn data_is_not_copied_and_the_user_is_told_of_files_that_land_in_the_snapshot() {
    let main = "wc -c < large.bin; echo a > data/out; echo b > results/out; echo c > log.txt";
    let project = Project::here(JOB);
    project.write("large.bin", &"x".repeat(2 << 20)).write("results/.gitkeep", "");
    let project = repository(project, main);
    let ran = project.sh("rankwise run job.toml --run-dir runs/a");
    assert_eq!(ran.stdout, "2097152\n", "{ran:?}");
    assert_eq!([project.read("data/out"), project.read("results/out")], ["a\n", "b\n"]);
    for text in [ran.stderr, project.sh("rankwise status runs/a").stderr] {
        let (_, rest) = text.split_once("The tasks wrote log.txt into the snapshot").expect(&text);
        let folder = rest.lines().next().unwrap().split_once("Look in ").unwrap().1;
        assert_eq!(project.read(format!("{folder}/log.txt")), "c\n");
    }
    project
        .ok("rankwise run job.toml --run-dir runs/b; rankwise run job.toml; rankwise run job.toml");
    // `find` fails on a cycle of links.
    assert_eq!(project.ok("find -L . >/dev/null && find runs rankwise-runs -size +1500k"), "");
}

#[test]
#[ignore = "needs git"]
fn submodules_built_programs_and_search_paths_are_frozen_for_a_job_in_a_subdirectory() {
    let project = repository(Project::here(""), "");
    project.write("exp/env.sh", "export FROM=old\n").write("src/pkg/a.py", "old\n");
    project.write("sub/s.sh", "echo old\n").program("tool", "echo old").write(
        "exp/job.toml",
        r#"snapshot = true
           source = "env.sh"
           setup = ["sh", "-c", "mkdir ../build; cp ../bin/tool ../build/app"]
           command = ["bash", "-c", "../build/app; tool; bash ../sub/s.sh; cat \"$PYTHONPATH\"/pkg/a.py; echo $FROM; test -e ../go"]"#,
    );
    // This is what `pip install --user -e .` leaves.
    project.ok(&format!(
        "(cd sub; git init -q; {COMMIT}); {COMMIT} 2>/dev/null
         mkdir -p .local/lib/python3.11/site-packages; echo \"$PWD/src\" > .local/lib/python3.11/site-packages/a.pth
         rankwise run exp/job.toml; sed -i s/old/new/ build/app bin/tool sub/s.sh src/pkg/a.py exp/env.sh; touch go"
    ));
    assert_eq!(project.ok("rankwise resume"), ["old"; 5].join("\n"));
}

#[test]
fn without_git_the_jobs_directory_is_frozen_and_an_absolute_path_gets_a_warning() {
    let project = Project::here(&format!("{JOB}stage = {{ scratch = 'SCRATCH', inputs = 'lib' }}"));
    project.write("main.sh", "bash lib/step.sh; test -e go").write("lib/step.sh", "echo old\n");
    project.ok("rankwise run job.toml; echo echo new > lib/step.sh; touch go");
    assert_eq!(project.ok("rankwise resume"), "old");

    project.write("lib/large.bin", &"x".repeat(2 << 20));
    project.ok("rankwise run --snapshot --input lib -- test ! -L {input}/lib/large.bin -a -s {input}/lib/large.bin");
    let warns = |script: &str| {
        let ran = project
            .sh(&format!("ln -sfn \"$PWD\" ../plain; rankwise run --snapshot -- bash {script}"));
        ran.stderr.contains("main.sh from outside the snapshot")
    };
    assert!(warns("\"$(dirname \"$PWD\")\"/plain/main.sh") && !warns("{here}/main.sh"));
}

#[test]
fn a_new_snapshot_still_has_what_the_tasks_wrote_into_the_one_before() {
    let project = Project::here(JOB);
    project.write("main.sh", "mkdir saved; echo 7 > saved/step; false").sh("rankwise run job.toml");
    project.write("main.sh", "cat saved/step");
    assert_eq!(project.ok("rankwise resume --update"), "7");
}

#[test]
fn clean_spares_a_run_with_results_in_its_snapshot_and_all_that_a_snapshot_links_to() {
    let project = Project::here("");
    project.write("data/x", "x1");
    project.sh(
        "rankwise run --snapshot -- false; rankwise run --snapshot -- sh -c 'touch saved; false'",
    );
    assert_eq!(project.ok("rankwise clean --yes >/dev/null; ls -d rankwise-runs/2* | wc -l"), "1");
    project.ok("test -e rankwise-runs/2*/code/1/*/saved");
    assert_eq!(project.read("data/x"), "x1");
}

#[test]
#[ignore = "needs git"]
fn init_asks_for_a_snapshot_only_inside_a_repository() {
    let project = Project::here("");
    let keys = "grep -c ^snapshot a.toml repo/b.toml";
    let counts = project
        .ok(&format!("rankwise init a.toml; git init -q repo; rankwise init repo/b.toml; {keys}"));
    assert_eq!(counts, "a.toml:0\nrepo/b.toml:1");
    project.ok("rankwise run repo/b.toml");
}

#[test]
#[ignore = "needs Slurm"]
fn an_edit_after_submission_reaches_no_queued_task() {
    Cluster::plain(|cluster| {
        let job =
            format!("{JOB}repeats = 2\nresources = {{ nodes = 2 }}\nscheduler.options = '--hold'");
        let project = repository(Project::on(cluster, &job), "bash lib/step.sh; cat data/x");
        project.ok(&format!(
            "job=$(rankwise submit job.toml | grep -o '[0-9]*$'); echo 'echo new' | tee main.sh > lib/step.sh
             {COMMIT}; scontrol release $job; rankwise status --wait"
        ));
        let tasks = project.tasks();
        for task in &tasks {
            assert_eq!(task.sorted_log(), ["old", "old", "x1", "x1"]);
            assert_eq!(task.0["code"]["commit"], project.ok("git rev-parse HEAD~"));
        }
        assert!(!project.sh("rankwise report").stdout.contains("code-changed"));
    });
}

#[test]
#[ignore = "needs git"]
fn a_new_snapshot_has_the_tasks_checkpoints_and_later_data_but_not_their_builds() {
    let main = "cat state ck.pt; ls app lib 2> /dev/null | xargs
        echo 100 | tee state > new; mv new ck.pt; install /dev/null app; false";
    let project = Project::here(JOB);
    project.write("state", "0\n");
    let project = repository(project, main);
    project
        .write("ck.pt", "0\n")
        .ok("echo '*.pt' >> .gitignore; touch -d '1 hour ago' state ck.pt");
    assert_eq!(project.sh("rankwise run job.toml").stdout, "0\n0\nlib: step.sh\n");
    let ran = project.write("lib/late.pt", "").sh("rankwise resume");
    assert_eq!(ran.stdout, "100\n100\napp lib: late.pt step.sh\n");
    assert_eq!(project.sh("rankwise resume --update").stdout, "100\n100\nlib: late.pt step.sh\n");

    let ran = project.write("state", "7\n").sh("rankwise resume --update");
    assert!(
        ran.stdout.starts_with("7\n100\n") && ran.stderr.contains("find your own files"),
        "{ran:?}"
    );
    assert_eq!(project.read("ck.pt"), "0\n");
}
