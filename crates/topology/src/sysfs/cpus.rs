//! Cores, sockets and L3 caches.

use std::path::Path;

use rankwise_linux::{read_cache_bytes, read_cpus, read_value};
use rankwise_model::hardware::{Core, CpuSet, L3Group, Socket};

use super::numbered::numbered;

pub(super) fn cores(folder: &Path) -> Vec<Core> {
    let online: CpuSet = read_value(folder.join("online")).unwrap_or_else(|| {
        let is_online = |cpu: &u32| read_value(folder.join(format!("cpu{cpu}/online"))) != Some(0);
        numbered(folder, "cpu").into_iter().filter(is_online).collect()
    });
    let mut cores = Vec::new();
    let mut seen = CpuSet::default();
    for cpu in online.iter() {
        if !seen.contains(cpu) {
            let topology = folder.join(format!("cpu{cpu}/topology"));
            let siblings = read_cpus(&topology, "thread_siblings_list", "thread_siblings");
            let mut cpus = &siblings.unwrap_or_default() & &online;
            cpus.extend([cpu]);
            seen |= &cpus;
            cores.push(Core { cpus });
        }
    }
    cores
}

pub(super) fn sockets(folder: &Path, cores: &[Core]) -> Vec<Socket> {
    let mut sockets: Vec<Socket> = Vec::new();
    for (cpu, core) in first_cpus(cores) {
        if sockets.iter().any(|socket| socket.cpus.contains(cpu)) {
            continue;
        }
        let topology = folder.join(format!("cpu{cpu}/topology"));
        let siblings = read_cpus(&topology, "core_siblings_list", "core_siblings");
        // Some hypervisors give every socket the id -1.
        let id = read_value(topology.join("physical_package_id"))
            .unwrap_or(if siblings.is_some() { sockets.len() as u32 } else { 0 });
        match (siblings, sockets.iter_mut().find(|socket| socket.id == id)) {
            (None, Some(socket)) => socket.cpus |= &core.cpus,
            (siblings, _) => {
                sockets.push(Socket { id, cpus: siblings.unwrap_or(core.cpus.clone()) })
            }
        }
    }
    sockets
}

pub(super) fn l3_groups(folder: &Path, cores: &[Core]) -> Vec<L3Group> {
    let mut groups: Vec<L3Group> = Vec::new();
    for (cpu, _) in first_cpus(cores) {
        if !groups.iter().any(|group| group.cpus.contains(cpu)) {
            groups.extend(l3_group(&folder.join(format!("cpu{cpu}/cache"))));
        }
    }
    groups
}

fn l3_group(caches: &Path) -> Option<L3Group> {
    // The L3 is nearly always the fourth cache, after two L1 caches and one L2.
    let mut likeliest_first =
        [3, 2, 4, 1, 0].into_iter().map(|index| caches.join(format!("index{index}")));
    let cache = likeliest_first.find(|cache| read_value(cache.join("level")) == Some(3))?;
    Some(L3Group {
        cpus: read_cpus(&cache, "shared_cpu_list", "shared_cpu_map")?,
        bytes: read_cache_bytes(&cache),
    })
}

fn first_cpus(cores: &[Core]) -> impl Iterator<Item = (u32, &Core)> {
    cores.iter().filter_map(|core| Some((core.cpus.first()?, core)))
}
