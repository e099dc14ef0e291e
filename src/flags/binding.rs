//! The flags that tell `plan` and `bind` how to place ranks.

use std::path::PathBuf;

use clap::{Args, FromArgMatches, value_parser};
use rankwise_placement::{
    AffinityList, CoreScope, GpuNames, NicList, Request, Visibility, read_config,
};
use rankwise_supervisor::spec::BindSpec;

use super::named;

const LISTS: &str =
    "Affinity lists, as in NVIDIA's hpl.sh (one entry for each local rank, separated by colons)";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Placement")]
pub struct BindingFlags {
    /// Give each rank this many GPUs [default: divide all GPUs among the ranks]
    #[arg(long, value_name = "N", conflicts_with = "gpu_affinity")]
    gpus_per_rank: Option<u32>,

    /// Give each rank this many cores [default: divide all cores among the ranks]
    #[arg(long, visible_alias = "cpu-cores-per-rank", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    cores_per_rank: Option<u32>,

    /// Which cores to use: those of each GPU's NUMA node (near), of its socket (socket or package),
    /// or also those of sockets without a GPU (all)
    #[arg(long, value_name = "WHICH", default_value = "socket", value_parser = named::<CoreScope>(), ignore_case = true)]
    cores: CoreScope,

    /// Which GPUs a rank sees: only its own, or all of them, ordered so that the local rank is the
    /// index of its own [default: own, or all under torchrun]
    #[arg(long, value_name = "WHICH", value_parser = named::<Visibility>(), ignore_case = true)]
    gpus_visible: Option<Visibility>,

    /// How to write GPUs into CUDA_VISIBLE_DEVICES [default: as you wrote them, or by index]
    #[arg(long, value_name = "HOW", value_parser = named::<GpuNames>(), ignore_case = true)]
    gpu_names: Option<GpuNames>,

    /// Take the lists from a preset (dgx-a100 or dgx-h100), or from a shell file that sets
    /// CPU_AFFINITY, GPU_AFFINITY and so on. Flags override it
    #[arg(long, value_name = "NAME|FILE", help_heading = LISTS)]
    config: Option<PathBuf>,

    /// Each rank's CPUs, such as 0-15:16-31. With --cpu-cores-per-rank above 1, a list of single
    /// numbers such as 0:0:1:1 means NUMA nodes
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    cpu_affinity: Option<AffinityList>,

    /// Each rank's GPUs, numbered as rankwise topo shows them, such as 0:1 or 0,1:2,3
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    gpu_affinity: Option<AffinityList>,

    /// The NUMA nodes to which each rank's memory is strictly bound, such as 0:1
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    mem_affinity: Option<AffinityList>,

    /// Each rank's UCX devices, with or without ports, such as mlx5_0:mlx5_1. The value none leaves
    /// the choice to UCX
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    ucx_affinity: Option<NicList>,

    /// Set UCX_TLS, the list of UCX transports, for all ranks
    #[arg(long, value_name = "NAMES", help_heading = LISTS)]
    ucx_tls: Option<String>,
}

impl BindingFlags {
    /// Parses the flags that a job file's `[bind]` table stands for.
    pub fn parse(flags: &[String]) -> Result<Self, clap::Error> {
        // A swept flag comes after the one that all tasks have, and wins.
        let command = clap::Command::new("bind").no_binary_name(true).args_override_self(true);
        let command = Self::augment_args(command);
        Self::from_arg_matches(&command.try_get_matches_from(flags)?)
    }

    /// Returns the job's own flags, and what its resources imply where the flags are silent.
    pub fn of_job(spec: &BindSpec) -> Result<Self, clap::Error> {
        let mut flags =
            if spec.flags.is_empty() { Self::default() } else { Self::parse(&spec.flags)? };
        flags.cores_per_rank = flags.cores_per_rank.or(spec.cores_per_rank);
        if flags.gpu_affinity.is_none() {
            flags.gpus_per_rank = flags.gpus_per_rank.or(spec.gpus_per_rank);
        }
        if spec.shows_all_gpus {
            flags.gpus_visible.get_or_insert(Visibility::All);
        }
        Ok(flags)
    }

    pub fn request(&self) -> rankwise_placement::Result<Request> {
        let mut config = self.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
        if let Some(transports) = &self.ucx_tls {
            config.exports.set("UCX_TLS", transports);
        }
        if self.gpus_per_rank.is_some() {
            config.gpus = None;
        }
        Ok(Request {
            gpus_per_rank: self.gpus_per_rank,
            cores_per_rank: self.cores_per_rank.or(config.cores_per_rank),
            core_scope: self.cores,
            visibility: self.gpus_visible,
            gpu_names: self.gpu_names,
            cpus: self.cpu_affinity.clone().or(config.cpus),
            gpus: self.gpu_affinity.clone().or(config.gpus),
            mems: self.mem_affinity.clone().or(config.mems),
            nics: self.ucx_affinity.clone().or(config.nics),
            exports: config.exports,
        })
    }
}
