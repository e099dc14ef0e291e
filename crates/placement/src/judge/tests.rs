//! The rules on bindings that this machine could not hold.

use rankwise_model::binding::{Binding, MemoryMode, MemoryPolicy};
use rankwise_testkit::{dgx_a100, frontier};

use super::*;

/// Returns the findings for ranks given as (CPUs, GPU), in a job that has just those GPUs.
fn judged(
    topology: &Topology,
    ranks: &[(&str, usize)],
    edit: impl Fn(&mut Binding),
) -> Vec<String> {
    let binding = |&(cpus, gpu): &(&str, usize)| {
        let gpus = vec![topology.gpus[gpu].named(gpu)];
        let mut binding = Binding { cpus: cpus.parse().unwrap(), gpus, ..Binding::default() };
        edit(&mut binding);
        binding
    };
    let bindings: Vec<_> = ranks.iter().map(binding).collect();
    let rank = |(number, binding)| Rank::new(number, binding, PlacedBy::Others);
    let allocation = Allocation { cpus: topology.cpus(), ..Allocation::default() };
    let findings =
        judge(topology, &allocation, &(0..).zip(&bindings).map(rank).collect::<Vec<_>>());
    findings
        .iter()
        .map(|finding| format!("{} {} {}", finding.severity, finding.code, finding.subject))
        .collect()
}

#[test]
fn a_rank_alone_is_unbound_only_if_it_can_leave_its_gpus_socket() {
    assert_eq!(judged(&dgx_a100(), &[("0-255", 0)], |_| ()), ["warning unbound rank 0"]);
    assert_eq!(judged(&frontier(), &[("0-127", 0)], |_| ()), [""; 0]);
}

#[test]
fn a_gpu_is_remote_only_if_a_swap_would_harm_nobody() {
    assert_eq!(judged(&dgx_a100(), &[("32-47", 0), ("48-63", 1)], |_| ()), [""; 0]);
    assert_eq!(
        judged(&dgx_a100(), &[("32-47", 0), ("48-63", 2)], |_| ()),
        ["warning remote-gpu rank 0"]
    );
    for cpus in ["64", "63-127"] {
        assert_eq!(judged(&dgx_a100(), &[(cpus, 0)], |_| ()), ["warning remote-gpu rank 0"]);
    }
}

#[test]
fn memory_is_remote_if_none_of_it_is_local_to_the_cores() {
    let with = |nodes: &[u32]| {
        let memory =
            MemoryPolicy { mode: MemoryMode::Interleave, nodes: nodes.iter().copied().collect() };
        judged(&dgx_a100(), &[("48", 0)], |binding| binding.memory = memory.clone())
    };
    assert_eq!(
        (with(&[2]), with(&[2, 3])),
        (vec!["warning remote-memory rank 0".to_owned()], vec![])
    );
}

#[test]
fn a_thread_on_each_hardware_thread_is_only_an_info() {
    let with =
        |threads| judged(&dgx_a100(), &[("48,176", 0)], |binding| binding.threads = Some(threads));
    assert_eq!(
        [with(1), with(2), with(3)].concat(),
        ["info threads-exceed-cores rank 0", "warning threads-exceed-cores rank 0"]
    );
}

#[test]
fn the_advice_on_too_many_threads_fits_their_cause() {
    let finding = |cpus: &str, omp_num_threads| {
        let binding =
            Binding { cpus: cpus.parse().unwrap(), threads: Some(4), ..Binding::default() };
        let rank = Rank {
            thread_cpus: "48".parse().unwrap(),
            omp_num_threads,
            ..Rank::new(0, &binding, PlacedBy::Rankwise)
        };
        judge(&dgx_a100(), &Allocation::default(), &[rank]).remove(0)
    };
    let cases = [("48", Some(1)), ("48", Some(4)), ("48", None), ("48-51", Some(4))];
    let findings = cases.map(|(cpus, omp_num_threads)| finding(cpus, omp_num_threads));
    insta::assert_snapshot!(findings.iter().join("\n"));
}

#[test]
fn unbound_ranks_are_told_how_to_bind() {
    let topology = frontier();
    let binding = Binding { cpus: topology.cpus(), ..Binding::default() };
    let ranks = [0, 1].map(|number| Rank::new(number, &binding, PlacedBy::Others));
    let allocation = Allocation { cpus: topology.cpus(), ..Allocation::default() };
    insta::assert_snapshot!(judge(&topology, &allocation, &ranks).iter().join("\n"));
}
