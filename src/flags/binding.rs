//! What `plan` and `bind` are asked for.

use std::path::PathBuf;

use clap::{Args, FromArgMatches, value_parser};
use rankwise_placement::{
    AffinityList, CoreScope, GpuNames, NicList, Request, Visibility, read_config,
};
use rankwise_supervisor::spec::BindSpec;

use super::named;

const LISTS: &str = "hpl.sh's lists, with one entry for each local rank between colons";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Shares")]
pub struct BindingFlags {
    /// Give each rank this many GPUs [default: all are dealt out]
    #[arg(long, value_name = "N", conflicts_with = "gpu_affinity")]
    gpus_per_rank: Option<u32>,

    /// Give each rank this many cores [default: all are dealt out]
    #[arg(long, visible_alias = "cpu-cores-per-rank", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    cores_per_rank: Option<u32>,

    /// Use the cores of each GPU's NUMA node, of its package, or also of packages without a GPU
    #[arg(long, value_name = "WHICH", default_value = "package", value_parser = named::<CoreScope>(), ignore_case = true)]
    cores: CoreScope,

    /// Show a rank its own GPUs, or all with its own at its local rank [default: own; all under torchrun]
    #[arg(long, value_name = "WHICH", value_parser = named::<Visibility>(), ignore_case = true)]
    gpus_visible: Option<Visibility>,

    /// How to write GPUs into CUDA_VISIBLE_DEVICES [default: as they were written, or index]
    #[arg(long, value_name = "HOW", value_parser = named::<GpuNames>(), ignore_case = true)]
    gpu_names: Option<GpuNames>,

    /// dgx-a100, dgx-h100, or a shell file that sets CPU_AFFINITY and its like; flags beat it
    #[arg(long, value_name = "NAME|FILE", help_heading = LISTS)]
    config: Option<PathBuf>,

    /// CPUs, as 0-15:16-31; single numbers are NUMA nodes if a rank has several cores
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    cpu_affinity: Option<AffinityList>,

    /// GPUs, counted within the pool, as 0:1 or 0,1:2,3
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    gpu_affinity: Option<AffinityList>,

    /// NUMA nodes, to which memory is then strictly bound
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    mem_affinity: Option<AffinityList>,

    /// UCX devices, as mlx5_0:mlx5_1, with or without ports; none leaves the choice to UCX
    #[arg(long, value_name = "LIST", help_heading = LISTS)]
    ucx_affinity: Option<NicList>,

    /// UCX's transports for all ranks, as UCX_TLS takes them
    #[arg(long, value_name = "NAMES", help_heading = LISTS)]
    ucx_tls: Option<String>,
}

impl BindingFlags {
    /// Parses the flags that a job file's `[bind]` table stands for.
    pub fn parse(flags: &[String]) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("bind").no_binary_name(true));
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
        self.ucx_tls.iter().for_each(|names| config.exports.set("UCX_TLS", names));
        Ok(Request {
            gpus_per_rank: self.gpus_per_rank,
            cores_per_rank: self.cores_per_rank.or(config.cores_per_rank),
            core_scope: self.cores,
            visibility: self.gpus_visible,
            gpu_names: self.gpu_names,
            cpus: self.cpu_affinity.clone().or(config.cpus),
            gpus: self
                .gpu_affinity
                .clone()
                .or(config.gpus.filter(|_| self.gpus_per_rank.is_none())),
            mems: self.mem_affinity.clone().or(config.mems),
            nics: self.ucx_affinity.clone().or(config.nics),
            exports: config.exports,
        })
    }
}
