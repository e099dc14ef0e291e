//! The options of sbatch and srun, from Slurm 20.11 to 26.05.

use std::sync::LazyLock;

/// Whether an option takes a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    Flag,
    Required,
    /// The value must be joined to the option, as in `--exclusive=user` and `-K1`.
    Optional,
}

/// The options of one of Slurm's commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OptionTable {
    Sbatch,
    Srun,
}

/// Long names separated by spaces. One that has a short form is written `nodes/N`.
struct Names {
    flags: &'static str,
    required: &'static str,
    optional: &'static str,
}

const COMMON: Names = Names {
    flags: "consolidate-segments contiguous help/h hold/H overcommit/O oversubscribe/s parsable \
            quiet/Q reboot spread-job spread-segments stepmgr test-only usage use-min-nodes \
            verbose/v version/V",
    required: "account/A acctg-freq autocomplete bb bbf begin/b chdir/D cluster cluster-constraint \
               clusters/M comment constraint/C container container-id context core-spec/S \
               cores-per-socket cpu-freq cpus-per-gpu cpus-per-task/c deadline delay-boot \
               dependency/d distribution/m error/e exclude/x export extra extra-node-info/B \
               gpu-bind gpu-freq gpus/G gpus-per-node gpus-per-socket gpus-per-task gres \
               gres-flags hint input/i job-name/J licenses/L mail-type mail-user mcs-label mem \
               mem-bind mem-per-cpu mem-per-gpu mem-update mincpus network nodefile/F nodelist/w \
               nodes/N ntasks/n ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket \
               ntasks-per-tres open-mode output/o partition/p power prefer priority profile qos/q \
               reservation resources runtime segment signal sockets-per-node switches \
               tasks-per-node thread-spec threads-per-core time/t time-min tmp tres-bind \
               tres-per-task wckey",
    optional: "exclusive nice no-kill/k oom-kill-step propagate resv-ports",
};

const SBATCH_ONLY: Names = Names {
    flags: "external ignore-pbs no-requeue wait/W",
    required: "array/a batch export-file gid kill-on-invalid-dep uid wait-all-nodes wrap",
    optional: "get-user-env requeue",
};

const SRUN_ONLY: Names = Names {
    flags: "async debugger-test disable-status/X exact interactive label/l multi-prog \
            no-allocate/Z preserve-env/E quit-on-interrupt unbuffered/u wait-for-children whole",
    required: "accel-bind bcast-exclude cpu-bind cpu_bind epilog het-group ignore-signals jobid \
               mpi msg-timeout pack-group prolog relative/r slurmd-debug task-epilog task-prolog \
               threads/T treewidth wait/W",
    optional: "bcast compress external-launcher immediate/I kill-on-bad-exit/K overlap pty \
               send-libs x11",
};

/// Old names that still work, each with the name that the manual has now.
const ALIASES: [(&str, &str); 4] = [
    ("cluster", "clusters"),
    ("cpu_bind", "cpu-bind"),
    ("pack-group", "het-group"),
    ("tasks-per-node", "ntasks-per-node"),
];

#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub long: &'static str,
    pub short: Option<char>,
    pub arity: Arity,
}

impl Entry {
    pub fn canonical_name(self) -> &'static str {
        ALIASES.iter().find(|(old, _)| *old == self.long).map_or(self.long, |(_, new)| new)
    }
}

impl OptionTable {
    /// Returns the long names of all options, without their dashes.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.entries().iter().map(|entry| entry.long)
    }

    pub(super) fn entries(self) -> &'static [Entry] {
        static SBATCH: LazyLock<Vec<Entry>> = LazyLock::new(|| entries(&SBATCH_ONLY));
        static SRUN: LazyLock<Vec<Entry>> = LazyLock::new(|| entries(&SRUN_ONLY));
        match self {
            Self::Sbatch => &SBATCH,
            Self::Srun => &SRUN,
        }
    }
}

fn entries(own: &Names) -> Vec<Entry> {
    let mut entries = Vec::new();
    for Names { flags, required, optional } in [&COMMON, own] {
        let lists =
            [(flags, Arity::Flag), (required, Arity::Required), (optional, Arity::Optional)];
        for (names, arity) in lists {
            entries.extend(names.split_whitespace().map(|name| {
                let (long, short) = name.split_once('/').unwrap_or((name, ""));
                Entry { long, short: short.chars().next(), arity }
            }));
        }
    }
    entries
}
