//! What a rank may take, after whatever its launcher has done.

use rankwise_model::binding::MemoryMode;
use rankwise_model::finding::Code;
use rankwise_placement::{LaunchContext, RankIdentity, RankOverrides, RankPlacement, Request};
use rankwise_testkit::{dgx_1, frontier};

use crate::{context, cpus, decide, open_mpi, srun, warnings};

const CUDA: &str = "CUDA_VISIBLE_DEVICES";

fn on_dgx(vars: &str, affinity: &str, ancestors: &[(&str, &str, &str)]) -> RankPlacement {
    decide(&dgx_1(), &context(vars, affinity, ancestors))
}

fn cpus_and_gpus(placement: &RankPlacement) -> String {
    format!("{} {}", placement.binding.cpus, placement.changes.get(CUDA).unwrap_or("unset"))
}

/// Returns the context of the program that a bound rank becomes.
fn after(mut context: LaunchContext, placement: &RankPlacement) -> LaunchContext {
    placement.changes.apply_to(&mut context.env);
    LaunchContext { affinity: placement.binding.cpus.clone(), ..context }
}

#[test]
fn sruns_masks_are_pooled_and_divided_again_near_the_gpus() {
    let masks =
        "SLURM_CPUS_ON_NODE=4 SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x3,0x300000";
    let task =
        |rank, affinity| on_dgx(&format!("{} {masks} {CUDA}=7,0", srun(rank, 2)), affinity, &[]);
    assert_eq!(
        [cpus_and_gpus(&task(0, "0-1")), cpus_and_gpus(&task(1, "20-21"))],
        ["20-21 7", "0-1 0"]
    );
}

#[test]
fn a_binding_whose_other_parts_are_unknown_is_kept() {
    let vars =
        format!("{} SLURM_CPUS_ON_NODE=8 SLURM_CPU_BIND_TYPE=map_cpu: {CUDA}=0,1", srun(1, 2));
    assert_eq!(cpus_and_gpus(&on_dgx(&vars, "3", &[])), "3 1");
    let pals = format!("PALS_RANKID=1 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=2 {CUDA}=0,1");
    assert_eq!(cpus_and_gpus(&on_dgx(&pals, "8-15", &[("palsd", "", "0-79")])), "8-15 1");
    assert_eq!(cpus_and_gpus(&on_dgx(&pals, "8-15", &[("palsd", "", "8-15")])), "12-15 1");
}

#[test]
fn gpus_from_srun_keep_their_cores_and_a_poor_pair_is_reported() {
    let dealt = "SLURMD_TRES_BIND=gres/gpu:per_task:1 SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x3,0xc";
    let placement = on_dgx(&format!("{} {dealt} {CUDA}=5", srun(1, 2)), "2-3", &[]);
    assert_eq!(
        (&*cpus_and_gpus(&placement), warnings(&placement.findings)),
        ("2-3 5", vec![Code::RemoteGpu])
    );
    assert_eq!(placement.changes.get("UCX_NET_DEVICES"), Some("mlx5_2:1"));
}

#[test]
fn unbound_ranks_with_all_the_nodes_gpus_between_them_take_their_gpus_cores() {
    let task = |rank| {
        let vars = format!(
            "{} SLURMD_TRES_BIND=gpu:per_task:1 ROCR_VISIBLE_DEVICES={rank}",
            srun(rank, 8)
        );
        decide(&frontier(), &context(&vars, "0-127", &[])).binding.cpus.first().unwrap()
    };
    assert_eq!((0..8).map(task).collect::<Vec<_>>(), [48, 56, 16, 24, 0, 8, 32, 40]);
}

#[test]
fn mpiruns_daemon_has_the_pool_where_the_rank_was_put_on_another_jobs_core() {
    let job = format!("SLURM_JOB_ID=1 SLURM_CPUS_ON_NODE=4 {CUDA}=2,3");
    let placement = on_dgx(&format!("{job} {}", open_mpi(1, 2)), "1", &[("orted", &job, "10-13")]);
    assert_eq!(cpus_and_gpus(&placement), "12-13 3");
}

#[test]
fn the_first_nodes_gpus_that_mpich_copies_everywhere_are_not_believed() {
    let job = "SLURM_JOB_ID=1 SLURM_CPUS_ON_NODE=4";
    let proxy = format!("{job} SLURMD_NODENAME=n2 {CUDA}=2,3");
    for copied in ["0,1", "3", ""] {
        let rank =
            format!("MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 {job} SLURMD_NODENAME=n1 {CUDA}={copied}");
        assert_eq!(
            cpus_and_gpus(&on_dgx(&rank, "0-3", &[("hydra_pmi_proxy", &proxy, "0-3")])),
            "0-1 2"
        );
    }
}

#[test]
fn a_gpu_that_was_picked_for_each_rank_is_not_taken_to_be_everyones() {
    let worker = |rank| {
        let vars = format!(
            "TORCHELASTIC_RUN_ID=x RANK={rank} LOCAL_RANK=0 LOCAL_WORLD_SIZE=8 {CUDA}={rank}"
        );
        on_dgx(&vars, "0-79", &[("torchrun", "", "0-79")])
    };
    assert_eq!(
        [cpus_and_gpus(&worker(0)), cpus_and_gpus(&worker(7))],
        ["0-4,40-44 0", "35-39,75-79 7"]
    );
    let wrapped = on_dgx(&format!("{} SLURM_GPUS_ON_NODE=8 {CUDA}=0", srun(0, 8)), "0-79", &[]);
    assert_eq!((&*cpus_and_gpus(&wrapped), wrapped.findings), ("0-4,40-44 0", vec![]));
}

#[test]
fn half_a_node_in_threads_is_not_a_whole_node_in_cores() {
    let vars = format!("{} SLURM_CPUS_ON_NODE=40", srun(0, 1));
    assert_eq!(on_dgx(&vars, "0-19,40-59", &[]).changes.get(CUDA), None);
    assert_eq!(on_dgx(&vars, "0-79", &[]).changes.get(CUDA), Some("0,1,2,3,4,5,6,7"));
}

#[test]
fn sharing_that_cannot_be_fixed_is_reported() {
    for (vars, expected) in [
        ("SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=0,0", Code::SharedCore),
        ("SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:map_gpu:0*2,1", Code::SharedGpu),
        ("SLURM_GPUS_ON_NODE=4 SLURMD_TRES_BIND=gpu:verbose,single:1", Code::IdleGpu),
        ("SLURM_GPUS_ON_NODE=4 SLURMD_TRES_BIND=gpu:mask_gpu:0x1,0x6", Code::IdleGpu),
        ("CUDA_VISIBLE_DEVICES=9", Code::NoGpu),
    ] {
        assert_eq!(
            warnings(&on_dgx(&format!("{} {CUDA}=0 {vars}", srun(0, 2)), "0", &[]).findings),
            [expected],
            "{vars}"
        );
    }
}

#[test]
fn ranks_that_a_bound_task_starts_by_hand_share_out_what_it_has() {
    let task =
        context(&format!("{} SLURMD_TRES_BIND=gpu:per_task:2 {CUDA}=0,1", srun(0, 1)), "0-3", &[]);
    let script = after(task.clone(), &decide(&dgx_1(), &task));
    let by_hand =
        RankOverrides { local_rank: Some(1), local_size: Some(2), ..RankOverrides::default() };
    let placement = RankPlacement::decide(
        &dgx_1(),
        &script,
        &RankIdentity::detect(&script, by_hand).unwrap(),
        &Request::default(),
    );
    assert_eq!(cpus_and_gpus(&placement.unwrap()), "2-3 1");
}

#[test]
fn gpus_that_the_user_chose_for_the_ranks_are_kept() {
    let placement =
        on_dgx(&format!("{} {CUDA}=6,7", open_mpi(1, 2)), "1", &[("mpirun", "", "0-79")]);
    assert_eq!(placement.changes.get(CUDA), Some("7"));
}

#[test]
fn a_job_without_gpus_takes_none_of_a_shared_nodes() {
    let shared = on_dgx(&format!("{} SLURM_CPUS_ON_NODE=2", srun(0, 1)), "0-1", &[]);
    assert_eq!(cpus_and_gpus(&shared), "0-1 unset");
    let whole = on_dgx(&format!("{} SLURM_CPUS_ON_NODE=80", srun(0, 8)), "0-79", &[]);
    assert_eq!(whole.changes.get(CUDA), Some("0"));
}

#[test]
fn a_job_that_slurm_has_not_pinned_is_not_put_on_cores_that_may_be_anothers() {
    let placement = on_dgx(&format!("{} SLURM_CPUS_ON_NODE=4", srun(0, 2)), "0-79", &[]);
    assert_eq!(
        (&placement.binding.cpus, placement.binding.memory.mode),
        (&cpus("0-79"), MemoryMode::Default)
    );
    assert_eq!(
        (placement.changes.get("OMP_NUM_THREADS"), warnings(&placement.findings)),
        (None, vec![Code::Unbound])
    );
}

#[test]
fn without_a_local_size_each_rank_still_gets_a_gpu_of_its_own() {
    let task = |rank| on_dgx(&format!("FLUX_TASK_LOCAL_ID={rank}"), "0-79", &[]);
    assert_eq!([cpus_and_gpus(&task(0)), cpus_and_gpus(&task(5))], ["0-79 0", "0-79 5"]);
    assert!(task(0).findings[0].advice.contains("--local-size"));
}

#[test]
fn binding_the_same_rank_twice_changes_nothing() {
    let task = context(&open_mpi(5, 8), "5", &[("orted", "", "0-79")]);
    let once = decide(&dgx_1(), &task);
    let twice = decide(&dgx_1(), &after(task, &once));
    assert_eq!((twice.binding, twice.changes), (once.binding, once.changes));
}

#[test]
fn an_inner_bind_divides_what_the_outer_gave_and_replaces_its_variables() {
    let task = context(&format!("{} MKL_NUM_THREADS=3", srun(1, 2)), "0-79", &[]);
    let mut worker = after(task.clone(), &decide(&dgx_1(), &task));
    assert_eq!(worker.env.get("OMP_NUM_THREADS"), Some("20"));
    worker.ancestors =
        context("", "0", &[("torchrun", "OMP_NUM_THREADS=20", "20-39,60-79")]).ancestors;
    for (name, value) in
        [("TORCHELASTIC_RUN_ID", "x"), ("LOCAL_RANK", "3"), ("LOCAL_WORLD_SIZE", "4")]
    {
        worker.env.set(name, value);
    }
    let inner = decide(&dgx_1(), &worker);
    assert_eq!(cpus_and_gpus(&inner), "35-39,75-79 4,5,6,7");
    let set = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "UCX_NET_DEVICES"]
        .map(|name| inner.changes.get(name));
    assert_eq!(set, [Some("5"), None, Some("mlx5_3:1")]);
}

#[test]
fn the_one_thread_that_torchrun_sets_is_not_the_users_choice() {
    let vars = "TORCHELASTIC_RUN_ID=x LOCAL_RANK=1 LOCAL_WORLD_SIZE=8 OMP_NUM_THREADS=1";
    let threads = |agents| on_dgx(vars, "0-79", &[("torchrun", agents, "0-79")]).binding.threads;
    assert_eq!([threads(""), threads("OMP_NUM_THREADS=1")], [Some(5), Some(1)]);
}
