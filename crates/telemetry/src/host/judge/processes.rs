//! Finds the processes that are stuck in the kernel, and those that belong to no running Slurm job.
//!
//! They fail the node only if they hold a GPU. A dead file server blocks processes on all nodes, and
//! any user can make a process look stuck.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use rankwise_model::check::{Part, UntestedCheck};
use rankwise_model::duration_text;
use rankwise_model::finding::{Code, Finding};

use super::finding;
use crate::host::read::processes::{HostProcess, ProcessTable, State};

/// The kernel's own detector of hung tasks waits as long.
const STUCK_AFTER: Duration = Duration::from_secs(120);
/// The starts of the names of daemons that serve many jobs, and may run as any user.
const GPU_DAEMONS: [&str; 4] =
    ["nvidia-cuda-mps", "nv-hostengine", "dcgm-exporter", "nvidia-persiste"];
const INIT: u32 = 1;
const MAX_NAMED: usize = 3;

pub fn judge(table: &ProcessTable, gpu_pids: &BTreeSet<u32>, own_user: u32, system: &mut Part) {
    if !table.contains_key(&INIT) {
        let reason = "/proc does not show other users' processes";
        return system.untested_checks.push(UntestedCheck::new("processes", reason));
    }
    let node = Node { table, gpu_pids };
    system.findings.extend(node.stuck_processes());
    let is_blocked = |process: &&HostProcess| matches!(process.state, State::Blocked { .. });
    let blocked = table.values().filter(is_blocked).collect_vec();
    if !blocked.is_empty() && blocked.iter().all(|process| process.blocked_for.is_none()) {
        let reason = "/proc does not show for how long a process has been blocked";
        system.untested_checks.push(UntestedCheck::new("stuck processes", reason));
    }
    // On a workstation or a login node, no process is expected to belong to a job.
    if table.values().any(|process| process.name == "slurmd" && process.user == 0) {
        system.findings.extend(node.leftover_processes(own_user));
    }
}

/// Where a process was started, as its cgroups tell.
#[derive(PartialEq, Eq)]
enum Origin<'a> {
    /// A Slurm job, by the name of its cgroup.
    Job(&'a str),
    Login,
    /// A service or a container.
    Service,
    Unknown,
}

impl<'a> Origin<'a> {
    fn of(process: &'a HostProcess) -> Self {
        let cgroups = &process.cgroups;
        // Users may name the cgroups below their own slice as they like.
        let job = cgroups.lines().filter(|path| !path.contains("/user.slice/")).find_map(job_of);
        let is_service = |name: &str| {
            name != "slurmd.service"
                && (name.ends_with(".service")
                    || name.ends_with(".scope")
                    || name.starts_with("docker")
                    || name.starts_with("kubepods"))
        };
        match job {
            Some(job) => Self::Job(job),
            None if cgroups.contains("/user.slice/") => Self::Login,
            None if cgroups.split(['/', '\n']).any(is_service) => Self::Service,
            None => Self::Unknown,
        }
    }
}

/// Finds the job in `/slurm/uid_1000/job_7/step_0` of cgroup v1, or in
/// `/system.slice/slurmstepd.scope/job_7/step_0/user` of v2.
fn job_of(path: &str) -> Option<&str> {
    let names = path.split('/').skip_while(|name| !name.contains("slurm"));
    let is_job = |name: &str, next: &str| name.starts_with("job_") || next.starts_with("step_");
    names.chain([""]).tuple_windows().find(|(name, next)| is_job(name, next)).map(|(name, _)| name)
}

struct Node<'a> {
    table: &'a ProcessTable,
    gpu_pids: &'a BTreeSet<u32>,
}

impl Node<'_> {
    fn stuck_processes(&self) -> Vec<Finding> {
        let stuck =
            self.table.iter().filter(|(_, process)| process.blocked_for >= Some(STUCK_AFTER));
        // Some threads of the kernel, all of which are its process 2's, idle in uninterruptible sleep.
        let is_the_kernels = |process: &HostProcess| {
            self.table
                .get(&process.parent)
                .is_some_and(|it| it.name == "kthreadd" && it.parent == 0)
        };
        let (unkillable, others): (Vec<_>, Vec<_>) = stuck
            .filter(|(_, process)| !is_the_kernels(process))
            .map(|(&pid, _)| pid)
            .partition(|pid| self.table[pid].is_exiting && self.gpu_pids.contains(pid));
        let describe = |pids: &[u32], is_error, what: &str, advice| {
            let shortest = pids.iter().filter_map(|pid| self.table[pid].blocked_for).min()?;
            let time = duration_text(shortest.as_secs_f64(), 0);
            let message =
                format!("{what} in uninterruptible sleep for {time}: {}", self.names(pids));
            Some(finding(is_error, Code::StuckProcess, message, advice))
        };
        let look = "/proc/PID/stack shows root what they wait for, which is usually a file system or a driver.";
        let findings = [
            describe(&unkillable, true, "killed processes have held a GPU", "Reboot the node."),
            describe(&others, false, "processes have been", look),
        ];
        findings.into_iter().flatten().collect()
    }

    fn leftover_processes(&self, own_user: u32) -> Vec<Finding> {
        let is_in_step = |process| self.ancestry(process).any(HostProcess::is_slurmstepd);
        let (in_steps, others): (Vec<_>, Vec<_>) =
            self.table.iter().partition(|(_, it)| is_in_step(it));
        let running_jobs = in_steps.iter().map(|(_, process)| Origin::of(process)).collect_vec();
        // Without cgroups, a daemon that a job has started can only be told by its user.
        let mut active_users: BTreeSet<_> = in_steps.iter().map(|(_, it)| it.user).collect();
        active_users.insert(own_user);

        let mut on_gpus = Vec::new();
        let mut of_ended_jobs = Vec::new();
        let mut of_no_job = Vec::new();
        for (&pid, process) in others {
            let is_daemon = GPU_DAEMONS.iter().any(|name| process.name.starts_with(name));
            if !process.is_a_persons() || is_daemon || process.state == State::Zombie {
                continue;
            }
            let is_on_gpu = self.gpu_pids.contains(&pid);
            let is_abandoned = || !active_users.contains(&process.user) && self.is_orphan(process);
            match Origin::of(process) {
                job @ Origin::Job(_) if running_jobs.contains(&job) => {}
                // A process that has been killed needs some seconds to free a GPU's memory.
                Origin::Job(_) if is_on_gpu && !process.is_exiting => on_gpus.push(pid),
                Origin::Job(_) => of_ended_jobs.push(pid),
                Origin::Login if is_on_gpu && is_abandoned() => of_no_job.push(pid),
                Origin::Unknown if is_abandoned() => of_no_job.push(pid),
                Origin::Login | Origin::Service | Origin::Unknown => {}
            }
        }
        let kinds = [
            (on_gpus, true, "processes of a Slurm job that has ended are still on a GPU"),
            (of_ended_jobs, false, "processes of a Slurm job that has ended are still there"),
            (of_no_job, false, "processes of a user who has no job on this node were left running"),
        ];
        let found = kinds.into_iter().filter(|(pids, ..)| !pids.is_empty());
        let describe = |(pids, is_error, what): (Vec<u32>, bool, &str)| {
            let message = format!("{what}: {}", self.names(&pids));
            finding(
                is_error,
                Code::LeftoverProcess,
                message,
                "Kill them, since they take from other jobs.",
            )
        };
        found.map(describe).collect()
    }

    /// Returns the process, its parent, and so on. The table is not read at one moment, so reused
    /// pids can form a cycle.
    fn ancestry<'a>(&'a self, process: &'a HostProcess) -> impl Iterator<Item = &'a HostProcess> {
        std::iter::successors(Some(process), |it| self.table.get(&it.parent)).take(self.table.len())
    }

    /// Returns whether neither a login nor a daemon stands between the process and init.
    fn is_orphan(&self, process: &HostProcess) -> bool {
        let own = self.ancestry(process).take_while(|it| it.user == process.user);
        own.last().is_some_and(|first| first.parent == INIT && first.name != "systemd")
    }

    fn names(&self, pids: &[u32]) -> String {
        let name = |pid: &u32| format!("{}[{pid}]", self.table[pid].name);
        let named = pids.iter().take(MAX_NAMED).map(name).join(", ");
        match pids.len().saturating_sub(MAX_NAMED) {
            0 => named,
            more => format!("{named} and {more} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::lines;
    use super::*;

    const ANN: u32 = 1000;
    const BOB: u32 = 1001;
    const ON_GPU: u32 = 50;
    const STEP_OF_7: &str = "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0";
    const SESSION: &str = "0::/user.slice/user-1001.slice/session-3.scope";

    fn process(name: &str, parent: u32, user: u32, cgroups: &str) -> HostProcess {
        let (name, cgroups) = (name.to_owned(), cgroups.to_owned());
        HostProcess { name, parent, user, cgroups, ..HostProcess::default() }
    }

    /// Judges one more process on a node where Ann's job 7 runs.
    fn judged(daemon: &str, pid: u32, added: HostProcess) -> Vec<String> {
        let table = ProcessTable::from([
            (1, process("systemd", 0, 0, "")),
            (2, process("kthreadd", 0, 0, "")),
            (10, process(daemon, 1, 0, "")),
            (11, process("sshd", 1, 0, "")),
            (
                20,
                process("slurmstepd", 1, 0, "0::/system.slice/slurmstepd.scope/job_7/step_0/slurm"),
            ),
            (21, process("train", 20, ANN, STEP_OF_7)),
            (pid, added),
        ]);
        let mut system = Part::default();
        judge(&table, &[21, ON_GPU].into(), 0, &mut system);
        lines(&system)
    }

    #[test]
    fn only_a_killed_process_that_is_stuck_on_a_gpu_fails_the_node() {
        let blocked = |seconds, is_exiting| HostProcess {
            state: State::Blocked { thread: 0 },
            blocked_for: Some(Duration::from_secs(seconds)),
            is_exiting,
            ..process("python", 20, ANN, STEP_OF_7)
        };
        assert!(judged("slurmd", ON_GPU, blocked(20, true)).is_empty());
        assert!(
            judged("slurmd", 60, HostProcess { parent: 2, user: 0, ..blocked(600, false) })
                .is_empty()
        );
        assert_eq!(
            judged("slurmd", ON_GPU, blocked(600, false)),
            [
                "warning[stuck-process] processes have been in uninterruptible sleep for 10 min: python[50]"
            ]
        );
        assert_eq!(
            judged("slurmd", ON_GPU, blocked(600, true)),
            [
                "error[stuck-process] killed processes have held a GPU in uninterruptible sleep for 10 min: python[50]"
            ]
        );
        let unknown = judged("slurmd", 60, HostProcess { blocked_for: None, ..blocked(0, false) });
        assert!(unknown[0].starts_with("no stuck processes"));
    }

    #[test]
    fn a_leftover_fails_the_node_only_if_an_ended_job_has_left_it_on_a_gpu() {
        let ended = "0::/system.slice/slurmstepd.scope/job_6/step_0/user/task_0";
        let forged = "0::/user.slice/user-1001.slice/user@1001.service/slurm/job_6/step_0";
        for (pid, added, expected) in [
            (ON_GPU, process("python", 1, ANN, ended), Some("error")),
            (
                ON_GPU,
                process("python", 1, BOB, "4:freezer:/slurm/uid_1001/job_6/step_0"),
                Some("error"),
            ),
            (60, process("python", 1, ANN, ended), Some("warning")),
            (ON_GPU, process("python", 1, BOB, SESSION), Some("warning")),
            (ON_GPU, process("python", 1, BOB, forged), Some("warning")),
            (60, process("python", 1, BOB, "0::/system.slice/slurmd.service"), Some("warning")),
            (ON_GPU, process("ray", 1, ANN, STEP_OF_7), None),
            (ON_GPU, process("ray", 1, ANN, "0::/system.slice/slurmd.service"), None),
            (ON_GPU, process("python", 11, BOB, SESSION), None),
            (60, process("tmux", 1, BOB, SESSION), None),
            (ON_GPU, process("nvidia-cuda-mps", 1, ANN, ended), None),
            (ON_GPU, process("exporter", 1, BOB, "0::/system.slice/exporter.service"), None),
            (ON_GPU, process("Xorg", 1, 0, ""), None),
        ] {
            assert!(judged("cron", pid, added.clone()).is_empty(), "without Slurm: {added:?}");
            let found = judged("slurmd", pid, added.clone());
            let severities = found.iter().filter_map(|line| line.split('[').next()).collect_vec();
            assert_eq!(severities, Vec::from_iter(expected), "{added:?}");
        }
    }
}
