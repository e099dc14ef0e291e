//! Times `rankwise stacks` on 8,192 simulated ranks whose nodes have answered already.
//!
//! `cargo bench --bench stacks`. Each rank has 60 frames, as deep in a PyTorch model.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

use std::process::{Command, Stdio};
use std::time::Instant;

use rankwise_model::profile::{Frame, Origin};
use rankwise_model::stacks::{Blocker, RankState, StackGroup, Stacks, ThreadStack};
use rankwise_record::{Location, NodeAnswer, StackFiles, find_directory, recorder};
use rankwise_stacks::merge;

const RANKS: u32 = 8192;
const FRAMES: u32 = 60;
const REPEATS: usize = 5;

fn main() {
    for (ranks_per_node, places) in [(8, 2), (1, 2), (8, RANKS), (1, RANKS)] {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let location = Location::In(folder.path().to_owned());
        find_directory(&location, &recorder::header(Vec::new(), None)).unwrap();
        write_answers(&StackFiles::of(folder.path()), ranks_per_node, places);

        let median_seconds = |flags: &[&str]| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_rankwise"));
            command.arg("stacks").arg(folder.path()).args(flags).stdout(Stdio::null());
            let mut times = [0.0; REPEATS].map(|_| {
                let start = Instant::now();
                assert!(command.status().unwrap().success());
                start.elapsed().as_secs_f64()
            });
            times.sort_by(f64::total_cmp);
            times[REPEATS / 2]
        };
        println!(
            "{} nodes, {places} different stacks: {:.2} s as text, {:.2} s as JSON",
            RANKS / ranks_per_node,
            median_seconds(&[]),
            median_seconds(&["--json"])
        );
    }
}

/// Writes answers that are newer than any request of this benchmark.
fn write_answers(files: &StackFiles, ranks_per_node: u32, places: u32) {
    files.watch_requests().unwrap();
    let request = serde_json::from_str("1000000").unwrap();
    for node in 0..RANKS / ranks_per_node {
        let host = format!("n{node:04}");
        let ranks = node * ranks_per_node..(node + 1) * ranks_per_node;
        let groups = ranks.map(|rank| group(rank, &host, rank.min(places - 1))).collect();
        let stacks = merge([Stacks { size: Some(RANKS), groups }]);
        files
            .write_answer(&host, &NodeAnswer { request, stacks, has_busy_network: false })
            .unwrap();
    }
}

fn group(rank: u32, host: &str, line: u32) -> StackGroup {
    let frame = |depth| match depth % 3 {
        0 => Frame {
            function: "TransformerBlock.forward".to_owned(),
            file: "model.py".to_owned(),
            line: Some(line + depth),
            origin: Origin::Own,
        },
        _ => Frame {
            function: "Module._wrapped_call_impl".to_owned(),
            file: "torch/nn/modules/module.py".to_owned(),
            line: None,
            origin: Origin::Library,
        },
    };
    let state = RankState::Stalled { blocker: Blocker::Communication, seconds: 30.0 };
    let mut group = StackGroup::of_rank(rank, host, state);
    group.threads.lead = ThreadStack {
        frames: (0..FRAMES).map(frame).collect(),
        call: Some("all_reduce".to_owned()),
    };
    group
}
