//! The whole text of the findings and the errors.

use itertools::Itertools;
use rankwise_model::binding::{Binding, ObservedBinding};
use rankwise_model::finding::Finding;
use rankwise_placement::{
    CoreScope, LaunchContext, NicList, RankIdentity, RankOverrides, RankPlacement, Request,
    judge_recorded,
};
use rankwise_testkit::{Machine, dgx_1, dgx_a100, frontier};

use crate::{Planned, config, context, cpus, decide, open_mpi, srun};

fn listing<const N: usize>(cases: [(&str, Vec<Finding>); N]) -> String {
    cases
        .iter()
        .map(|(case, findings)| format!("# {case}\n{}\n", findings.iter().join("\n")))
        .join("\n")
}

#[test]
fn findings_about_a_plan() {
    let plan = |ranks, request, vars| Planned::with(&dgx_a100(), ranks, &request, vars).findings;
    let listed = |text, vars| plan(2, config(text).unwrap(), vars);
    let none = Request::default;
    let cores = |count, core_scope| Request { cores_per_rank: Some(count), core_scope, ..none() };
    let two_gpus = "CUDA_VISIBLE_DEVICES=0,2";
    let two_cores = Machine::new([1, 1, 1, 2, 1]).topology;
    let mut one_socket = dgx_a100();
    one_socket.allowed.cpus = cpus("0-63");
    let cray = Planned::with(&frontier(), 2, &none(), "MPICH_OFI_NIC_POLICY=NUMA");
    let cases = [
        ("more ranks than cores", Planned::by_default(&two_cores, 3).findings),
        ("more ranks than GPUs", plan(4, none(), two_gpus)),
        ("too few GPUs per rank", plan(6, Request { gpus_per_rank: Some(1), ..none() }, "")),
        ("too many threads", plan(8, none(), "OMP_NUM_THREADS=64")),
        ("too many cores per rank", plan(8, cores(20, CoreScope::Socket), "")),
        ("too many cores for --cores near", plan(8, cores(12, CoreScope::Near), "")),
        ("a job on one socket", Planned::by_default(&one_socket, 8).findings),
        ("swapped CPU lists", listed("CPU_AFFINITY=16-31:48-63", two_gpus)),
        ("CPUs mostly on the other socket", listed("CPU_AFFINITY=63-127:16-31", two_gpus)),
        ("NUMA nodes given as CPUs", listed("CPU_AFFINITY=3:3", two_gpus)),
        ("remote memory", listed("CPU_AFFINITY=48-63:16-31 MEM_AFFINITY=7:1", two_gpus)),
        ("one NIC for all ranks", plan(8, none(), "UCX_NET_DEVICES=mlx5_0:1")),
        ("Cray's NIC policy", cray.findings),
    ];
    insta::assert_snapshot!(listing(cases));
}

#[test]
fn findings_about_a_launch() {
    let bind = |vars: &str, affinity| decide(&dgx_1(), &context(vars, affinity, &[])).findings;
    let task = |vars, affinity| bind(&format!("{} {vars}", srun(0, 2)), affinity);
    let gpu_bind = |in_step, value, visible| {
        let vars = format!("SLURM_GPUS_ON_NODE={in_step} SLURM_GPU_BIND={value}");
        context(&format!("{} {vars} CUDA_VISIBLE_DEVICES={visible}", srun(0, 2)), "0", &[])
    };
    let mut in_cgroup = dgx_1();
    for gpu in &mut in_cgroup.gpus[1..] {
        gpu.accessible = false;
    }
    let daemon = "SLURM_JOB_ID=1 SLURM_GPUS_PER_TASK=1 CUDA_VISIBLE_DEVICES=0";
    let under_mpirun = context(&open_mpi(0, 2), "0", &[("orted", daemon, "0-3")]);
    let on_dgx = |context: LaunchContext| decide(&dgx_1(), &context).findings;
    let cases = [
        ("Slurm without task affinity", task("SLURM_CPUS_ON_NODE=4", "0-79")),
        ("no local size", bind("FLUX_TASK_LOCAL_ID=0", "0-79")),
        ("another machine's topology", bind("CUDA_VISIBLE_DEVICES=", "900")),
        (
            "a poor CPU map",
            task(
                "SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=0,0 CUDA_VISIBLE_DEVICES=0",
                "0",
            ),
        ),
        ("a poor GPU map", on_dgx(gpu_bind(2, "map_gpu:0,0", "0"))),
        ("all GPUs for one rank", on_dgx(gpu_bind(2, "closest", "0,1"))),
        ("a GPU on the other socket", on_dgx(gpu_bind(2, "per_task:1", "7"))),
        ("device cgroups", decide(&in_cgroup, &gpu_bind(2, "per_task:1", "0")).findings),
        ("mpirun with --gpus-per-task", on_dgx(under_mpirun)),
        ("an invalid GPU index", bind("CUDA_VISIBLE_DEVICES=9", "0")),
        ("unknown GPUs of a step", bind("SLURM_GPUS_ON_NODE=2", "0")),
        ("the job's GPUs for a step", bind("SLURM_GPUS_ON_NODE=1 SLURM_STEP_GPUS=0,1", "0")),
    ];
    insta::assert_snapshot!(listing(cases));
}

#[test]
fn findings_about_recorded_ranks() {
    let topology = dgx_a100();
    let judge = |ranks: [(&str, &[usize]); 2]| {
        let observed = |(rank, (list, gpus)): (u32, (&str, &[usize]))| {
            let gpus = gpus.iter().map(|&gpu| topology.gpus[gpu].named(gpu)).collect();
            let binding = Binding { cpus: cpus(list), gpus, ..Binding::default() };
            ObservedBinding { rank, binding, ..ObservedBinding::default() }
        };
        judge_recorded(&topology, &(8..).zip(ranks).map(observed).collect_vec())
    };
    assert_eq!(judge([("48", &[0]), ("49", &[1])]), []);
    let cases = [
        ("two hardware threads of one core", judge([("48", &[0]), ("176", &[1])])),
        ("the same two GPUs", judge([("48", &[0, 1]), ("49", &[0, 1])])),
        ("a rank without a GPU", judge([("48", &[0]), ("49", &[])])),
    ];
    insta::assert_snapshot!(listing(cases));
}

#[test]
fn errors_in_lists_and_config_files() {
    let cases = [
        "CPU_AFFINITY=0-3",
        "MEM_AFFINITY=0",
        "NET_AFFINITY=mlx5_0:1",
        "CPU_AFFINITY=0:70-90",
        "CPU_AFFINITY=0:32 CPU_CORES_PER_RANK=2",
        "CPU_AFFINITY=0::1",
        "CPU_AFFINITY=3-1",
        "GPU_AFFINITY=0:1:16",
        "MEM_AFFINITY=0:01",
        "MEM_AFFINITY=0:2",
        "UCX_AFFINITY=mlx5_0:mlx_10",
        "UCX_AFFINITY=mlx5_0:2:mlx5_1",
        "UCX_AFFINITY=mlx5_0::mlx5_1",
        "CPU_CORES_PER_RANK=0",
        "cpu_affinity=0",
        "GPU_AFFINITY=0; exit 0",
    ];
    let error = |text| match config(text) {
        Ok(request) => Planned::try_with(&dgx_1(), 2, &request, "").err().unwrap().to_string(),
        Err(error) => error,
    };
    insta::assert_snapshot!(cases.map(|text| format!("# {text}\n{}\n", error(text))).join("\n"));
}

#[test]
fn errors_in_a_launch() {
    let mut topology = dgx_1();
    topology.allowed.mems.remove(&1);
    let error = |vars: &str, request: Request| {
        let context = context(vars, "0", &[]);
        RankIdentity::detect(&context, RankOverrides::default())
            .and_then(|identity| RankPlacement::decide(&topology, &context, &identity, &request))
            .unwrap_err()
    };
    let none = Request::default;
    let task = |vars| format!("{} {vars}", srun(0, 2));
    let gpus = || Request { gpus: "0:1".parse().ok(), ..none() };
    let errors = [
        error("MPI_LOCALRANKID=one", none()),
        error(&open_mpi(2, 2), none()),
        error(&open_mpi(0, 5000), none()),
        error("ALPS_APP_PE=7", Request { nics: "mlx5_0".parse::<NicList>().ok(), ..none() }),
        error("", Request { gpus_per_rank: Some(9), ..none() }),
        error(&task(""), Request { cpus: "0:1".parse().ok(), ..none() }),
        error(&task(""), Request { mems: "0:1".parse().ok(), ..none() }),
        error(&task("CUDA_VISIBLE_DEVICES="), gpus()),
        error(&task("SLURM_GPUS_PER_TASK=1 CUDA_VISIBLE_DEVICES=0"), gpus()),
    ];
    insta::assert_snapshot!(errors.iter().join("\n"));
}
