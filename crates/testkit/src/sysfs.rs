//! Writes a topology as the kernel and the drivers would show it, for `RANKWISE_SYSROOT`.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use rankwise_model::hardware::{Attachment, CpuSet, Fabric, Gpu, Nic, Topology, Vendor, ranges};

const BRIDGE: u32 = 0x060400;

pub fn write_sysfs(topology: &Topology, root: &Path) {
    let files = Files(root);
    files.cpus(topology);
    files.memory(topology);
    for (number, gpu) in topology.gpus.iter().enumerate() {
        files.gpu(number, gpu);
    }
    for nic in &topology.nics {
        files.nic(nic);
    }
    for interface in &topology.interfaces {
        files.put(format!("sys/class/net/{interface}/operstate"), "up");
    }
    files.put("dev/null", "");
    files.put("proc/self/cpuset", "/job");
    files.put("proc/mounts", "cgroup2 /sys/fs/cgroup cgroup2 rw 0 0");
    files.put("sys/fs/cgroup/job/cpuset.cpus.effective", &topology.allowed.cpus);
    files.put("sys/fs/cgroup/job/cpuset.mems.effective", ranges(topology.allowed.mems.clone()));
}

struct Files<'a>(&'a Path);

impl Files<'_> {
    fn put(&self, file: impl AsRef<Path>, value: impl Display) {
        let file = self.0.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{value}\n")).unwrap();
    }

    fn cpus(&self, topology: &Topology) {
        self.put("sys/devices/system/cpu/online", topology.cpus());
        let put_for_cpus = |cpus: &CpuSet, file: &str, value: &dyn Display| {
            for cpu in cpus.iter() {
                self.put(format!("sys/devices/system/cpu/cpu{cpu}/{file}"), value);
            }
        };
        for core in &topology.cores {
            put_for_cpus(&core.cpus, "topology/thread_siblings_list", &core.cpus);
        }
        for socket in &topology.sockets {
            put_for_cpus(&socket.cpus, "topology/core_siblings_list", &socket.cpus);
            put_for_cpus(&socket.cpus, "topology/physical_package_id", &socket.id);
        }
        for group in &topology.l3_groups {
            for (index, level) in [1, 1, 2, 3].iter().enumerate() {
                put_for_cpus(&group.cpus, &format!("cache/index{index}/level"), level);
            }
            put_for_cpus(&group.cpus, "cache/index3/shared_cpu_list", &group.cpus);
            put_for_cpus(
                &group.cpus,
                "cache/index3/size",
                &format!("{}K", group.bytes.unwrap_or(0) >> 10),
            );
        }
    }

    fn memory(&self, topology: &Topology) {
        for node in &topology.numa_nodes {
            let folder = format!("sys/devices/system/node/node{}", node.id);
            let distances: Vec<_> = node.distances.iter().map(|(_, far)| far.to_string()).collect();
            let kibibytes = node.memory_bytes.unwrap_or(0) >> 10;
            self.put(format!("{folder}/cpulist"), &node.cpus);
            self.put(format!("{folder}/distance"), distances.join(" "));
            self.put(
                format!("{folder}/meminfo"),
                format!("Node {} MemTotal: {kibibytes} kB", node.id),
            );
        }
    }

    /// Writes a PCI function and the bridges above it, and returns the function's folder.
    fn function(&self, at: &Attachment, class: u32, vendor: u16) -> String {
        let mut folder = "devices".to_owned();
        fs::create_dir_all(self.0.join("sys/bus/pci/devices")).unwrap();
        for (name, class) in at
            .bridges
            .iter()
            .map(|bridge| (bridge.clone(), BRIDGE))
            .chain([(at.pci.to_string(), class)])
        {
            folder += &format!("/{name}");
            let link = self.0.join("sys/bus/pci/devices").join(&name);
            if !name.starts_with("pci") && !link.is_symlink() {
                symlink(format!("../../../{folder}"), link).unwrap();
                self.put(format!("sys/{folder}/class"), format!("{class:#08x}"));
                if class == BRIDGE {
                    self.put(format!("sys/bus/pci/drivers/pcieport/{name}"), "");
                }
            }
        }
        self.put(format!("sys/{folder}/vendor"), format!("{vendor:#06x}"));
        self.put(format!("sys/{folder}/device"), "0x0001");
        self.put(format!("sys/{folder}/local_cpulist"), &at.cpus);
        format!("sys/{folder}")
    }

    fn gpu(&self, number: usize, gpu: &Gpu) {
        let pci = gpu.at.pci;
        let model = gpu.model.as_deref().unwrap_or_default();
        let uuid = gpu.uuid.as_deref().unwrap_or_default();
        let file = gpu.device_file.as_deref().unwrap();
        let minor = file.trim_start_matches(|letter: char| !letter.is_ascii_digit());
        if gpu.accessible {
            self.put(&file[1..], "");
        }
        if gpu.vendor == Vendor::Nvidia {
            self.function(&gpu.at, 0x030200, 0x10de);
            let text =
                format!("Model: \t\t {model}\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}");
            return self.put(format!("proc/driver/nvidia/gpus/{pci}/information"), text);
        }
        let vendor = if gpu.vendor == Vendor::Amd { 0x1002 } else { 0x8086 };
        let folder = self.function(&gpu.at, 0x038000, vendor);
        self.put(format!("{folder}/drm/renderD{minor}/dev"), format!("226:{minor}"));
        self.put(format!("{folder}/product_name"), model);
        if gpu.vendor == Vendor::Intel {
            return self.put(format!("{folder}/tile{}/addr_range", gpu.part.unwrap_or(0)), "");
        }
        let location = u32::from(pci.bus) << 8 | gpu.part.unwrap_or(0);
        let id = u64::from_str_radix(uuid.trim_start_matches("GPU-"), 16).unwrap_or(0);
        let text = format!(
            "simd_count 440\nlocation_id {location}\ndomain 0\ndrm_render_minor {minor}\nunique_id {id}"
        );
        self.put("sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\nlocation_id 0");
        self.put(format!("sys/class/kfd/kfd/topology/nodes/{}/properties", number + 1), text);
    }

    fn nic(&self, nic: &Nic) {
        if nic.fabric == Fabric::Slingshot {
            return self.put(
                format!("{}/cxi/{}/dev", self.function(&nic.at, 0x020000, 0x17db), nic.name),
                "",
            );
        }
        let (class, layer) = if nic.fabric == Fabric::Roce {
            (0x020000, "Ethernet")
        } else {
            (0x020700, "InfiniBand")
        };
        let folder = self.function(&nic.at, class, 0x15b3);
        for port in &nic.ports {
            let folder = format!("{folder}/infiniband/{}/ports/{}", nic.name, port.number);
            self.put(format!("{folder}/link_layer"), layer);
            self.put(format!("{folder}/state"), if port.usable { "4: ACTIVE" } else { "1: DOWN" });
            self.put(
                format!("{folder}/rate"),
                format!("{} Gb/sec (4X)", port.gbit_per_s.unwrap_or(10)),
            );
            self.put(
                format!("{folder}/gids/0"),
                format!("{}:0000:0000:0000:0001", port.subnet.as_deref().unwrap_or_default()),
            );
        }
    }
}
