//! Where staging goes, and where else it could.

use std::path::Path;

use bytesize::ByteSize;
use itertools::Itertools;
use rankwise_jobs::scheduler::OwnJob;
use rankwise_jobs::shell::expand;
use rankwise_linux::process_env;
use rankwise_model::check::{Dependency, DependencyStatus};
use rustix::fs::{Access, access, statfs};

use crate::{Diagnosis, Site};

/// What sites call theirs. A variable is better than a path, since it is the job's own.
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

struct Place<'a> {
    name: &'a str,
    medium: Medium,
    free: ByteSize,
}

impl<'a> Place<'a> {
    /// `None` unless the user can write there.
    fn at(name: &'a str, path: &Path) -> Option<Self> {
        access(path, Access::WRITE_OK | Access::EXEC_OK).ok()?;
        let system = statfs(path).ok()?;
        let medium = match system.f_type as u32 {
            0x0102_1994 => Medium::Memory,
            // NFS, Lustre, GPFS, BeeGFS, Ceph, PanFS, Weka and FUSE.
            0x6969 | 0x0bd0_0bd0 | 0x4750_4653 | 0x1983_0326 | 0x00c3_6400 | 0xaad7_aaea
            | 0x1803_1977 | 0x6573_5546 => Medium::Shared,
            _ => Medium::Local,
        };
        Some(Self { name, medium, free: ByteSize(system.f_bavail * system.f_bsize as u64) })
    }
}

pub(super) fn probe(named: Option<&str>) -> Diagnosis {
    let variables = process_env();
    let default = named.or(variables.get("TMPDIR").filter(|it| !it.is_empty())).unwrap_or("/tmp");
    let place = |name| Place::at(name, expand(name, &variables).ok()?.as_ref());
    let elsewhere =
        |name| place(name).filter(|_| expand(name, &variables) != expand(default, &variables));
    let others = USUAL.into_iter().filter_map(elsewhere).collect_vec();
    let usual = place(default);

    // A login node's disks say nothing of the others'.
    let is_roomier = |other: &&Place| {
        let beats = |usual: &Place| usual.medium != Medium::Local || other.free > usual.free;
        other.medium == Medium::Local && usual.as_ref().is_none_or(beats)
    };
    let better = others.iter().find(is_roomier).filter(|_| OwnJob::find(&variables).is_some());
    let site = Site { scratch: better.map(|place| place.name.to_owned()), ..Site::default() };

    let all = usual.iter().chain(&others);
    let seen = all.map(|Place { name, medium, free }| format!("{name} ({medium}, {free} free)"));
    let piece = if usual.is_some() {
        Dependency::ok("scratch", seen.format(", "))
    } else {
        let seen = [format!("{default} cannot be written on this node")]
            .into_iter()
            .chain(seen)
            .join("; ");
        Dependency::new("scratch", DependencyStatus::Broken, seen).costing(
            "staging here",
            if named.is_some() { "srun rankwise doctor" } else { "export TMPDIR=/tmp" },
        )
    };
    Diagnosis { pieces: vec![piece], site }
}
