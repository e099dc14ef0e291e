//! The vendors' variables that choose GPUs: what they mean, and how to write them.

use itertools::Itertools;
use rankwise_model::env::Env;
use rankwise_model::hardware::{Gpu, GpuRef, Topology, Vendor};

use crate::EnvChanges;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const ORDINAL: &str = "GPU_DEVICE_ORDINAL";
const ZE: &str = "ZE_AFFINITY_MASK";
const ZE_HIERARCHY: &str = "ZE_FLAT_DEVICE_HIERARCHY";

/// One vendor's GPUs under one process's variables.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub topology: &'a Topology,
    pub env: &'a Env,
    pub vendor: Vendor,
}

impl<'a> View<'a> {
    /// Of the vendor whose GPUs the process can open; without any, of the one that its variables name.
    pub(crate) fn new(topology: &'a Topology, env: &'a Env) -> Self {
        let best = topology.gpus.iter().min_by_key(|gpu| (!gpu.accessible, gpu.vendor));
        let vendor = best.map(|gpu| gpu.vendor).unwrap_or_else(|| {
            // Slurm sets every vendor's variable, whatever the hardware is.
            let is_slurms = env.has("SLURM_GPUS_ON_NODE") && env.has(CUDA);
            if !is_slurms && (env.has(ROCR) || env.has(HIP)) {
                Vendor::Amd
            } else if env.has(ZE) && !env.has(CUDA) {
                Vendor::Intel
            } else {
                Vendor::Nvidia
            }
        });
        Self { topology, env, vendor }
    }

    pub(crate) fn variable(self) -> &'static str {
        match self.vendor {
            Vendor::Nvidia => CUDA,
            Vendor::Amd => ROCR,
            Vendor::Intel => ZE,
        }
    }

    /// All of the vendor's GPUs on the node, also other jobs'.
    pub(crate) fn on_node(self) -> impl Iterator<Item = &'a Gpu> + Clone {
        self.topology.gpus.iter().filter(move |gpu| gpu.vendor == self.vendor)
    }

    /// What the runtime shows where no variable is set. Numbers count only what it can open.
    pub(crate) fn accessible(self) -> Vec<GpuRef> {
        let gpus = self.on_node().filter(|gpu| gpu.accessible).collect_vec();
        let has_mig = gpus.iter().any(|gpu| gpu.is_mig());
        let cards = gpus.iter().map(|gpu| gpu.at.pci).dedup().collect_vec();
        let name = |(number, gpu): (usize, &&Gpu)| {
            let card = cards.iter().position(|&pci| pci == gpu.at.pci).unwrap_or(0);
            match (&gpu.uuid, gpu.part) {
                (Some(uuid), _) if has_mig => gpu.named(uuid),
                (_, Some(tile)) if self.counts_cards() => gpu.named(format!("{card}.{tile}")),
                _ if self.counts_cards() => gpu.named(card),
                _ => gpu.named(number),
            }
        };
        gpus.iter().enumerate().map(name).collect()
    }

    /// The GPUs that whoever set the variables meant; `None` where none is set.
    pub(crate) fn meant(self) -> Option<Vec<GpuRef>> {
        self.filtered(|value| Some(value) != self.env.get(ROCR))
    }

    /// The GPUs that the runtime shows.
    pub(crate) fn effective(self) -> Vec<GpuRef> {
        self.filtered(|_| true).unwrap_or_else(|| self.accessible())
    }

    /// The variables that choose from what AMD's first one has left.
    pub(crate) fn second_filters(self) -> impl Iterator<Item = (&'static str, &'a str)> {
        let value = move |name| Some((name, self.env.get(name)?));
        let filters = [value(ORDINAL), value(HIP).or(value(CUDA))];
        filters.into_iter().flatten().filter(move |_| self.vendor == Vendor::Amd)
    }

    fn filtered(self, applies: impl Fn(&str) -> bool) -> Option<Vec<GpuRef>> {
        let first = self.env.get(self.variable());
        let first = first.filter(|list| self.vendor != Vendor::Intel || !list.is_empty());
        let mut gpus = first.map(|list| self.resolve(list));
        let seconds = self.second_filters().map(|(_, list)| list).filter(|list| applies(list));
        for list in seconds.dedup() {
            gpus = Some(match gpus {
                None => self.resolve(list),
                Some(left) => entries(list)
                    .map_while(|e| left.get(e.parse::<usize>().ok()?).cloned())
                    .collect(),
            });
        }
        gpus
    }

    /// A list ends at its first entry that names nothing.
    pub(crate) fn resolve(self, list: &str) -> Vec<GpuRef> {
        let accessible = self.accessible();
        let found = entries(list).map_while(|entry| {
            Some(self.find(entry, &accessible)).filter(|found| !found.is_empty())
        });
        found.flatten().unique_by(GpuRef::identity).collect()
    }

    fn find(self, entry: &str, accessible: &[GpuRef]) -> Vec<GpuRef> {
        let is_uuid = entry.starts_with("GPU-") || entry.starts_with("MIG-");
        let is_number = entry.split('.').all(|digits| digits.parse::<u32>().is_ok());
        let unlocated = vec![GpuRef::unlocated(entry)];
        if is_uuid {
            let has_it =
                |gpu: &&GpuRef| gpu.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(entry));
            let cannot_tell =
                entry.starts_with("MIG-") || self.on_node().all(|gpu| gpu.uuid.is_none());
            return match accessible.iter().filter(has_it).exactly_one() {
                Ok(gpu) => vec![GpuRef { name: entry.to_owned(), ..gpu.clone() }],
                Err(_) if cannot_tell => unlocated,
                Err(_) => Vec::new(),
            };
        }
        if is_number && (self.on_node().next().is_none() || self.order_is_unknown()) {
            return unlocated;
        }
        if self.vendor == Vendor::Nvidia {
            let mut cards = accessible.iter().dedup_by(|a, b| a.pci == b.pci);
            return entry
                .parse()
                .ok()
                .and_then(|number| cards.nth(number))
                .cloned()
                .into_iter()
                .collect();
        }
        // A card's number names all its tiles.
        let is_named =
            |gpu: &&GpuRef| gpu.name == entry || gpu.name.split('.').next() == Some(entry);
        accessible.iter().filter(is_named).cloned().collect()
    }

    fn counts_cards(self) -> bool {
        self.vendor == Vendor::Intel && self.env.get(ZE_HIERARCHY) == Some("COMPOSITE")
    }

    /// Unless told otherwise CUDA counts the fastest first, and only it knows which that is.
    fn order_is_unknown(self) -> bool {
        self.vendor == Vendor::Nvidia
            && self.env.has(CUDA)
            && self.env.get(CUDA_ORDER) != Some("PCI_BUS_ID")
            && !self.env.has("SLURM_JOB_ID")
            && !self.on_node().filter_map(|gpu| gpu.model.as_ref()).all_equal()
    }

    /// Makes the runtime show exactly the GPUs of these names, in this order.
    pub(crate) fn select(self, names: &[&str], changes: &mut EnvChanges) {
        let inherited = self.env.get(self.variable());
        for other in [CUDA, ROCR, HIP, ORDINAL, ZE] {
            let is_copy = self.env.has(other) && self.env.get(other) == inherited;
            let would_filter = self.vendor == Vendor::Amd && other != ZE && self.env.has(other);
            if is_copy || would_filter {
                changes.remove(other);
            }
        }
        changes
            .set(self.variable(), if names.is_empty() { "-1".to_owned() } else { names.join(",") });
        match self.vendor {
            Vendor::Nvidia if !self.order_is_unknown() => changes.set(CUDA_ORDER, "PCI_BUS_ID"),
            Vendor::Intel if !self.env.has(ZE_HIERARCHY) => changes.set(ZE_HIERARCHY, "FLAT"),
            _ => {}
        }
    }
}

/// What makes a child see these GPUs and no others.
pub fn restrict_visible_gpus<'a>(
    topology: &Topology,
    env: &Env,
    gpus: impl Iterator<Item = &'a GpuRef>,
) -> EnvChanges {
    let mut changes = EnvChanges::default();
    View::new(topology, env).select(&gpus.map(|gpu| &*gpu.name).collect_vec(), &mut changes);
    changes
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}
