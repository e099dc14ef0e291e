//! `topo` and `plan`.

use rankwise_testkit::{dgx_a100, frontier};
use serde_json::json;

use super::sysroot;
use crate::{Ran, rankwise};

#[test]
fn topo_shows_the_node_and_the_jobs_part_of_it() {
    let mut topology = dgx_a100();
    topology.allowed.cpus = "0-31".parse().unwrap();
    for gpu in &mut topology.gpus[..3] {
        gpu.accessible = false;
    }
    let (_root, root) = sysroot(&topology);
    let picture = Ran::of(&mut rankwise(&format!("{root} CUDA_VISIBLE_DEVICES=0"), "topo")).stdout;
    let expected = "\
2 sockets, 8 NUMA nodes, 128 cores, 256 threads, 8 GPUs, 10 NICs
├── socket 0
│   ├── NUMA 0  64 GiB, 16 cores (0-15,128-143), 4 L3 of 32 MiB
│   │   └── bridge 0000:60:00.0
│   │       ├── mlx5_4  0000:61:00.0  InfiniBand 200 Gb/s
│   │       └── mlx5_5  0000:62:00.0  InfiniBand 200 Gb/s
│   ├── NUMA 1  64 GiB, 16 cores (16-31,144-159), 4 L3 of 32 MiB
│   │   └── bridge 0000:41:00.0
│   │       ├── GPU -  0000:47:00.0  NVIDIA Test (not this job's)
│   │       ├── mlx5_2  0000:4b:00.0  InfiniBand 200 Gb/s
│   │       ├── GPU 0  0000:4e:00.0  NVIDIA Test
";
    assert!(picture.starts_with(expected), "{picture}");
    assert!(
        picture.ends_with("This job may use: CPUs 0-31; memory of NUMA 0-7; GPUs 0\n"),
        "{picture}"
    );
}

#[test]
fn a_saved_node_gives_the_same_answers_elsewhere() {
    let (folder, root) = sysroot(&frontier());
    let file = folder.path().join("node.json").display().to_string();
    let here = Ran::of(&mut rankwise(&root, &format!("topo --json --save {file}")));
    assert_eq!(here.column("gpus", "pci")[4], "0000:d1:00.0");
    assert_eq!(here.column("gpus", "cpus")[4], "0-7,64-71");
    assert_eq!(
        Ran::of(&mut rankwise("", &format!("topo --json --topology {file}"))).stdout,
        here.stdout
    );
    let plan =
        |vars, flags: &str| Ran::of(&mut rankwise(vars, &format!("plan --ranks 5 {flags}"))).stdout;
    assert_eq!(plan("", &format!("--topology {file}")), plan(&root, ""));
}

#[test]
fn a_plan_prints_in_every_format() {
    let (_root, root) = sysroot(&dgx_a100());
    let plan = |flags: &str| {
        Ran::of(&mut rankwise(
            &format!("{root} CUDA_VISIBLE_DEVICES=0,2"),
            &format!("plan --cores-per-rank 4 {flags}"),
        ))
    };
    assert_eq!(
        plan("").stdout,
        "rank  cpus           threads  memory       gpus             nics\n   \
            0  48-51,176-179        4  preferred:3  0(0000:07:00.0)  mlx5_0,mlx5_1\n   \
            1  16-19,144-147        4  preferred:1  2(0000:47:00.0)  mlx5_2,mlx5_3\n"
    );
    let first = plan("--json").json()["ranks"][0].clone();
    assert_eq!((&first["mems"], &first["gpus"]), (&json!([3]), &json!(["0000:07:00.0"])));
    assert_eq!(first["env"]["UCX_NET_DEVICES"], "mlx5_0:1,mlx5_1:1");
    assert_eq!(
        plan("--format srun --cpus 16-19,48-51").stdout,
        "--ntasks-per-node=2 --cpu-bind=mask_cpu:0xf000000000000,0xf0000 --gpu-bind=map_gpu:0,1 --mem-bind=prefer,map_mem:3,1\n"
    );
}

#[test]
fn a_plans_lists_give_the_same_plan_back() {
    let (_root, root) = sysroot(&dgx_a100());
    for ranks in [1, 3, 8, 16] {
        let plan =
            |flags: &str| Ran::of(&mut rankwise(&root, &format!("plan --ranks {ranks} {flags}")));
        let (planned, listed) =
            (plan("--json"), plan(&format!("--json {}", plan("--format hpl").stdout)));
        for field in ["cpus", "mems", "gpus", "nics"] {
            assert_eq!(listed.column("ranks", field), planned.column("ranks", field));
        }
    }
}

#[test]
fn flags_override_a_config_on_either_side_of_it() {
    let (_root, root) = sysroot(&dgx_a100());
    for flags in ["--gpu-affinity 1:0 --config dgx-a100", "--config dgx-a100 --gpu-affinity 1:0"] {
        let ran = Ran::of(&mut rankwise(&root, &format!("plan -n 2 --json {flags}")));
        assert_eq!(ran.column("ranks", "cpus"), ["32-47", "48-63"]);
        assert_eq!(ran.json()["ranks"][0]["env"]["CUDA_VISIBLE_DEVICES"], "1");
    }
}

#[test]
fn package_is_another_name_for_socket() {
    let (_root, root) = sysroot(&dgx_a100());
    let cpus = |scope: &str| {
        let plan = format!("plan --json --cores {scope}");
        Ran::of(&mut rankwise(&root, &plan)).column("ranks", "cpus")
    };
    assert_eq!(cpus("package"), cpus("socket"));
    assert_ne!(cpus("package"), cpus("near"));
}

#[test]
fn the_help_of_the_placement_commands() {
    let help = |command| Ran::of(&mut rankwise("", &format!("{command} -h"))).stdout;
    insta::assert_snapshot!(["topo", "plan", "where"].map(help).join("\n"));
}

#[test]
fn bad_input_is_named_and_exits_2() {
    for (arguments, expected) in [
        ("topo --topology /nowhere.xml", "/nowhere.xml: No such file"),
        ("topo --save /nowhere/node.json", "/nowhere/node.json: No such file"),
        ("plan --ranks 0", "not in 1..=4096"),
        ("plan --cpus 9999", "--cpus '9999': this node's CPUs are"),
        ("plan --gpus-per-rank 999", "--gpus-per-rank 999: the pool has"),
    ] {
        let ran = Ran::of(&mut rankwise("", arguments));
        assert!(
            ran.code == Some(2) && ran.stderr.contains(expected) && ran.stdout.is_empty(),
            "{ran:?}"
        );
    }
}
