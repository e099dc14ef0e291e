//! hpl.sh's lists and configuration files.

use rankwise_model::binding::MemoryMode;
use rankwise_model::finding::Code;
use rankwise_placement::{Request, read_config};
use rankwise_testkit::{dgx_1, frontier};

use crate::{Planned, config};

fn on_dgx(ranks: u32, text: &str, vars: &str) -> Result<Planned, String> {
    Planned::try_with(&dgx_1(), ranks, &config(text)?, vars).map_err(|error| error.to_string())
}

#[test]
fn single_numbers_are_numa_nodes_only_if_a_rank_has_several_cores() {
    let nodes = on_dgx(4, "CPU_AFFINITY=0:0:1:1 CPU_CORES_PER_RANK=4", "").unwrap();
    assert_eq!((&*nodes.first_ranges(), nodes.warnings()), ("0-3:10-13:20-23:30-33", vec![]));
    assert_eq!(nodes.variable("OMP_NUM_THREADS"), "4 4 4 4");
    assert_eq!(on_dgx(2, "CPU_AFFINITY=0:1 CPU_CORES_PER_RANK=1", "").unwrap().cpus(), "0:1");
}

#[test]
fn gpu_numbers_count_within_the_pool() {
    let planned = on_dgx(2, "GPU_AFFINITY=1:0", "CUDA_VISIBLE_DEVICES=2,7").unwrap();
    assert_eq!(
        (&*planned.variable("CUDA_VISIBLE_DEVICES"), &*planned.first_ranges()),
        ("7 2", "20-39:0-19")
    );
}

#[test]
fn listed_memory_is_bound_strictly_and_listed_nics_get_their_ports() {
    let text = "MEM_AFFINITY=1:0,1 UCX_AFFINITY=mlx5_0:1:mlx5_2,eth0";
    let planned = on_dgx(2, text, "UCX_NET_DEVICES=mlx5_3:1").unwrap();
    assert!(planned.ranks.iter().all(|rank| rank.memory.mode == MemoryMode::Bind));
    assert_eq!(planned.variable("UCX_NET_DEVICES"), "mlx5_0:1 mlx5_2:1,eth0");
    assert!(planned.warnings().contains(&Code::RemoteMemory));
    assert_eq!(on_dgx(2, "UCX_AFFINITY=none", "").unwrap().variable("UCX_NET_DEVICES"), "- -");
}

#[test]
fn on_frontier_rank_i_on_l3_group_i_and_gpu_i_is_remote_and_lumis_map_is_not() {
    let judged = |list: &str| {
        let request = Request { cpus: list.parse().ok(), ..Request::default() };
        Planned::with(&frontier(), 8, &request, "").findings
    };
    let naive = judged("0-7:8-15:16-23:24-31:32-39:40-47:48-55:56-63");
    assert_eq!(
        (naive.len(), naive[0].code, &*naive[0].subject.to_string()),
        (1, Code::RemoteGpu, "ranks 0-1,4-7")
    );
    assert_eq!(judged("49:57:17:25:1:9:33:41"), []);
}

#[test]
fn bash_evaluates_a_file_and_its_exports_reach_the_program() {
    let text = "# A node\nn=2\nGPU_AFFINITY=$(seq -s: 0 $((n - 1)))\necho chatter\nexport SPLIT='a b'\n\
                UCX_TLS=rc\nGPU_CLOCK=1410\nunset CARGO_PKG_NAME\n[ -e /nowhere ] && CPU_AFFINITY=9";
    let request = config(text).unwrap();
    assert_eq!((&request.gpus, &request.cpus), (&"0:1".parse().ok(), &None));
    let exports: Vec<_> = request
        .exports
        .0
        .iter()
        .map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or("-")))
        .collect();
    assert_eq!(exports, ["CARGO_PKG_NAME=-", "SPLIT=a b", "UCX_TLS=rc"]);
    assert_eq!(config(format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))), Ok(request));
}

#[test]
fn a_file_can_include_its_neighbour() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("common.sh"), "GPU_AFFINITY=1").unwrap();
    std::fs::write(
        folder.path().join("node.sh"),
        r#"source "$(dirname "${BASH_SOURCE[0]}")/common.sh""#,
    )
    .unwrap();
    assert_eq!(read_config(&folder.path().join("node.sh")).unwrap().gpus, "1".parse().ok());
}

#[test]
fn a_file_that_bash_cannot_finish_is_refused_with_bashs_message() {
    for (text, expected) in [
        ("GPU_AFFINITY=0\nCPU_AFFINITY = 0", "line 2: CPU_AFFINITY: command not found"),
        ("GPU_AFFINITY=0\nCPU_AFFINITY=\"0", "unexpected EOF"),
        ("GPU_AFFINITY=0\nsource /nowhere.sh", "line 2: /nowhere.sh: No such file"),
    ] {
        let error = config(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(
        read_config("dgx-b200".as_ref())
            .unwrap_err()
            .to_string()
            .contains("Give dgx-a100, dgx-h100")
    );
}
