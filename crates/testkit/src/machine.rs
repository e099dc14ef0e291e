//! Builds a topology in a few lines.

use rankwise_model::hardware::{
    Allowed, Attachment, Core, CpuSet, Fabric, Gpu, L3Group, Nic, NumaNode, PciAddress, Port,
    Socket, Topology, Vendor,
};

#[derive(Debug, Clone)]
pub struct Machine {
    pub topology: Topology,
}

impl Machine {
    /// Builds a machine from the numbers of sockets, NUMA nodes per socket, L3 groups per NUMA node,
    /// cores per L3 group, and hardware threads per core. Sibling threads are numbered far apart.
    pub fn new(counts: [u32; 5]) -> Self {
        let cores: u32 = counts[..4].iter().product();
        Self::numbered(counts, |core, thread| core + thread * cores)
    }

    /// Builds the same machine with sibling threads numbered (0,1), (2,3) and so on.
    pub fn with_adjacent_siblings(counts: [u32; 5]) -> Self {
        Self::numbered(counts, |core, thread| core * counts[4] + thread)
    }

    fn numbered(counts: [u32; 5], cpu: impl Fn(u32, u32) -> u32) -> Self {
        let cpu = &cpu;
        let level = |depth: usize| {
            let parts: u32 = counts[..depth].iter().product();
            let cores: u32 = counts[depth..4].iter().product();
            (0..parts).map(move |id| {
                let threads = |core| (0..counts[4]).map(move |thread| cpu(core, thread));
                (id, (id * cores..(id + 1) * cores).flat_map(threads).collect::<CpuSet>())
            })
        };
        let distance = |from: u32, to: u32| match (from == to, from / counts[1] == to / counts[1]) {
            (true, _) => 10,
            (_, true) => 12,
            _ => 32,
        };
        let node = |(id, cpus)| NumaNode {
            id,
            cpus,
            memory_bytes: Some(64 << 30),
            distances: level(2).map(|(to, _)| (to, distance(id, to))).collect(),
        };
        let mut topology = Topology {
            sockets: level(1).map(|(id, cpus)| Socket { id, cpus }).collect(),
            numa_nodes: level(2).map(node).collect(),
            l3_groups: level(3).map(|(_, cpus)| L3Group { cpus, bytes: Some(32 << 20) }).collect(),
            cores: level(4).map(|(_, cpus)| Core { cpus }).collect(),
            interfaces: vec!["eth0".to_owned(), "lo".to_owned()],
            ..Topology::default()
        };
        topology.allowed =
            Allowed { cpus: topology.cpus(), mems: level(2).map(|node| node.0).collect() };
        Self { topology }
    }

    /// Adds a GPU on each of `buses`, behind the switch on bus `switch`, local to NUMA node `node`.
    #[must_use]
    pub fn gpus(mut self, vendor: Vendor, node: usize, switch: u8, buses: &[u8]) -> Self {
        for &bus in buses {
            let number = self.topology.gpus.len();
            let (uuid, device_file) = match vendor {
                Vendor::Nvidia => (
                    format!("GPU-{bus:08x}-0000-0000-0000-000000000000"),
                    format!("/dev/nvidia{number}"),
                ),
                _ => (
                    format!("GPU-{:016x}", 0xa00 + u32::from(bus)),
                    format!("/dev/dri/renderD{}", 128 + number),
                ),
            };
            self.topology.gpus.push(Gpu {
                model: Some(format!("{vendor} Test")),
                uuid: (vendor != Vendor::Intel).then_some(uuid),
                device_file: Some(device_file),
                ..Gpu::new(vendor, self.attachment(node, switch, bus))
            });
        }
        self
    }

    /// Adds InfiniBand cards, each given as (number in `mlx5_N`, bus).
    #[must_use]
    pub fn hcas(mut self, node: usize, switch: u8, cards: &[(u32, u8)]) -> Self {
        for &(number, bus) in cards {
            let subnet = Some("fe80:0000:0000:0000".to_owned());
            self.topology.nics.push(Nic {
                name: format!("mlx5_{number}"),
                at: self.attachment(node, switch, bus),
                fabric: Fabric::InfiniBand,
                ports: vec![Port { number: 1, usable: true, gbit_per_s: Some(200), subnet }],
                pcie_gbit_per_s: None,
            });
        }
        self.topology.nics.sort_by_key(|nic| nic.at.pci);
        self
    }

    pub fn attachment(&self, node: usize, switch: u8, bus: u8) -> Attachment {
        let upstream = format!("0000:{switch:02x}:00.0");
        let downstream = format!("0000:{switch:02x}:{:02x}.1", bus % 32);
        Attachment {
            pci: PciAddress { domain: 0, bus, device: 0, function: 0 },
            cpus: self.topology.numa_nodes[node].cpus.clone(),
            bridges: vec![format!("pci0000:{switch:02x}"), upstream, downstream],
        }
    }
}
