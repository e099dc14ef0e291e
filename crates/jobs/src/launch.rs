//! The command lines that start ranks.

use rankwise_model::bench::MpiFamily;
use rankwise_model::env::Env;
use rankwise_model::job::TaskShape;

pub use crate::launcher_kind::{Launcher, launcher_named};

/// From what `ldd` prints: the family of a program's MPI, and the library's file.
pub fn mpi_in_libraries(listing: &str) -> Option<(MpiFamily, &str)> {
    listing.lines().find_map(|line| {
        let (name, rest) = line.trim().split_once(" => ")?;
        let mpi = MpiFamily::of_library(name)?;
        Some((mpi, rest.rsplit_once(" (").map_or(rest, |(file, _)| file)))
    })
}

/// Whether these `launcher-options` or variables have the launcher label, format or redirect the
/// ranks' output.
pub fn handles_output(options: &[String], variables: &Env) -> bool {
    const VARIABLES: [&str; 7] = [
        "OMPI_MCA_orte_tag_output",
        "OMPI_MCA_orte_timestamp_output",
        "OMPI_MCA_orte_xml_output",
        "OMPI_MCA_orte_output_filename",
        "SLURM_STDOUTMODE",
        "SLURM_STDERRMODE",
        "SLURM_UNBUFFEREDIO",
    ];
    let is_on = |name: &&str| variables.get(name).is_some_and(|value| !["", "0"].contains(&value));
    // Open MPI takes its variables after `--mca` too, without their prefix.
    let is_parameter =
        |word: &String| VARIABLES.iter().any(|name| name.strip_prefix("OMPI_MCA_") == Some(word));
    VARIABLES.iter().any(is_on) || options.iter().any(is_parameter) || has_output_option(options)
}

fn has_output_option(options: &[String]) -> bool {
    const LONG: [&str; 11] = [
        "output",
        "error",
        "label",
        "unbuffered",
        "outfile-",
        "errfile-",
        "prepend-",
        "tag-output",
        "timestamp-output",
        "merge-stderr",
        "xml",
    ];
    options.iter().filter_map(|option| option.strip_prefix('-')).any(|option| {
        let (letter, value) = option.split_at_checked(1).unwrap_or_default();
        let is_file_name = !value.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
        let is_short =
            matches!(letter, "o" | "e" | "l" | "u") && (value.is_empty() || is_file_name);
        is_short || LONG.iter().any(|name| option.trim_start_matches('-').starts_with(name))
    })
}

pub const APRUN_CANNOT_STAGE: &str =
    "aprun runs nothing beside the ranks that could look after scratch; leave out [stage]";

/// Which options a launcher other than srun takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Of(MpiFamily),
    /// The mpiexec of today's Crays.
    Pals,
    Aprun,
    /// Only what MPI's standard defines.
    Standard,
}

impl Dialect {
    /// From what `mpirun --version` prints.
    pub fn of_version(version: &str) -> Self {
        let says = |names: &[&str]| names.iter().any(|name| version.contains(name));
        if says(&["Open MPI", "OpenRTE", "open-mpi"]) {
            Self::Of(MpiFamily::OpenMpi)
        } else if says(&["HYDRA", "Intel(R) MPI"]) {
            Self::Of(MpiFamily::Mpich)
        } else if says(&["mpiexec version ", "mpirun version "]) {
            Self::Pals
        } else {
            Self::Standard
        }
    }

    /// Returns the options that pass these variables to ranks on other hosts. Only Open MPI needs any.
    pub fn exports<'a>(self, names: impl Iterator<Item = &'a str>) -> Vec<String> {
        let is_portable = |name: &&str| {
            crate::text::is_name(name) && !["HOSTNAME", "CUDA_VISIBLE_DEVICES"].contains(name)
        };
        let names = names.filter(|_| self == Self::Of(MpiFamily::OpenMpi)).filter(is_portable);
        names.flat_map(|name| ["-x", name]).map(str::to_owned).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mpirun {
    pub program: String,
    pub dialect: Dialect,
}

impl Mpirun {
    /// `hosts` is empty on a single machine. Where `bind` places the ranks, the launcher must not.
    pub fn words(&self, shape: TaskShape, hosts: &[String], is_bound: bool) -> Vec<String> {
        let mut words = vec![self.program.clone(), "-n".to_owned(), shape.ranks.to_string()];
        let mut add = |applies: bool, more: &[&str]| {
            words.extend(more.iter().filter(|_| applies).map(|&word| word.to_owned()));
        };
        let (each, has_hosts) = (shape.ranks_per_node.to_string(), !hosts.is_empty());
        let depth = shape.cores_per_rank.unwrap_or(1).to_string();
        match self.dialect {
            Dialect::Of(MpiFamily::OpenMpi) => {
                let slots: Vec<_> = hosts.iter().map(|host| format!("{host}:{each}")).collect();
                add(true, &["--oversubscribe"]);
                add(has_hosts, &["--host", &slots.join(",")]);
                add(is_bound, &["--bind-to", "none"]);
            }
            Dialect::Of(MpiFamily::Mpich) => {
                add(has_hosts, &["-hosts", &hosts.join(","), "-ppn", &each]);
                add(is_bound, &["-genv", "I_MPI_PIN", "off"]);
            }
            // Both of Cray's would run a copy of the program, which could not find its neighbours.
            Dialect::Pals => {
                add(true, &["--ppn", &each, "--no-transfer"]);
                add(has_hosts, &["--hosts", &hosts.join(",")]);
                add(is_bound, &["--cpu-bind", "none"]);
                add(!is_bound, &["--depth", &depth, "--cpu-bind", "depth"]);
            }
            // It picks free nodes itself, and without -q adds a line to the output.
            Dialect::Aprun => {
                add(true, &["-N", &each, "-d", &depth, "-b", "-q"]);
                add(is_bound, &["-cc", "none"]);
            }
            Dialect::Standard => {}
        }
        words
    }
}

/// What a rank that rankwise starts itself is told.
pub fn direct_variables(launch: &str, rank: u32, ranks: u32) -> Env {
    let numbers = [("RANKWISE_RANK", rank), ("RANKWISE_RANKS", ranks)];
    let numbers = numbers.into_iter().map(|(name, number)| (name, number.to_string()));
    numbers.chain([("RANKWISE_LAUNCH", launch.to_owned())]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_on_output_are_told_from_others() {
        let handles = |option: &str| has_output_option(&[option.to_owned()]);
        let tags = |value| [("OMPI_MCA_orte_tag_output", value)].into_iter().collect();
        assert!(handles_output(&[], &tags("1")) && !handles_output(&[], &tags("0")));
        assert!(
            ["-l", "--label", "-o", "-orank.%t", "--output=x", "-tag-output"].map(handles)
                == [true; 6]
        );
        assert!(
            ["--mpi=pmix", "-env", "-oversubscribe", "--overlap", "output"].map(handles)
                == [false; 5]
        );
    }

    #[test]
    fn a_programs_mpi_is_told_by_its_libraries() {
        let listing =
            "\tlinux-vdso.so.1 (0x1)\n\tlibmpich.so.12 => /o p/lib/libmpich.so.12 (0x2)\n";
        assert_eq!(mpi_in_libraries(listing), Some((MpiFamily::Mpich, "/o p/lib/libmpich.so.12")));
        assert_eq!(mpi_in_libraries("\tlibmpi_cray.so.12 => /x (0x2)\n"), None);
    }
}
