//! Several ranks, each under its own `watch`.

use std::process::Stdio;

use rankwise_model::finding::Code;
use rankwise_model::telemetry::Source;

use super::findings::AT_REST;
use super::{LIBRARY, Node, until_samples};
use crate::cluster::Cluster;
use crate::placement::{open_mpi, own_cores, together, with_mask};

#[test]
fn one_rank_samples_a_gpu_and_another_takes_over_in_the_same_record() {
    let node = Node::with_gpus(&[""]);
    let rank = |rank, script: &str| {
        let mut command = node.watch(&open_mpi(rank, 2), "-d 0.1 --run-dir run", script);
        command.stderr(Stdio::null()).spawn().unwrap()
    };
    let mut first = rank(
        0,
        &format!(
            "{}; touch sampled; until [ -e joined ]; do sleep 0.05; done; sleep 0.5",
            until_samples(1)
        ),
    );
    crate::eventually(|| node.path().join("sampled").exists().then_some(()));
    let mut second = rank(1, "touch joined; until [ -e ended ]; do sleep 0.05; done; sleep 1");
    first.wait().unwrap();
    std::fs::write(node.path().join("ended"), "").unwrap();
    second.wait().unwrap();

    let run = node.record();
    assert_eq!((run.nodes.len(), run.processes.len(), run.gpus.len()), (1, 2, 2));
    // The record lists one rank's samples and then the other's; in time they do not overlap.
    let times: Vec<_> = run
        .samples
        .iter()
        .filter(|w| matches!(w.source, Source::Gpu(_)))
        .map(|w| w.until)
        .collect();
    let (earlier, later) = times.split_at(run.gpus[0].time_series.samples as usize);
    assert!(earlier.last() < later.first() || later.last() < earlier.first());
}

#[test]
fn the_last_rank_to_end_says_whether_a_gpu_was_ever_used() {
    for (work, idle) in [(":", 1), ("echo busy 100 35 >>gpu0; sleep 1", 0)] {
        let node = Node::with_gpus(&[AT_REST]);
        let first = format!("{}; touch ending", until_samples(15));
        let second = format!("until [ -e ending ]; do sleep 0.1; done; sleep 1; {work}");
        let rank = |(rank, script): (usize, &String)| {
            node.watch(&open_mpi(rank, 2), "-d 0.2 --run-dir run", script)
        };
        let ran = together([first, second].iter().enumerate().map(rank));
        assert_eq!(ran.stderr.matches("[idle-gpu]").count(), idle, "{ran:?}");
    }
}

#[test]
fn the_real_programs_placement_is_judged_once() {
    let node = Node::with_gpus(&[]);
    let script = r#"until grep -qs '^{"rank"' run/entries/*; do sleep 0.1; done; sleep 0.3"#;
    let ranks: Vec<_> =
        (0..2).map(|rank| node.watch(&open_mpi(rank, 2), "-d 0.2 --run-dir run", script)).collect();
    let ran = with_mask(&own_cores()[0], || together(ranks));
    assert_eq!(ran.stderr.matches("warning[shared-core]").count(), 1, "{ran:?}");
    let run = node.record();
    assert!(run.findings.iter().any(|finding| finding.code == Code::SharedCore));
    assert!(run.ranks.iter().all(|rank| !rank.program.starts_with("rankwise")), "{:?}", run.ranks);
}

#[test]
#[ignore = "needs Slurm and MPI"]
fn under_a_launcher_every_gpu_is_summed_up_once_in_one_record() {
    Cluster::each(|cluster| {
        for launch in ["srun", "srun rankwise bind --", "mpirun.openmpi"] {
            let node = Node::with_gpus(&["", "", "", ""]);
            let (folder, library) = (node.path().display(), LIBRARY.display());
            let job = format!(
                "salloc -Q -N2 --ntasks-per-node=2 --gres=gpu:2 {launch} rankwise watch -d 0.3 -- sleep 2"
            );
            let ran = cluster
                .run(&format!("cd {folder}; STAND_IN_NVML=$PWD LD_LIBRARY_PATH={library} {job}"));
            let runs =
                rankwise_record::runs_in(&node.path().join("rankwise-runs"), |_| true).unwrap();
            assert_eq!((ran.code, runs.len()), (Some(0), 1), "{launch}: {ran:?}");
            let run = rankwise_record::read(&runs[0]).unwrap();
            let mut gpus: Vec<_> =
                run.gpus.iter().map(|gpu| format!("{}:{}", gpu.host, gpu.gpu.name)).collect();
            gpus.sort();
            assert_eq!(
                (gpus.join(" "), run.processes.len()),
                ("n1:0 n1:1 n2:0 n2:1".to_owned(), 4),
                "{launch}"
            );
        }
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_cancelled_job_leaves_its_summary_and_its_ending() {
    Cluster::each(|cluster| {
        let node = Node::with_gpus(&[""]);
        let (folder, library) = (node.path().display(), LIBRARY.display());
        let job = "sbatch -Q -o out --gres=gpu:1 --wrap 'srun rankwise watch -d 0.2 --run-dir run -- sleep 100'";
        let ended = "until grep -qs '^{\"end' run/entries/*; do sleep 0.1; done";
        cluster.run(&format!("cd {folder}; STAND_IN_NVML=$PWD LD_LIBRARY_PATH={library} {job}; {}; scancel --me; {ended}", until_samples(2)));
        assert_eq!(
            (node.record().gpus.len(), node.record().termination.unwrap().signal),
            (1, Some(libc::SIGTERM))
        );
    });
}
