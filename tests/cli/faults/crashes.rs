//! A failed task names its first real error.

use serde_json::json;

use super::{BUILD, launch, planted_line, source_of, task_of};
use crate::cluster::Cluster;
use crate::jobs::Project;
use crate::profile::{assert_has_lines, with_corpus};

/// Runs each case on three nodes, as an ordinary user, and checks the rank, the host and the line.
fn assert_crashes(project: &Project, program: &str, cases: &[(&str, &str)]) {
    for &(case, kind) in cases {
        let run = format!("{program}-{case}");
        let job = format!("--run-dir {run} --nodes 3 --ranks 3 {}", launch(program, case, 5));
        project.ok(&format!("nobody rankwise submit {job}; ! rankwise status --wait {run}"));
        let failure = &task_of(project, &run)["failure"];
        let line = (case != "killed").then(|| planted_line(&source_of(program), case));
        assert_eq!(
            ["rank", "host", "kind", "location"].map(|field| failure[field].clone()),
            [json!(1), json!("n2"), json!(kind), json!(line)],
            "{run}: {failure:#}\n{}",
            project.ok(&format!("rankwise logs --label {run}"))
        );
    }
}

#[test]
#[ignore = "needs Slurm, both MPIs and gfortran"]
fn in_c_and_fortran_each_crash_has_its_rank_host_and_line() {
    Cluster::with_cgroups(|cluster| {
        let project = with_corpus(Some(cluster));
        project.ok(BUILD);
        let [segfault, abort] = [("segfault", "memory-fault"), ("abort", "mpi-abort")];
        assert_crashes(&project, "c.openmpi", &[segfault, abort, ("error_line", "error-line")]);
        assert_crashes(&project, "c.mpich", &[segfault, ("assertion", "assertion")]);
        let runtime_errors =
            ["bounds", "missing_file", "error_stop"].map(|it| (it, "fortran-error"));
        assert_crashes(&project, "f90.mpich", &runtime_errors);
        assert_crashes(&project, "f90.openmpi", &[segfault, abort]);

        project.ok("! rankwise run --ranks 2 -- mpirun.mpich -n 2 ./c.mpich segfault 1");
        let failure = &task_of(&project, "")["failure"];
        assert_eq!(failure["rank"], 1);
        assert_eq!(failure["location"], planted_line("faults.c", "segfault"));
    });
}

/// The MPICH 4.2.1 of the newer clusters returns from `MPI_Abort`, so its line cannot be seen there.
#[test]
#[ignore = "needs Slurm, both MPIs and gfortran"]
fn an_abort_has_its_line_under_mpich_4_0_and_open_mpi_4() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster));
        project.ok(BUILD);
        assert_crashes(&project, "c.mpich", &[("abort", "mpi-abort")]);
        assert_crashes(&project, "c.openmpi", &[("abort", "mpi-abort")]);
    });
}

#[test]
#[ignore = "needs Slurm and PyTorch"]
fn in_ddp_the_cause_is_named_and_not_a_victim_or_a_handled_error() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster));
        let cases = [
            ("exception", "exception"),
            ("loader_raises", "exception"),
            ("out_of_memory", "host-out-of-memory"),
            ("segfault", "memory-fault"),
            ("killed", "signal"),
        ];
        assert_crashes(&project, "faults.py", &cases);
        let line = planted_line("faults.py", "exception");
        let expected = format!("n2 rank 1: failed at {line}: RuntimeError: mat1 and mat2 shapes");
        for command in ["status", "report"] {
            let shown = project.sh(&format!("rankwise {command} faults.py-exception 2>&1")).stdout;
            assert_has_lines(
                &shown,
                &[&expected, "rankwise logs faults.py-exception --task 0 --rank 1"],
            );
            assert!(!shown.contains("Connection closed"), "{shown}");
        }

        let torchrun = "python -m torch.distributed.run --standalone --nproc-per-node 2";
        project.ok(&format!("! rankwise run -- {torchrun} faults.py segfault 1"));
        let failure = &task_of(&project, "")["failure"];
        assert_eq!(failure["rank"], 1);
        assert_eq!(failure["location"], planted_line("faults.py", "segfault"));
        assert!(!project.ok("rankwise report").contains("--rank"));
    });
}

#[test]
#[ignore = "needs Open MPI, and root for a memory cgroup"]
fn a_kill_by_the_cgroup_is_out_of_memory_at_the_line_that_fills_it() {
    let project = with_corpus(None);
    project.program(
        "confined",
        r#"if [ -d /sys/fs/cgroup/memory ]; then
            group=/sys/fs/cgroup/memory$(sed -n 's/.*:memory://p' /proc/self/cgroup)/rankwise-$$ limit=memory.limit_in_bytes
        else
            group=/sys/fs/cgroup/rankwise-$$ limit=memory.max
        fi
        mkdir "$group" && echo 700M >"$group/$limit" || exit
        (echo $BASHPID >"$group/cgroup.procs"; exec "$@")
        await rmdir "$group""#,
    );
    let run = project.sh("mpicc.openmpi -O2 -g faults.c -o faults
        confined nobody rankwise run --ranks 2 -- ./faults out_of_memory 1");
    let line = planted_line("faults.c", "out_of_memory");
    let expected = format!("rank 1: failed at {line}: out of memory, so the kernel killed");
    assert_has_lines(&run.stderr, &[&expected, "as with rankwise resume ", " --memory"]);
}

#[test]
fn a_sweeps_failures_are_grouped_by_their_cause() {
    let project = Project::here("command = 'app {n}'\nsweep.n = '0-6'");
    project.program(
        "app",
        r#"case $1 in
            0) echo "ERROR: a warning in disguise" ;;
            1 | 3 | 4) echo "ERROR: step 1$1 has diverged (solve.c:7)" >&2; exit 1 ;;
            2) no-such-solver ;;
            5) echo "./a: error while loading shared libraries: libz.so.9: no such file"; exit 127 ;;
            6) exit 3 ;;
        esac"#,
    );
    let run = project.sh("rankwise run job.toml");
    let report = project.sh("rankwise report").stdout;
    for shown in [&run.stderr, &report] {
        assert_eq!(shown.matches("[failed-task]").count(), 4, "{shown}");
        assert_has_lines(
            shown,
            &[
                "tasks 1,3-4: 3 tasks failed in the same way. In task 1, rank 0 on ",
                " at solve.c:7: ERROR: step 11 has diverged",
                "no-such-solver: command not found. Check the spelling",
                "libz.so.9: no such file. Load the modules",
                "failed: the command exited with status 3. To see the output, run: rankwise logs 2",
                "Z --task 6",
            ],
        );
    }
    assert_eq!(task_of(&project, "")["failure"], json!(null));
}

#[test]
fn a_missing_program_is_named_and_a_private_logs_error_stays_private() {
    let project = Project::here("command = ['no-such-program']\nenv.TOKEN = 'x'");
    assert_eq!(project.sh("rankwise run job.toml").code, Some(127));
    assert_eq!(task_of(&project, "")["failure"]["kind"], "missing-program");
    assert_eq!(project.ok("stat -c %a rankwise-runs/*/tasks/0.1/failure.json"), "600");
}
