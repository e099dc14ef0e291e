//! Real machines, with hwloc as the oracle.

use std::path::Path;
use std::process::Command;

use rankwise_linux::Sysroot;
use rankwise_model::hardware::{CpuSet, Topology};
use rankwise_testkit::{captured, captured_file};

/// Returns the sorted CPU sets of the objects that lstopo finds of one type.
fn lstopo(root: &Path, kind: &str, flags: &[&str]) -> Vec<CpuSet> {
    let mut lstopo = Command::new("lstopo-no-graphics");
    lstopo.args(["--only", kind, "--cpuset-only"]).args(flags);
    let output = lstopo.env("HWLOC_FSROOT", root).env("HWLOC_COMPONENTS", "-x86").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    sorted(text.lines().map(|line| CpuSet::from_mask(line.rsplit(' ').next().unwrap()).unwrap()))
}

fn sorted(sets: impl IntoIterator<Item = CpuSet>) -> Vec<CpuSet> {
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort();
    sets
}

fn devices(topology: &Topology) -> Vec<String> {
    let gpus = topology.gpus.iter().map(|gpu| ("GPU", &gpu.at));
    let all = gpus.chain(topology.nics.iter().map(|nic| (&*nic.name, &nic.at)));
    all.map(|(name, at)| format!("{name} {} {}", at.pci, at.cpus)).collect()
}

#[test]
#[ignore = "needs lstopo and RANKWISE_TEST_DATA"]
fn every_captured_sysfs_agrees_with_lstopo() {
    for archive in captured("sysfs") {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            Command::new("tar")
                .arg("xf")
                .arg(&archive)
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        let inner = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let root =
            inner.chain([folder.path().to_owned()]).find(|r| r.join("sys").exists()).unwrap();
        let read = rankwise_topology::read(&Sysroot::at(&root)).unwrap();

        let levels: [(_, Vec<_>); 4] = [
            ("Package", read.sockets.iter().map(|part| part.cpus.clone()).collect()),
            ("NUMANode", read.numa_nodes.iter().map(|part| part.cpus.clone()).collect()),
            ("L3Cache", read.l3_groups.iter().map(|part| part.cpus.clone()).collect()),
            ("Core", read.cores.iter().map(|part| part.cpus.clone()).collect()),
        ];
        for (kind, sets) in levels {
            let mut expected = lstopo(&root, kind, &["--disallowed"]);
            // One mask of a socket and one of a cache contradict their lists, and hwloc drops both.
            if archive.ends_with("40intel64-4n10c+pci-conflicts.tar.bz2") && expected.len() == 3 {
                expected.push(&read.cpus() - &expected.iter().collect());
            }
            assert_eq!(sorted(sets), sorted(expected), "{kind} of {archive:?}");
        }
        let allowed: CpuSet = lstopo(&root, "PU", &[]).iter().collect();
        assert_eq!(read.allowed.cpus, allowed, "{archive:?}");

        // The devices, through the XML that lstopo writes of the same machine.
        let xml = folder.path().join("lstopo.xml");
        let mut export = Command::new("lstopo-no-graphics");
        export
            .arg("--disallowed")
            .arg(&xml)
            .env("HWLOC_FSROOT", &root)
            .env("HWLOC_COMPONENTS", "-x86");
        assert!(export.output().unwrap().status.success());
        let exported = rankwise_topology::load(&xml).unwrap();
        assert_eq!(read.allowed, exported.allowed, "{archive:?}");
        // hwloc passes over functions whose vendor was not captured; the driver's folder names them.
        if !root.join("proc/driver/nvidia").exists() {
            assert_eq!(devices(&read), devices(&exported), "{archive:?}");
        }
    }
}

#[test]
#[ignore = "needs RANKWISE_TEST_DATA"]
fn captured_xml_gives_each_machines_known_parts() {
    // The numbers of sockets, NUMA nodes, cores, threads, GPUs and NICs.
    for (name, counts) in [
        ("aurora-cut-composite.xml", [2, 2, 8, 8, 8, 0]),
        ("aurora-cut-flat.xml", [2, 2, 8, 8, 8, 0]),
        ("aws-p5.48xl.xml", [2, 2, 96, 96, 8, 32]),
        ("corona.xml", [2, 8, 48, 96, 4, 1]),
        ("dgx2-v3.xml", [2, 2, 4, 4, 16, 0]),
        ("knl-snc4-flat-v1.xml", [1, 8, 68, 272, 0, 2]),
        ("no-numa-nodes.xml", [1, 1, 4, 4, 0, 1]),
        ("rzansel-v1.xml", [2, 6, 44, 176, 4, 4]),
        ("summit.xml", [2, 2, 42, 168, 6, 4]),
        ("tioga.xml", [1, 4, 64, 128, 8, 4]),
        ("tuolumne-mi300a-cpx.xml", [4, 4, 96, 192, 24, 4]),
        ("turin-h200-drm.xml", [2, 8, 128, 256, 4, 6]),
    ] {
        let t = rankwise_topology::load(&captured_file("topology", name)).unwrap();
        let found = [
            t.sockets.len(),
            t.numa_nodes.len(),
            t.cores.len(),
            t.cpus().len(),
            t.gpus.len(),
            t.nics.len(),
        ];
        assert_eq!(found, counts, "{name}");
    }
    let corona = rankwise_topology::load(&captured_file("topology", "corona-p2.xml")).unwrap();
    let buses: Vec<_> = corona.gpus.iter().map(|gpu| gpu.at.pci.bus).collect();
    assert_eq!(buses, [0x63, 0x43, 0x03, 0x27, 0xe3, 0xc3, 0x83, 0xa3], "ROCm's order");
}
