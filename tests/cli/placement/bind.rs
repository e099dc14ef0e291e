//! `bind`, with a real kernel.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rankwise_linux::{field, memory_policy};
use rankwise_model::binding::MemoryMode;
use rankwise_model::hardware::CpuSet;
use rankwise_testkit::dgx_a100;

use super::{WhereOutput, finding, open_mpi, own_cores, sysroot, together};
use crate::{Ran, rankwise};

#[test]
fn ranks_get_all_the_cores_between_them_and_share_none() {
    let cores = own_cores();
    let count = cores.len().min(3);
    let ran = together(
        (0..count).map(|rank| rankwise(&open_mpi(rank, count), "bind -- rankwise where --json")),
    );
    let observed = WhereOutput::from(&ran);
    assert_eq!(observed.cpus().iter().collect::<CpuSet>(), cores.iter().collect());
    assert_eq!(
        observed.cpus().iter().map(CpuSet::len).sum::<usize>(),
        cores.iter().map(CpuSet::len).sum::<usize>()
    );
    assert!(
        !observed.codes.iter().any(|code| code.contains("core") || code == "unbound"),
        "{ran:?}"
    );
    // A container may refuse to set the policy, and then also refuses to tell it.
    let expected =
        if memory_policy::own().mode == MemoryMode::Unknown { "unknown" } else { "preferred" };
    assert_eq!(observed.ranks[0]["memory_policy"], expected);
}

#[test]
fn the_command_takes_the_place_of_bind_with_its_arguments_and_status() {
    let mut command = rankwise("", "bind -- sh -c");
    command.args([r#"echo $$ "$0" "$1"; exit 7"#, "--verbose", "a  b"]).stdout(Stdio::piped());
    let child = command.spawn().unwrap();
    let (pid, ran) = (child.id(), Ran::from(child.wait_with_output().unwrap()));
    assert_eq!((ran.stdout, ran.code), (format!("{pid} --verbose a  b\n"), Some(7)));
}

#[test]
fn a_command_that_cannot_start_ends_as_in_a_shell() {
    let ran = Ran::of(&mut rankwise("", "bind -- no-such-program"));
    assert!(
        ran.code == Some(127) && ran.stderr.contains("cannot run 'no-such-program'"),
        "{ran:?}"
    );
    assert_eq!(Ran::of(&mut rankwise("", "bind -- /dev/null")).code, Some(126));
}

#[test]
fn the_variables_reach_the_command_and_verbose_prints_the_binding() {
    let (_root, root) = sysroot(&dgx_a100());
    let vars = format!("{root} {} MKL_NUM_THREADS=3", open_mpi(4, 8));
    let ran = Ran::of(&mut rankwise(&vars, "bind --verbose --ucx-tls rc,sm -- env"));
    let set = [
        "CUDA_VISIBLE_DEVICES=",
        "CUDA_DEVICE_ORDER=",
        "UCX_NET_DEVICES=",
        "UCX_TLS=",
        "MKL_NUM_THREADS=",
    ];
    assert_eq!(
        set.map(|name| field(&ran.stdout, name).unwrap()),
        ["4", "PCI_BUS_ID", "mlx5_6:1", "rc,sm", "3"]
    );
    assert!(ran.stderr.contains("launcher=openmpi rank=4 local=4/8 cpus="), "{ran:?}");
    assert!(ran.stderr.ends_with("gpus=4(0000:87:00.0) nics=mlx5_6\n"), "{ran:?}");
}

#[test]
fn a_bad_list_stops_every_rank_before_its_command() {
    for flags in [
        "--cpu-affinity 0",
        "--cpu-affinity 0:9999",
        "--gpu-affinity 0:99",
        "--ucx-affinity lo:mlx_10",
        "--mem-affinity 0:x",
    ] {
        for rank in 0..2 {
            let ran = Ran::of(&mut rankwise(
                &open_mpi(rank, 2),
                &format!("bind {flags} -- echo started"),
            ));
            assert!(
                ran.code == Some(2) && ran.stdout.is_empty() && ran.stderr.contains("local rank"),
                "{ran:?}"
            );
        }
    }
}

/// Makes `set_mempolicy` fail as Docker's seccomp profile does.
fn in_container(mut command: Command) -> Command {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_set_mempolicy as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    // SAFETY: the closure makes only system calls, with a program that outlives them.
    unsafe {
        command.pre_exec(move || {
            rustix::thread::set_no_new_privs(true)?;
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            match libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        });
    }
    command
}

/// sgl-project/sglang#27368, vllm-project/vllm#45438
#[test]
fn a_refused_memory_policy_warns_once_and_keeps_the_cpus() {
    let rank = |rank| {
        in_container(rankwise(
            &open_mpi(rank, 2),
            "bind --cores-per-rank 1 -- rankwise where --json",
        ))
    };
    let ran = together((0..2).map(rank));
    assert_eq!(ran.code, Some(0));
    let warning = finding(&ran, "memory-policy-refused");
    let (before, nodes_and_rest) = warning.split_once("preferred:").unwrap();
    let after = nodes_and_rest.trim_start_matches(|c| c != ':');
    insta::assert_snapshot!(format!("{before}preferred:NODES{after}"));
    assert!(
        WhereOutput::from(&ran)
            .cpus()
            .iter()
            .all(|cpus| own_cores().iter().any(|core| cpus.is_subset(core)))
    );
}

#[test]
fn bench_measures_within_its_binding_and_records_it() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "bind --cores-per-rank 1 -- rankwise bench flops -d cpu --quick --run-dir .";
    assert_eq!(
        Ran::of(rankwise("CUDA_VISIBLE_DEVICES=", arguments).current_dir(&folder)).code,
        Some(0)
    );
    let run = rankwise_record::read(folder.path()).unwrap();
    assert_eq!(
        (&run.bindings[0].cpus, run.nodes[0].devices[0].compute_units),
        (&own_cores()[0], 1)
    );
    assert!(run.bindings[0].cpus.is_subset(&run.nodes[0].topology.as_ref().unwrap().cpus()));
}
