//! Reads and writes `CUDA_VISIBLE_DEVICES` and the other vendors' variables that select GPUs.

use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::hardware::{Gpu, GpuRef, Topology, Vendor};

use crate::env_changes::EnvChanges;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const ORDINAL: &str = "GPU_DEVICE_ORDINAL";
const ZE: &str = "ZE_AFFINITY_MASK";
const ZE_HIERARCHY: &str = "ZE_FLAT_DEVICE_HIERARCHY";

/// One vendor's GPUs, as a process with a given environment sees them.
#[derive(Clone, Copy)]
pub(crate) struct GpuView<'a> {
    topology: &'a Topology,
    pub env: &'a Env,
    pub vendor: Vendor,
}

impl<'a> GpuView<'a> {
    /// Takes the vendor whose GPUs the process can open. On a node without GPUs, the variables decide.
    pub(crate) fn new(topology: &'a Topology, env: &'a Env) -> Self {
        let best = topology.gpus.iter().min_by_key(|gpu| (!gpu.accessible, gpu.vendor));
        let vendor = best.map(|gpu| gpu.vendor).unwrap_or_else(|| {
            // Slurm sets every vendor's variable, whatever the hardware is.
            let is_set_by_slurm = env.has("SLURM_GPUS_ON_NODE") && env.has(CUDA);
            if !is_set_by_slurm && (env.has(ROCR) || env.has(HIP)) {
                Vendor::Amd
            } else if env.has(ZE) && !env.has(CUDA) {
                Vendor::Intel
            } else {
                Vendor::Nvidia
            }
        });
        Self { topology, env, vendor }
    }

    /// Returns the name of the vendor's main variable.
    pub(crate) fn variable(self) -> &'static str {
        match self.vendor {
            Vendor::Nvidia => CUDA,
            Vendor::Amd => ROCR,
            Vendor::Intel => ZE,
        }
    }

    /// Returns all of the vendor's GPUs on the node, including those of other jobs.
    pub(crate) fn on_node(self) -> impl Iterator<Item = &'a Gpu> + Clone {
        self.topology.gpus.iter().filter(move |gpu| gpu.vendor == self.vendor)
    }

    /// Returns the GPUs that the runtime shows if no variable is set. It numbers only those that the
    /// process can open.
    pub(crate) fn accessible(self) -> Vec<GpuRef> {
        let gpus = self.on_node().filter(|gpu| gpu.accessible).collect_vec();
        let has_mig = gpus.iter().any(|gpu| gpu.is_mig());
        let cards = gpus.iter().map(|gpu| gpu.at.pci).dedup().collect_vec();
        let name = |(index, gpu): (usize, &&Gpu)| {
            let card = cards.iter().position(|&pci| pci == gpu.at.pci).unwrap_or(0);
            match (&gpu.uuid, gpu.part) {
                (Some(uuid), _) if has_mig => gpu.named(uuid),
                (_, Some(tile)) if self.numbers_cards() => gpu.named(format!("{card}.{tile}")),
                _ if self.numbers_cards() => gpu.named(card),
                _ => gpu.named(index),
            }
        };
        gpus.iter().enumerate().map(name).collect()
    }

    /// Returns the GPUs that the variables are meant to select, or `None` if none is set. Slurm
    /// copies one list into all variables, which is not meant to filter twice.
    pub(crate) fn requested(self) -> Option<Vec<GpuRef>> {
        self.apply_filters(self.env.get(ROCR))
    }

    /// Returns the GPUs that the runtime really shows.
    pub(crate) fn visible(self) -> Vec<GpuRef> {
        self.apply_filters(None).unwrap_or_else(|| self.accessible())
    }

    /// Returns the names and values of the variables that AMD's runtime applies after the main one.
    pub(crate) fn secondary_filters(self) -> Vec<(&'static str, &'a str)> {
        if self.vendor != Vendor::Amd {
            return Vec::new();
        }
        let read = |name| Some((name, self.env.get(name)?));
        read(ORDINAL).into_iter().chain(read(HIP).or(read(CUDA))).collect()
    }

    /// Applies the main variable, and then each secondary one whose value is not `ignored`.
    fn apply_filters(self, ignored: Option<&str>) -> Option<Vec<GpuRef>> {
        let mut gpus = match self.env.get(self.variable()) {
            // Level Zero treats an empty mask as unset.
            Some("") if self.vendor == Vendor::Intel => None,
            list => list.map(|list| self.resolve(list)),
        };
        let lists = self.secondary_filters().into_iter().map(|(_, list)| list);
        for list in lists.filter(|&list| Some(list) != ignored).dedup() {
            gpus = Some(match gpus {
                None => self.resolve(list),
                Some(remaining) => entries(list)
                    .map_while(|index| remaining.get(index.parse::<usize>().ok()?).cloned())
                    .collect(),
            });
        }
        gpus
    }

    /// Returns the GPUs in a list. As in the runtimes, the list ends at its first invalid entry.
    pub(crate) fn resolve(self, list: &str) -> Vec<GpuRef> {
        let accessible = self.accessible();
        let matches = entries(list).map(|entry| self.resolve_entry(entry, &accessible));
        matches.take_while(|gpus| !gpus.is_empty()).flatten().unique_by(GpuRef::identity).collect()
    }

    fn resolve_entry(self, entry: &str, accessible: &[GpuRef]) -> Vec<GpuRef> {
        if entry.starts_with("GPU-") || entry.starts_with("MIG-") {
            let has_prefix =
                |gpu: &&GpuRef| gpu.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(entry));
            let may_be_unlisted =
                entry.starts_with("MIG-") || self.on_node().all(|gpu| gpu.uuid.is_none());
            return match accessible.iter().filter(has_prefix).exactly_one() {
                Ok(gpu) => vec![GpuRef { name: entry.to_owned(), ..gpu.clone() }],
                Err(_) if may_be_unlisted => vec![GpuRef::unlocated(entry)],
                Err(_) => Vec::new(),
            };
        }
        let is_index = entry.split('.').all(|digits| digits.parse::<u32>().is_ok());
        if is_index && (self.on_node().next().is_none() || self.order_is_unknown()) {
            return vec![GpuRef::unlocated(entry)];
        }
        if self.vendor == Vendor::Nvidia {
            let mut cards = accessible.iter().dedup_by(|a, b| a.pci == b.pci);
            return Vec::from_iter(entry.parse().ok().and_then(|index| cards.nth(index)).cloned());
        }
        // A card's index selects all of its tiles.
        let is_selected =
            |gpu: &&GpuRef| gpu.name == entry || gpu.name.split('.').next() == Some(entry);
        accessible.iter().filter(is_selected).cloned().collect()
    }

    /// Returns whether Level Zero numbers whole cards, and writes their tiles as `card.tile`.
    fn numbers_cards(self) -> bool {
        self.vendor == Vendor::Intel && self.env.get(ZE_HIERARCHY) == Some("COMPOSITE")
    }

    /// By default CUDA numbers the fastest GPU first, and only CUDA knows which model that is.
    fn order_is_unknown(self) -> bool {
        self.vendor == Vendor::Nvidia
            && self.env.has(CUDA)
            && self.env.get(CUDA_ORDER) != Some("PCI_BUS_ID")
            && !self.env.has("SLURM_JOB_ID")
            && !self.on_node().filter_map(|gpu| gpu.model.as_ref()).all_equal()
    }

    /// Makes the runtime show exactly the GPUs with these names, in this order.
    pub(crate) fn select(self, names: &[&str], changes: &mut EnvChanges) {
        let inherited = self.env.get(self.variable());
        for other in [CUDA, ROCR, HIP, ORDINAL, ZE] {
            let would_filter = self.vendor == Vendor::Amd && other != ZE;
            if self.env.has(other) && (would_filter || self.env.get(other) == inherited) {
                changes.unset(other);
            }
        }
        let list = if names.is_empty() { "-1".to_owned() } else { names.join(",") };
        changes.set(self.variable(), list);
        match self.vendor {
            Vendor::Nvidia if !self.order_is_unknown() => changes.set(CUDA_ORDER, "PCI_BUS_ID"),
            Vendor::Intel if !self.env.has(ZE_HIERARCHY) => changes.set(ZE_HIERARCHY, "FLAT"),
            _ => {}
        }
    }
}

/// Returns the changes to `env` that make a child process see `gpus` and no others.
pub fn restrict_visible_gpus<'a>(
    topology: &Topology,
    env: &Env,
    gpus: impl Iterator<Item = &'a GpuRef>,
) -> EnvChanges {
    let mut changes = EnvChanges::default();
    GpuView::new(topology, env).select(&gpus.map(|gpu| &*gpu.name).collect_vec(), &mut changes);
    changes
}

/// Returns the GPUs that ROCm's OpenCL lists, in its order. It does not read HIP's variables.
pub fn amd_gpus_in_opencl(topology: &Topology, env: &Env) -> Vec<GpuRef> {
    let env = env.pairs().filter(|(name, _)| [ROCR, ORDINAL].contains(name)).collect();
    GpuView { topology, env: &env, vendor: Vendor::Amd }.visible()
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}
