//! mpirun, mpiexec and aprun.

use itertools::Itertools;
use rankwise_model::bench::MpiFamily;
use rankwise_model::job::TaskShape;

/// The implementation behind an mpirun, which decides the options that it takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MpirunFlavor {
    OpenMpi,
    /// The launcher of MPICH and of Intel MPI.
    Hydra,
    /// The mpiexec of current Cray systems.
    Pals,
    /// The launcher of older Cray systems.
    Aprun,
    /// An unknown launcher, which gets only the options that the MPI standard defines.
    Standard,
}

impl MpirunFlavor {
    /// Reads the output of `mpirun --version`.
    pub(super) fn from_version(version: &str) -> Self {
        let mentions = |names: &[&str]| names.iter().any(|name| version.contains(name));
        if mentions(&["Open MPI", "OpenRTE", "open-mpi"]) {
            Self::OpenMpi
        } else if mentions(&["HYDRA", "Intel(R) MPI"]) {
            Self::Hydra
        } else if mentions(&["mpiexec version ", "mpirun version "]) {
            Self::Pals
        } else {
            Self::Standard
        }
    }

    /// Returns the MPI that this launcher is a part of.
    pub fn mpi_family(self) -> Option<MpiFamily> {
        match self {
            Self::OpenMpi => Some(MpiFamily::OpenMpi),
            Self::Hydra => Some(MpiFamily::Mpich),
            Self::Pals | Self::Aprun | Self::Standard => None,
        }
    }

    /// Returns the options that pass these variables to ranks on other hosts. Only Open MPI needs any.
    pub fn export_options<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        if self != Self::OpenMpi {
            return Vec::new();
        }
        let is_portable = |name: &&str| {
            crate::text::is_name(name) && !["HOSTNAME", "CUDA_VISIBLE_DEVICES"].contains(name)
        };
        let names = names.into_iter().filter(is_portable);
        names.flat_map(|name| ["-x", name]).map(str::to_owned).collect()
    }
}

/// An mpirun, mpiexec or aprun that was found on this machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstalledMpirun {
    pub program: String,
    pub flavor: MpirunFlavor,
}

impl InstalledMpirun {
    /// Returns the command line up to the program. `hosts` is empty on a single machine. If rankwise
    /// binds the ranks, the launcher is told not to.
    pub(super) fn argv(
        &self,
        shape: TaskShape,
        hosts: &[String],
        rankwise_binds: bool,
    ) -> Vec<String> {
        let mut argv = vec![self.program.clone(), "-n".to_owned(), shape.ranks.to_string()];
        let mut add = |options: &[&str]| argv.extend(options.iter().map(ToString::to_string));
        let per_node = shape.ranks_per_node.to_string();
        let depth = shape.cores_per_rank.unwrap_or(1).to_string();
        match self.flavor {
            MpirunFlavor::OpenMpi => {
                add(&["--oversubscribe"]);
                if !hosts.is_empty() {
                    let slots = hosts.iter().map(|host| format!("{host}:{per_node}")).join(",");
                    add(&["--host", &slots]);
                }
                if rankwise_binds {
                    add(&["--bind-to", "none"]);
                }
            }
            MpirunFlavor::Hydra => {
                if !hosts.is_empty() {
                    add(&["-hosts", &hosts.join(","), "-ppn", &per_node]);
                }
                if rankwise_binds {
                    add(&["-genv", "I_MPI_PIN", "off"]);
                }
            }
            // Without --no-transfer or -b, Cray's launchers run a copy of the program, which cannot
            // find the files beside the original.
            MpirunFlavor::Pals => {
                add(&["--ppn", &per_node, "--no-transfer"]);
                if !hosts.is_empty() {
                    add(&["--hosts", &hosts.join(",")]);
                }
                if rankwise_binds {
                    add(&["--cpu-bind", "none"]);
                } else {
                    add(&["--depth", &depth, "--cpu-bind", "depth"]);
                }
            }
            // aprun picks free nodes itself, and without -q adds a line to the output.
            MpirunFlavor::Aprun => {
                add(&["-N", &per_node, "-d", &depth, "-b", "-q"]);
                if rankwise_binds {
                    add(&["-cc", "none"]);
                }
            }
            MpirunFlavor::Standard => {}
        }
        argv
    }
}

#[cfg(test)]
mod tests {
    use MpirunFlavor::*;

    use super::*;
    use crate::Resources;

    #[test]
    fn each_flavor_gets_its_own_options() {
        let resources: Resources = toml::from_str("ranks = 4\ncores-per-rank = 8").unwrap();
        let mut table = String::new();
        for flavor in [OpenMpi, Hydra, Pals, Aprun, Standard] {
            let mpirun = InstalledMpirun { program: "mpirun".to_owned(), flavor };
            let hosts = ["n1", "n2"].map(str::to_owned);
            let bound = mpirun.argv(resources.shape_on(2), &hosts, true).join(" ");
            let unbound = mpirun.argv(resources.shape_on(1), &[], false).join(" ");
            table += &format!(
                "{flavor:?}\n  two nodes, bound: {bound}\n  here, unbound:    {unbound}\n"
            );
        }
        insta::assert_snapshot!(table);
    }
}
