//! Gathers what a job ran, and with which software.

use itertools::Itertools;
use rankwise_jobs::{Job, Text};
use rankwise_model::bench::MpiFamily;
use rankwise_model::job::{CodeVersion, TaskStatus};
use rankwise_model::run::Header;

use crate::secrets::Secrets;
use crate::study::Provenance;

pub(super) fn of_job(
    job: &Job,
    header: &Header,
    tasks: &[TaskStatus],
    secrets: &Secrets,
) -> Provenance {
    let command = secrets.mask_command(&job.command.iter().map(Text::to_string).collect_vec());
    let versions = || tasks.iter().filter_map(|task| task.latest.as_ref()?.code.as_deref());
    let libraries = versions().flat_map(|code| &code.libraries);
    let loaded =
        header.environment.get("LOADEDMODULES").into_iter().flat_map(|it| it.split_terminator(':'));
    let modules = job.modules.iter().map(Text::as_str).chain(loaded);
    Provenance {
        job: Some(job.name.clone()),
        program: Some(command.iter().map(|argument| readable(argument)).join(" ")),
        mpi: libraries.filter_map(|(name, version)| mpi_library(name, version)).unique().collect(),
        modules: modules.unique().map(str::to_owned).collect(),
        code: versions().filter_map(commit).unique().collect(),
        ..Provenance::default()
    }
}

/// Quotes an argument only if it would not read as one, since a shell's rules would quote every placeholder.
fn readable(argument: &str) -> String {
    if argument.is_empty() || argument.contains(char::is_whitespace) {
        rankwise_jobs::shell::quote(argument).into_owned()
    } else {
        argument.to_owned()
    }
}

/// Describes a library as "Open MPI (libmpi.so.40.30.4)", or returns `None` if it is not MPI's C library.
fn mpi_library(soname: &str, version: &str) -> Option<String> {
    let (name, _) = soname.split_once(".so")?;
    let file = match version.split_once('+') {
        Some((version, _build)) => format!("{name}.so.{version}"),
        None => soname.to_owned(),
    };
    let is_cray = ["libmpi_cray", "libmpi_gnu", "libmpi_intel", "libmpi_nvidia", "libmpi_amd"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let family = match MpiFamily::of_library(soname) {
        // Intel MPI and MVAPICH have MPICH's file name.
        Some(MpiFamily::Mpich) if name == "libmpi" => "MPICH or a derivative".to_owned(),
        Some(family) => family.to_string(),
        None if is_cray => "Cray MPICH".to_owned(),
        None => return (name == "libmpi").then_some(file),
    };
    Some(format!("{family} ({file})"))
}

fn commit(code: &CodeVersion) -> Option<String> {
    let changes = if code.diff.is_some() { " with uncommitted changes" } else { "" };
    Some(format!("commit {:.8}{changes}", code.commit.as_ref()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mpis_c_library_is_named() {
        let named = |soname| mpi_library(soname, "40.30.4+1a2b3c4d");
        assert_eq!(named("libmpi.so.40").unwrap(), "Open MPI (libmpi.so.40.30.4)");
        assert_eq!([named("libmpi_mpifh.so.40"), named("libm.so.6")], [None, None]);
        assert_eq!(mpi_library("libmpich.so.12", "1a2b").unwrap(), "MPICH (libmpich.so.12)");
    }
}
