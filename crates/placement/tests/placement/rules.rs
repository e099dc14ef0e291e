//! The rules of the default placement, stated once more and held against every kind of machine.

use itertools::Itertools;
use proptest::prelude::*;
use rankwise_model::binding::{Binding, MemoryMode};
use rankwise_model::finding::Code;
use rankwise_model::hardware::{CpuSet, GpuRef, Topology};
use rankwise_placement::{CoreScope, Request};
use rankwise_testkit::{Machine, any_allocation, any_machine, captured, dgx_a100, seeded};

use crate::Planned;

fn spread(counts: impl Iterator<Item = usize>) -> usize {
    counts.minmax().into_option().map_or(0, |(least, most)| most - least)
}

fn local_cpus<'a>(topology: &'a Topology, gpu: &GpuRef) -> &'a CpuSet {
    &topology.locate(gpu).unwrap().cpus
}

fn sockets(topology: &Topology, rank: &Binding) -> CpuSet {
    topology.locality(&rank.gpus.iter().map(|gpu| local_cpus(topology, gpu)).collect()).sockets
}

/// What holds whatever the pool and the request are.
fn assert_safe(topology: &Topology, planned: &Planned) {
    let (ranks, allowed) = (&planned.ranks, &topology.allowed.cpus);
    let cores = topology.cores_in(allowed);
    for rank in ranks {
        assert!(!rank.cpus.is_empty() && rank.cpus.is_subset(allowed));
        assert_eq!(rank.threads, Some(topology.core_count(&rank.cpus) as u32));
        assert_eq!(rank.memory.mode, MemoryMode::Preferred);
        assert!(
            rank.memory.nodes.iter().eq(topology.numa_nodes_of(&rank.cpus).map(|node| &node.id))
        );
        let may_open =
            |gpu: &GpuRef| topology.gpus.iter().any(|g| Some(g.at.pci) == gpu.pci && g.accessible);
        assert!(rank.gpus.iter().all(may_open));
    }
    for core in &cores {
        let ranks_on_core = ranks.iter().filter(|rank| rank.cpus.intersects(core)).collect_vec();
        assert!(
            ranks_on_core.len() <= ranks.len().div_ceil(cores.len()),
            "core {core} is shared without need"
        );
        assert!(
            !matches!(ranks_on_core[..], [only] if !core.is_subset(&only.cpus)),
            "core {core} is not whole"
        );
    }
    assert_eq!(planned.warnings().contains(&Code::SharedCore), ranks.len() > cores.len());
}

fn assert_default_rules(topology: &Topology, count: u32) {
    let planned = Planned::by_default(topology, count);
    assert_safe(topology, &planned);
    let (ranks, allowed) = (&planned.ranks, &topology.allowed.cpus);
    let gpus = topology.gpus.iter().filter(|gpu| gpu.accessible).collect_vec();
    let used: CpuSet = ranks.iter().map(|rank| &rank.cpus).collect();
    let cores = |rank: &Binding| topology.core_count(&rank.cpus);
    if gpus.is_empty() {
        assert_eq!(&used, allowed);
        assert!(
            spread(ranks.iter().map(cores))
                <= (topology.core_count(allowed) / ranks.len() / 8).max(1)
        );
        return;
    }

    let has = |rank: &Binding, gpu: usize| {
        rank.gpus.iter().any(|g| (g.pci, g.part) == (Some(gpus[gpu].at.pci), gpus[gpu].part))
    };
    let users =
        (0..gpus.len()).map(|gpu| ranks.iter().filter(|rank| has(rank, gpu)).count()).collect_vec();
    assert!(ranks.iter().all(|rank| !rank.gpus.is_empty()) && !users.contains(&0));
    assert!(
        spread(users.into_iter()) <= 1 && spread(ranks.iter().map(|rank| rank.gpus.len())) <= 1
    );
    assert!(ranks.len() != gpus.len() || ranks.iter().enumerate().all(|(i, rank)| has(rank, i)));

    let with_gpus: CpuSet =
        ranks.iter().map(|rank| sockets(topology, rank)).collect_vec().iter().collect();
    assert!((&with_gpus & allowed).is_subset(&used), "a core local to a GPU is idle");
    let on = |socket: &CpuSet| {
        ranks.iter().filter(|rank| sockets(topology, rank).intersects(socket)).collect_vec()
    };
    let has_room = |socket: &CpuSet| {
        let gpus = on(socket).iter().map(|rank| rank.gpus.len()).sum::<usize>();
        topology.core_count(&(socket & allowed)) >= gpus
    };
    if !topology.sockets.iter().all(|socket| has_room(&socket.cpus)) {
        return;
    }
    // A GPU whose place is unknown makes one pool of all sockets.
    if gpus
        .iter()
        .any(|gpu| topology.sockets.iter().all(|socket| !gpu.at.cpus.is_subset(&socket.cpus)))
    {
        return;
    }
    assert!(ranks.iter().all(|rank| rank.cpus.is_subset(&sockets(topology, rank))));
    assert_eq!(planned.warnings(), [], "{:?}", planned.findings);
    if ranks.len() % gpus.len() == 0 {
        for socket in &topology.sockets {
            assert!(spread(on(&socket.cpus).into_iter().map(cores)) <= 1);
        }
    }
    if ranks.len() < gpus.len() {
        return;
    }
    // A core local to a GPU goes to the rank of another GPU only if that GPU's own ranks had no use for it.
    for (number, gpu) in gpus.iter().enumerate() {
        let has_other_gpu =
            |rank: &&Binding| !local_cpus(topology, &rank.gpus[0]).intersects(&gpu.at.cpus);
        let is_lent =
            ranks.iter().filter(has_other_gpu).any(|rank| rank.cpus.intersects(&gpu.at.cpus));
        let mut own = ranks.iter().filter(|rank| has(rank, number));
        assert!(!is_lent || own.all(|rank| rank.cpus.is_subset(&gpu.at.cpus)), "GPU {number}");
    }
}

#[test]
#[ignore = "needs RANKWISE_TEST_DATA"]
fn every_captured_machine_obeys_the_default_rules() {
    for file in captured("topology") {
        let topology = rankwise_topology::load(&file).unwrap();
        let gpus = topology.gpus.len() as u32;
        for ranks in [1, 3, 5, 7, gpus / 2, gpus, 2 * gpus].into_iter().filter(|&ranks| ranks > 0) {
            let outcome = std::panic::catch_unwind(|| assert_default_rules(&topology, ranks));
            assert!(outcome.is_ok(), "{ranks} ranks on {file:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(1500))]
    #[test]
    fn any_whole_machine_obeys_the_default_rules(topology in any_machine(), ranks in 1..20u32) {
        assert_default_rules(&topology, ranks);
    }

    #[test]
    fn any_part_of_a_machine_obeys_the_default_rules(topology in any_allocation(), ranks in 1..20u32) {
        assert_default_rules(&topology, ranks);
    }

    #[test]
    fn no_request_leaves_the_pool_or_shares_without_need(
        topology in any_allocation(),
        ranks in 1..12u32,
        core_scope in prop::sample::select(vec![CoreScope::Near, CoreScope::Socket, CoreScope::All]),
        cores_per_rank in prop::option::of(1..5u32),
        gpus_per_rank in prop::option::of(0..3u32),
    ) {
        let request = Request { core_scope, cores_per_rank, gpus_per_rank, ..Request::default() };
        let gpus = topology.gpus.iter().filter(|gpu| gpu.accessible).count() as u32;
        let Ok(planned) = Planned::try_with(&topology, ranks, &request, "") else {
            prop_assert!(gpus_per_rank > Some(gpus));
            return Ok(());
        };
        assert_safe(&topology, &planned);
        let fits = cores_per_rank.filter(|each| (each * ranks) as usize <= topology.core_count(&topology.allowed.cpus));
        prop_assert!(fits == cores_per_rank || planned.warnings().contains(&Code::TooFewCores));
        for rank in &planned.ranks {
            prop_assert!(fits.is_none() || rank.threads == fits);
            prop_assert!(gpus_per_rank.is_none_or(|each| rank.gpus.len() == each as usize));
        }
        if core_scope == CoreScope::All && fits.is_none() {
            prop_assert_eq!(planned.ranks.iter().map(|rank| &rank.cpus).collect::<CpuSet>(), topology.allowed.cpus);
        }
    }
}

#[test]
fn near_keeps_to_the_gpus_numa_node_and_all_takes_the_other_socket_too() {
    let first_ranges = |core_scope, vars| {
        Planned::with(&dgx_a100(), 2, &Request { core_scope, ..Request::default() }, vars).cpus()
    };
    assert_eq!(
        first_ranges(CoreScope::Near, "CUDA_VISIBLE_DEVICES=0,1"),
        "48-55,176-183:56-63,184-191"
    );
    assert_eq!(
        first_ranges(CoreScope::Socket, "CUDA_VISIBLE_DEVICES=0,1"),
        "0-31,128-159:32-63,160-191"
    );
    assert_eq!(
        first_ranges(CoreScope::All, "CUDA_VISIBLE_DEVICES=0,1"),
        "0-31,64-95,128-159,192-223:32-63,96-127,160-191,224-255"
    );
}

#[test]
fn a_fixed_number_of_cores_that_leaves_the_gpus_side_says_so() {
    let with = |core_scope, cores| {
        Planned::with(
            &dgx_a100(),
            8,
            &Request { core_scope, cores_per_rank: Some(cores), ..Request::default() },
            "",
        )
        .warnings()
    };
    assert_eq!([with(CoreScope::Near, 8), with(CoreScope::Socket, 12)], [[]; 2]);
    assert_eq!(with(CoreScope::Near, 12), [Code::TooFewCores]);
}

#[test]
fn gpus_on_a_socket_that_the_job_lacks_count_as_much_as_the_others() {
    let mut topology = dgx_a100();
    topology.allowed.cpus = crate::cpus("0-63");
    assert_eq!(
        Planned::by_default(&topology, 4).each(|rank| rank.cpus.len().to_string()),
        "16:16:16:16"
    );
}

#[test]
fn cores_that_do_not_divide_among_the_gpus_still_divide_evenly_among_the_ranks() {
    let shares = |cpus, ranks| {
        let mut topology = dgx_a100();
        topology.allowed.cpus = crate::cpus(cpus);
        Planned::by_default(&topology, ranks).ranks.iter().map(|rank| rank.cpus.len()).collect_vec()
    };
    for (cpus, count) in [("48-51", 4), ("48-52", 5), ("48-54", 7), ("48-59", 12)] {
        for ranks in [2, 4] {
            let shares = shares(cpus, ranks);
            assert_eq!(shares.iter().sum::<usize>(), count);
            assert!(spread(shares.iter().copied()) <= 1, "{shares:?} on {cpus}");
        }
    }
}

#[test]
fn without_gpus_shares_follow_the_boundaries_where_they_stay_even() {
    let mut topology = Machine::new([2, 1, 1, 18, 1]).topology;
    assert_eq!(Planned::by_default(&topology, 3).cpus(), "0-11:12-23:24-35");
    topology.allowed.cpus = crate::cpus("2-35");
    assert_eq!(Planned::by_default(&topology, 2).cpus(), "2-17:18-35");
}

#[test]
fn more_ranks_than_cores_get_hardware_threads_of_their_own() {
    assert_eq!(Planned::by_default(&Machine::new([1, 1, 1, 2, 2]).topology, 3).cpus(), "0,2:1:3");
}
