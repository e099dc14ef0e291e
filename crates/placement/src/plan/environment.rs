//! The variables that carry a binding to the program.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::binding::Binding;
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{Fabric, GpuRef, Vendor};

use super::{Plan, Planner};
use crate::pool::GpuShare;
use crate::request::NicName;
use crate::{GpuNames, Visibility};

pub(crate) const UCX_DEVICES: &str = "UCX_NET_DEVICES";
const CRAY_POLICY: &str = "MPICH_OFI_NIC_POLICY";

/// For each variable its new value, or `None` to remove it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EnvChanges(pub BTreeMap<String, Option<String>>);

impl EnvChanges {
    pub fn apply(&self, command: &mut std::process::Command) {
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), Some(value.to_string()));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.insert(name.to_owned(), None);
    }

    pub fn apply_to(&self, env: &mut Env) {
        for (name, value) in &self.0 {
            match value {
                Some(value) => env.set(name, value),
                None => env.remove(name),
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }
}

/// The outermost team's size in `OMP_NUM_THREADS`, which may list one for each level.
pub(crate) fn team_size(env: &Env) -> Option<u32> {
    env.get("OMP_NUM_THREADS")?.split(',').next()?.trim().parse().ok().filter(|&n| n > 0)
}

impl Planner<'_> {
    pub fn changes(&self, plan: &Plan, rank: usize) -> EnvChanges {
        let mut changes = self.request.exports.clone();
        self.defaults(plan, rank).iter().for_each(|(name, value)| changes.set(name, value));
        if let Some(names) = self.request.nics.as_ref().and_then(|list| list.0.get(rank)) {
            changes.set(UCX_DEVICES, names.iter().map(|name| self.with_ports(name)).join(","));
        }
        if !self.pool.gpus.is_empty() {
            let names = self.visible(plan, rank).into_iter().map(|gpu| self.name_of(gpu));
            self.view().select(&names.collect_vec(), &mut changes);
        }
        changes
    }

    /// The variables that are set only because the user has not.
    pub(crate) fn defaults(&self, plan: &Plan, rank: usize) -> BTreeMap<String, String> {
        let binding = &plan.ranks[rank];
        let threads = binding.threads.map(|threads| threads.to_string());
        // MVAPICH would bind the rank again in MPI_Init.
        let mvapich = ["MV2_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_RANK"]
            .iter()
            .any(|n| self.env.has(n));
        let off = (mvapich && self.pins()).then(|| "0".to_owned());
        let defaults = [
            ("OMP_NUM_THREADS", threads.clone()),
            ("MKL_NUM_THREADS", threads),
            ("MV2_ENABLE_AFFINITY", off.clone()),
            ("MVP_ENABLE_AFFINITY", off),
            (UCX_DEVICES, self.ucx_devices(binding)),
            (
                CRAY_POLICY,
                self.cray_would_refuse(plan).then(|| self.cray_policy(binding).to_owned()),
            ),
        ];
        let is_unset = |name| self.env.get(name).is_none_or(str::is_empty);
        defaults
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value.filter(|_| is_unset(name))?)))
            .collect()
    }

    fn visible<'p>(&'p self, plan: &'p Plan, rank: usize) -> Vec<&'p GpuRef> {
        let own = &plan.ranks[rank].gpus;
        let shows_all = self.request.visibility == Some(Visibility::All)
            && self.pool.gpu_share == GpuShare::Common;
        let Some(first) = own.first().filter(|_| shows_all) else { return own.iter().collect() };
        let firsts = plan.ranks.iter().filter_map(|binding| binding.gpus.first());
        let mut all = firsts.chain(&self.pool.gpus).unique_by(|gpu| &gpu.name).collect_vec();
        // With more ranks than GPUs, programs take the local rank modulo their number.
        let (place, position) = (rank % all.len(), all.iter().position(|gpu| *gpu == first));
        all.swap(place, position.unwrap_or(place));
        all
    }

    pub(crate) fn name_of<'g>(&self, gpu: &'g GpuRef) -> &'g str {
        let view = self.view();
        // The MPS daemon renumbers the GPUs for its clients.
        let under_mps = self.env.has("CUDA_MPS_PIPE_DIRECTORY") && view.meant().is_none();
        let by_uuid = self.request.gpu_names.map_or(under_mps, |names| names == GpuNames::Uuid);
        gpu.uuid.as_deref().filter(|_| by_uuid && view.vendor != Vendor::Intel).unwrap_or(&gpu.name)
    }

    /// The variable shuts out every other network device, so it is set only where it has to be.
    fn ucx_devices(&self, binding: &Binding) -> Option<String> {
        let nics = binding.nics.iter().filter_map(|name| self.topology.nic(name));
        let verbs = nics.filter(|nic| {
            matches!(nic.fabric, Fabric::InfiniBand | Fabric::Roce) && !nic.ports.is_empty()
        });
        let names = verbs.map(|nic| NicName { device: nic.name.clone(), port: None }).collect_vec();
        let on_node =
            self.topology.nics.iter().filter(|nic| nic.usable_ports().next().is_some()).count();
        let is_choice = (1..on_node).contains(&names.len()) && self.request.nics.is_none();
        (is_choice && self.env.get("UCX_TLS").is_none_or(allows_verbs))
            .then(|| names.iter().map(|name| self.with_ports(name)).join(","))
    }

    fn with_ports(&self, name: &NicName) -> String {
        match self
            .topology
            .nic(&name.device)
            .filter(|nic| name.port.is_none() && !nic.ports.is_empty())
        {
            Some(nic) if nic.is_down() => format!("{name}:1"),
            Some(nic) => nic.usable_ports().map(|port| format!("{name}:{}", port.number)).join(","),
            None => name.to_string(),
        }
    }

    /// Cray MPICH's policy `NUMA`, which sites make the default, fails for a rank on several nodes.
    fn cray_would_refuse(&self, plan: &Plan) -> bool {
        let is_cray = self.topology.nics.iter().any(|nic| nic.fabric == Fabric::Slingshot)
            || self.env.has("CRAY_MPICH_VERSION");
        is_cray && plan.ranks.iter().any(|rank| self.topology.numa_nodes_of(&rank.cpus).count() > 1)
    }

    fn cray_policy(&self, binding: &Binding) -> &'static str {
        let knows_gpus = self.env.get("MPICH_GPU_SUPPORT_ENABLED") == Some("1");
        if knows_gpus && !binding.gpus.is_empty() { "GPU" } else { "BLOCK" }
    }

    pub(super) fn nic_policy_finding(&self, plan: &Plan) -> Option<Finding> {
        (self.env.get(CRAY_POLICY) == Some("NUMA") && self.cray_would_refuse(plan)).then(|| {
            let message =
                format!("Cray MPICH refuses ranks that span NUMA nodes under {CRAY_POLICY}=NUMA");
            let advice = "Unset it, or keep each rank on one node with --cores near.";
            Finding::new(Severity::Warning, Code::NicPolicy, "all ranks", message, advice)
        })
    }
}

/// Whether a value of `UCX_TLS` leaves UCX an RDMA transport. A list after `^` is what to leave out.
fn allows_verbs(transports: &str) -> bool {
    let is_verbs = |name: &str| {
        ["ib", "rc", "ud", "dc", "all"].iter().any(|verbs| name.trim().starts_with(verbs))
    };
    match transports.strip_prefix('^') {
        // Without `ud`, the other transports set their connections up over TCP.
        Some(left_out) => !left_out.split(',').any(|name| ["ib", "ud"].contains(&name.trim())),
        None => transports.split(',').any(is_verbs),
    }
}
