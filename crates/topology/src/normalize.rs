//! Gives a topology from any source the properties that the planner relies on: every CPU is in one
//! core, one socket, and at most one NUMA node and L3 group, and every device has local CPUs.

use rankwise_model::hardware::{CpuSet, NodeSet, NumaNode, Socket, Topology, Vendor};

pub(crate) fn normalize(mut topology: Topology) -> Result<Topology, &'static str> {
    let cpus = topology.cpus();
    if cpus.is_empty() {
        return Err("the topology has no CPUs");
    }
    make_disjoint(&mut topology.cores, &cpus, |core| &mut core.cpus);
    topology.cores.retain(|core| !core.cpus.is_empty());
    make_disjoint(&mut topology.l3_groups, &cpus, |group| &mut group.cpus);
    topology.l3_groups.retain(|group| !group.cpus.is_empty());
    topology.l3_groups.sort_by_key(|group| group.cpus.first());
    normalize_sockets(&mut topology.sockets, &cpus);
    normalize_numa_nodes(&mut topology.numa_nodes, &cpus);
    sort_cores(&mut topology);
    normalize_devices(&mut topology, &cpus);

    let nodes: NodeSet = topology.numa_nodes.iter().map(|node| node.id).collect();
    let allowed = &mut topology.allowed;
    allowed.cpus = some_or_all(&allowed.cpus, &cpus);
    allowed.mems = Some(&allowed.mems & &nodes).filter(|mems| !mems.is_empty()).unwrap_or(nodes);
    Ok(topology)
}

/// Leaves each CPU in the first part that has it. Returns the CPUs that are in no part.
fn make_disjoint<T>(parts: &mut [T], cpus: &CpuSet, of: fn(&mut T) -> &mut CpuSet) -> CpuSet {
    let mut unclaimed = cpus.clone();
    for part in parts.iter_mut().map(of) {
        *part = &*part & &unclaimed;
        unclaimed = &unclaimed - part;
    }
    unclaimed
}

fn some_or_all(some: &CpuSet, all: &CpuSet) -> CpuSet {
    Some(some & all).filter(|some| !some.is_empty()).unwrap_or_else(|| all.clone())
}

fn normalize_sockets(sockets: &mut Vec<Socket>, cpus: &CpuSet) {
    let rest = make_disjoint(sockets, cpus, |socket| &mut socket.cpus);
    let id = sockets.iter().map(|socket| socket.id.saturating_add(1)).max().unwrap_or(0);
    sockets.push(Socket { id, cpus: rest });
    sockets.retain(|socket| !socket.cpus.is_empty());
    sockets.sort_by_key(|socket| socket.cpus.first());
}

fn normalize_numa_nodes(nodes: &mut Vec<NumaNode>, cpus: &CpuSet) {
    make_disjoint(nodes, cpus, |node| &mut node.cpus);
    // Grace Hopper keeps dozens of empty nodes ready for MIG.
    nodes.retain(|node| !node.cpus.is_empty() || node.memory_bytes.is_some_and(|bytes| bytes > 0));
    nodes.sort_by_key(|node| node.id);
    nodes.dedup_by_key(|node| node.id);
    if nodes.is_empty() {
        nodes.push(NumaNode { id: 0, cpus: cpus.clone(), memory_bytes: None, distances: vec![] });
    }
    let ids: NodeSet = nodes.iter().map(|node| node.id).collect();
    for node in nodes {
        node.distances.retain(|(to, _)| ids.contains(to));
    }
}

fn sort_cores(Topology { cores, sockets, numa_nodes, l3_groups, .. }: &mut Topology) {
    cores.sort_by_cached_key(|core| {
        let holds_it = |cpus: &CpuSet| core.cpus.first().is_some_and(|cpu| cpus.contains(cpu));
        (
            sockets.iter().position(|socket| holds_it(&socket.cpus)),
            numa_nodes.iter().position(|node| holds_it(&node.cpus)),
            l3_groups.iter().position(|group| holds_it(&group.cpus)),
            core.cpus.first(),
        )
    });
}

fn normalize_devices(Topology { gpus, nics, interfaces, .. }: &mut Topology, cpus: &CpuSet) {
    for at in gpus.iter_mut().map(|gpu| &mut gpu.at).chain(nics.iter_mut().map(|nic| &mut nic.at)) {
        at.cpus = some_or_all(&at.cpus, cpus);
    }
    // Level Zero puts an integrated GPU, which is on bus 0, last.
    gpus.sort_by_key(|gpu| (gpu.vendor, gpu.vendor == Vendor::Intel && gpu.at.pci.bus == 0));
    // AMD's partitions can share one UUID, which then identifies none of them.
    let uuids: Vec<_> = gpus.iter().filter_map(|gpu| gpu.uuid.clone()).collect();
    for gpu in gpus {
        gpu.uuid.take_if(|uuid| uuids.iter().filter(|other| *other == uuid).count() > 1);
    }
    nics.sort_by_key(|nic| nic.at.pci);
    interfaces.sort();
}
