//! Probes the scratch directory that staging uses, and the others that it could use.

use std::path::Path;

use bytesize::ByteSize;
use itertools::Itertools;
use rankwise_jobs::scheduler::OwnJob;
use rankwise_jobs::shell::expand;
use rankwise_linux::process_env;
use rustix::fs::{Access, access, statfs};

use crate::dependency::{Dependency, Diagnosis, Status};

/// The usual names of scratch directories. A job's own variable comes before a fixed path.
const USUAL: [&str; 10] = [
    "$SLURM_TMPDIR",
    "$PBS_JOBFS",
    "$LOCAL_SCRATCH",
    "$LOCALSCRATCH",
    "/local/scratch",
    "/scratch/local",
    "/local",
    "/raid",
    "$SCRATCH",
    "/scratch",
];

#[derive(PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Medium {
    Local,
    Shared,
    #[strum(to_string = "in memory")]
    Memory,
}

struct Directory<'a> {
    /// The path before its variables are expanded.
    name: &'a str,
    medium: Medium,
    free: ByteSize,
}

impl<'a> Directory<'a> {
    /// Returns `None` unless the user can write to `path`.
    fn at(name: &'a str, path: &Path) -> Option<Self> {
        access(path, Access::WRITE_OK | Access::EXEC_OK).ok()?;
        let system = statfs(path).ok()?;
        let medium = match system.f_type as u32 {
            // tmpfs.
            0x0102_1994 => Medium::Memory,
            // NFS, Lustre, GPFS, BeeGFS, Ceph, PanFS, Weka and FUSE.
            0x6969 | 0x0bd0_0bd0 | 0x4750_4653 | 0x1983_0326 | 0x00c3_6400 | 0xaad7_aaea
            | 0x1803_1977 | 0x6573_5546 => Medium::Shared,
            _ => Medium::Local,
        };
        Some(Self { name, medium, free: ByteSize(system.f_bavail * system.f_bsize as u64) })
    }
}

/// `configured` is the site file's scratch directory, if it names one.
pub(crate) fn probe(configured: Option<&str>) -> Diagnosis {
    let env = process_env();
    let name = configured.or(env.get("TMPDIR").filter(|it| !it.is_empty())).unwrap_or("/tmp");
    let directory = |name| Directory::at(name, expand(name, &env).ok()?.as_ref());
    let current = directory(name);
    let other_names = USUAL.into_iter().filter(|other| expand(other, &env) != expand(name, &env));
    let others = other_names.filter_map(directory).collect_vec();

    let all = current.iter().chain(&others);
    let mut listed =
        all.map(|Directory { name, medium, free }| format!("{name} ({medium}, {free} free)"));
    let mut diagnosis = Diagnosis::of([if current.is_some() {
        Dependency::ok("scratch", listed.join(", "))
    } else {
        let details =
            [format!("{name} is not writable on this node")].into_iter().chain(listed).join("; ");
        let remedy =
            if configured.is_some() { "srun rankwise doctor" } else { "export TMPDIR=/tmp" };
        Dependency::new("scratch", Status::Broken, details)
            .with_advice("jobs cannot stage files on this node", remedy)
    }]);
    // A login node's disks say nothing about those of the compute nodes.
    if OwnJob::find(&env).is_some() {
        let is_better = |other: &&Directory| {
            let beats =
                |current: &Directory| current.medium != Medium::Local || other.free > current.free;
            other.medium == Medium::Local && current.as_ref().is_none_or(beats)
        };
        diagnosis.site.scratch = others.iter().find(is_better).map(|other| other.name.to_owned());
    }
    diagnosis
}
