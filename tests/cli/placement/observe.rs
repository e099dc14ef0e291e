//! `where`.

use std::process::{Child, Command, Stdio};

use rankwise_linux::{affinity, host_name};
use rankwise_testkit::{build_stand_in, dgx_a100, frontier};

use super::{WhereOutput, finding, open_mpi, own_cores, sysroot, together, with_mask};
use crate::{Ran, eventually, rankwise};

/// Runs `where` on a synthetic DGX, with a rank for each of these lists of GPUs.
fn on_dgx(lists: &[&str], flags: &str) -> Ran {
    let (_root, root) = sysroot(&dgx_a100());
    together(lists.iter().enumerate().map(|(rank, list)| {
        let vars = format!(
            "{root} {} CUDA_VISIBLE_DEVICES={list} OMP_NUM_THREADS=1",
            open_mpi(rank, lists.len())
        );
        rankwise(&vars, &format!("where {flags}"))
    }))
}

#[test]
fn a_node_prints_one_table_sorted_by_rank() {
    let ran = on_dgx(&["0", "1", "2"], "");
    let rows: Vec<Vec<_>> =
        ran.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["node", "rank", "thread", "hwt", "mask", "memory", "gpus", "nics"]);
    let ranks: Vec<_> = rows[1..].iter().map(|row| (row[1], row[6])).collect();
    assert_eq!(
        ranks,
        [("0", "0(0000:07:00.0)"), ("1", "1(0000:0f:00.0)"), ("2", "2(0000:47:00.0)")]
    );
}

#[test]
fn hello_jobsteps_lines_are_exact() {
    let ran = on_dgx(&["1", "3,2"], "--format hello-jobstep");
    let (before, after): (Vec<_>, Vec<_>) =
        ran.stdout.lines().map(|line| (&line[..24], &line[27..])).unzip();
    assert_eq!(before, ["MPI 000 - OMP 000 - HWT ", "MPI 001 - OMP 000 - HWT "]);
    let node = host_name();
    assert_eq!(after[0], format!(" - Node {node} - RT_GPU_ID 0 - GPU_ID 1 - Bus_ID 0F"));
    assert_eq!(after[1], format!(" - Node {node} - RT_GPU_ID 0,1 - GPU_ID 3,2 - Bus_ID 4E,47"));
}

#[test]
fn gpus_that_are_shared_idle_or_missing_are_found() {
    let ran = on_dgx(&["0", "GPU-00000007", "9"], "--json");
    let codes = WhereOutput::from(&ran).codes;
    assert!(
        ["shared-gpu", "idle-gpu", "no-gpu"].iter().all(|code| codes.contains(&code.to_string())),
        "{ran:?}"
    );
    assert!(
        ran.stderr.contains("ranks 0-1: these ranks share GPU 0000:07:00.0") && ran.code == Some(0),
        "{ran:?}"
    );
}

#[test]
fn ranks_on_one_core_are_found() {
    let ranks: Vec<_> = (0..2).map(|rank| rankwise(&open_mpi(rank, 2), "where --json")).collect();
    let ran = with_mask(&own_cores()[0], || together(ranks));
    assert!(WhereOutput::from(&ran).codes.contains(&"shared-core".to_owned()), "{ran:?}");
}

/// NVIDIA/deepops#1102
#[test]
fn gpu_0_of_one_tasks_cgroup_is_not_gpu_0_of_anothers() {
    let roots = [0, 1].map(|own| {
        let mut topology = dgx_a100();
        for (index, gpu) in topology.gpus.iter_mut().enumerate() {
            gpu.accessible = index == own;
        }
        sysroot(&topology)
    });
    let task = |(rank, (_, root)): (usize, &(_, String))| {
        let step = format!(
            "SLURM_JOB_ID={} SLURM_GTIDS=0,1 SLURMD_TRES_BIND=gpu:per_task:1 SLURM_GPUS_ON_NODE=2",
            std::process::id()
        );
        rankwise(
            &format!(
                "{root} {step} SLURM_PROCID={rank} SLURM_LOCALID={rank} CUDA_VISIBLE_DEVICES=0"
            ),
            "where --json",
        )
    };
    let observed = WhereOutput::from(&together(roots.iter().enumerate().map(task)));
    assert_eq!(observed.gpus(), "0000:07:00.0 0000:0f:00.0");
    let about_gpus: Vec<_> = observed
        .codes
        .iter()
        .filter(|code| code.contains("gpu") && *code != "remote-gpu")
        .collect();
    assert_eq!(about_gpus, ["isolated-gpus"]);
}

/// Parsl/parsl#3858
#[test]
fn variables_that_filter_each_other_are_found() {
    let (_root, root) = sysroot(&frontier());
    let conflict = |list: &str| {
        let vars = format!("{root} ROCR_VISIBLE_DEVICES={list} CUDA_VISIBLE_DEVICES={list}");
        let ran = Ran::of(&mut rankwise(&vars, "where --json"));
        assert_eq!(ran.code, Some(0), "{ran:?}");
        finding(&ran, "conflicting-gpu-variables")
    };
    insta::assert_snapshot!(conflict("1"));
    assert_eq!(conflict("0,1"), "");
}

/// JustVugg/colibri#471
#[test]
fn many_threads_on_a_mask_that_a_parent_narrowed_are_found() {
    let ran = with_mask(&own_cores()[0], || {
        Ran::of(&mut rankwise("OMP_NUM_THREADS=48 OMP_PROC_BIND=spread", "where --json"))
    });
    assert!(
        ran.stderr.contains("warning[threads-exceed-cores]")
            && ran.stderr.contains("48 threads run on 1 core"),
        "{ran:?}"
    );
}

#[test]
#[ignore = "needs libgomp and two cores"]
fn the_real_openmp_runtime_places_the_threads() {
    let look = |binding: &str| {
        WhereOutput::from(&Ran::of(&mut rankwise(
            &format!("OMP_NUM_THREADS=2 OMP_PLACES=cores OMP_PROC_BIND={binding}"),
            "where --json",
        )))
    };
    let (close, piled) = (look("close"), look("master"));
    let masks = |observed: &WhereOutput| {
        [0, 1]
            .map(|thread| observed.ranks[0]["threads"][thread]["cpus"].as_str().unwrap().to_owned())
    };
    assert_ne!(masks(&close)[0], masks(&close)[1]);
    assert_eq!(
        close.cpus(),
        [affinity::own().unwrap()],
        "the mask from before the runtime narrowed it"
    );
    assert_eq!(masks(&piled)[0], masks(&piled)[1]);
    assert_eq!((close.codes, piled.codes), (vec![], vec!["threads-exceed-cores".to_owned()]));
}

#[test]
#[ignore = "needs a machine without GPUs"]
fn the_gpus_come_from_the_runtime_where_there_is_one() {
    let folder = tempfile::tempdir().unwrap();
    build_stand_in("hip", folder.path(), "libamdhip64.so");
    let mut command = rankwise("ROCR_VISIBLE_DEVICES=4,1", "where --json");
    let observed = WhereOutput::from(&Ran::of(command.env("LD_LIBRARY_PATH", folder.path())));
    assert_eq!(
        (&*observed.gpus(), &observed.ranks[0]["gpus_from_runtime"]),
        ("0000:d1:00.0,0000:c6:00.0", &true.into())
    );
    assert_eq!(observed.codes, [""; 0]);
}

#[test]
fn a_rank_that_never_arrives_is_named() {
    let ran = together([1, 3].map(|rank| rankwise(&open_mpi(rank, 4), "where --json --timeout 3")));
    assert_eq!((ran.code, WhereOutput::from(&ran).ranks.len()), (Some(1), 2), "{ran:?}");
    insta::assert_snapshot!(finding(&ran, "missing-rank"));
}

/// A process that ends with the test.
struct Waiting(Child);

impl Waiting {
    fn start(mut command: Command) -> Self {
        Self(command.stdin(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs Python"]
fn threads_that_compute_exceed_a_core_and_those_of_gloo_do_not() {
    // Hashing releases the interpreter's lock, so all four threads want a core.
    const PROGRAM: &str = "
import hashlib, sys, threading, time
def work():
    open('/proc/thread-self/comm', 'w').write(sys.argv[1])
    while True: hashlib.sha256(data)
data = bytes(1 << 24)
for _ in range(4): threading.Thread(target=work, daemon=True).start()
time.sleep(5)";
    let warnings = |thread_name| {
        let folder = tempfile::tempdir().unwrap();
        let mut watch = rankwise("OMP_NUM_THREADS=1", "watch --format none -- python3 -c");
        watch.args([PROGRAM, thread_name]).current_dir(folder.path());
        with_mask(&own_cores()[0], || Ran::of(&mut watch)).stderr
    };
    let (of_workers, of_gloo) = (warnings("worker"), warnings("pt_gloo_runloop"));
    assert!(of_workers.contains("more threads than OMP_NUM_THREADS asks for"), "{of_workers}");
    assert!(!of_gloo.contains("threads-exceed-cores"), "{of_gloo}");
}

#[test]
fn running_ranks_are_found_behind_their_scripts() {
    let launch = open_mpi(0, 2).rsplit_once('=').unwrap().1.to_owned();
    let commands = [0, 1].map(|rank| {
        let mut script = Command::new("sh");
        script.args(["-c", "cat; :"]).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        script.envs(open_mpi(rank, 2).split(' ').map(|pair| pair.split_once('=').unwrap()));
        script
    });
    let _ranks = with_mask(&own_cores()[0], || commands.map(Waiting::start));
    let (ran, ranks) = eventually(|| {
        let ran = Ran::of(&mut rankwise("", "where --running --json"));
        let mut ranks = WhereOutput::from(&ran).ranks;
        ranks.retain(|rank| {
            rank["launch"].as_str().unwrap().ends_with(&launch) && rank["program"] == "cat"
        });
        (ranks.len() == 2).then_some((ran, ranks))
    });
    assert_eq!(ranks[1]["cpus"], own_cores()[0].to_string());
    assert!(ran.stderr.contains("warning[shared-core]"), "{ran:?}");
}
