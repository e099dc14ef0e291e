//! Brings the checkups of a launch together, through the record, so that none waits for a dead node
//! longer than it chooses to.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::Timestamp;
use rankwise_model::check::{NodeCheck, Part, PartKind};
use rankwise_model::env::Env;
use rankwise_model::finding::{Finding, Severity};
use rankwise_model::hardware::HostList;
use rankwise_model::run::{Entry, Termination};
use rankwise_placement::{DetectedLauncher, RankIdentity};
use rankwise_process::stop::Stop;
use rankwise_record::{Entries, Location, Recorder, Samples};

use crate::peers::Peers;

pub struct Gathering<'a> {
    recorder: Recorder<'a>,
    /// How many checkups there should be, for the process that speaks for them.
    count: Option<u32>,
    hosts: HostList,
    start: Instant,
}

pub struct Gathered {
    pub checkups: Vec<NodeCheck>,
    pub directory: Option<PathBuf>,
}

impl<'a> Gathering<'a> {
    pub fn begin(
        location: &Location,
        command: Vec<String>,
        launch: &RankIdentity,
        variables: &Env,
        on_finding: &'a dyn Fn(&Finding),
    ) -> Self {
        let size = launch.size(variables);
        let is_in_job = matches!(location, Location::Attempt(_));
        let of_step = launch.launcher == DetectedLauncher::Slurm && size > Some(1);
        let mut hosts =
            variables.parse("SLURM_STEP_NODELIST").filter(|_| of_step).unwrap_or_default();
        let common = launch.global_name(variables).or_else(|| {
            let peers =
                Peers::of(launch, variables).filter(|_| size != launch.local_size && !is_in_job)?;
            let name;
            (name, hosts) = meet_through_mpi(&peers).inspect_err(on_finding).ok()?;
            Some(name)
        });
        let count = if common.is_some() || is_in_job {
            (launch.rank == 0).then_some(size.unwrap_or(1))
        } else {
            launch.is_node_leader().then_some(launch.local_size.unwrap_or(1))
        };
        Self {
            recorder: Recorder::begin(
                location,
                command,
                common.or_else(|| launch.unique_name(variables)),
                on_finding,
            ),
            count,
            hosts,
            start: Instant::now(),
        }
    }

    /// `None` for a process whose checkup another speaks for. `timeout` is that of a silent device.
    pub fn finish(mut self, own: NodeCheck, timeout: Duration, stop: &Stop) -> Option<Gathered> {
        self.recorder.add(Entry::Checkup(own.clone().into()));
        let mut checkups = vec![own];
        if let Some((count @ 2.., directory)) = self.count.zip(self.recorder.directory()) {
            // Another node may lose a time-out in each stage, and have more memory to test.
            let deadline = Instant::now() + self.start.elapsed() + 3 * timeout;
            while checkups.len() < count as usize
                && Instant::now() < deadline
                && stop.signal().is_none()
            {
                thread::sleep(Duration::from_millis(200 + u64::from(count).min(5000)));
                let mut found = Vec::new();
                let read = Entries(&directory).read(Samples::None, |entry| {
                    if let Entry::Checkup(checkup) = entry {
                        found.push(*checkup);
                    }
                });
                if read.is_ok() && !found.is_empty() {
                    checkups = found;
                }
            }
            let absent = absent(&checkups, count, &self.hosts);
            absent
                .iter()
                .for_each(|checkup| self.recorder.add(Entry::Checkup(checkup.clone().into())));
            checkups.extend(absent);
        }
        let directory = self
            .recorder
            .end(Some(Termination { at: Timestamp::now(), signal: stop.signal(), status: None }))
            .directory;
        (self.count.is_some() || directory.is_none()).then_some(Gathered { checkups, directory })
    }
}

/// What stands for the ranks that have recorded nothing: their nodes, where those are known.
fn absent(checkups: &[NodeCheck], count: u32, hosts: &HostList) -> Vec<NodeCheck> {
    let blank = |host: &str, kind, name: &str, why: String| {
        let part = Part { kind, name: name.to_owned(), untested: Some(why), ..Part::default() };
        NodeCheck { host: host.to_owned(), parts: vec![part], ..NodeCheck::default() }
    };
    let silent = (count as usize).saturating_sub(checkups.len());
    let why = || {
        format!(
            "{silent} of {count} ranks have recorded nothing; they hang or have died, or --run-dir is not shared"
        )
    };
    let ranks = checkups.iter().counts_by(|checkup| &checkup.host);
    let most = ranks.values().copied().max().unwrap_or(0);
    let unheard = hosts.0.iter().filter(|host| !ranks.contains_key(host));
    let mut absent = unheard.map(|host| blank(host, PartKind::Task, "", why())).collect_vec();
    if silent > absent.len() * most {
        // Those with the fewest may have had more.
        let fewest = ranks.iter().min_set_by_key(|(_, count)| **count);
        absent
            .extend(fewest.into_iter().map(|(host, _)| blank(host, PartKind::Gpu, "ranks", why())));
    }
    absent
}

/// For a launcher that has no id of its own: a name, and for rank 0 the nodes. MPI has ended again before any test begins.
fn meet_through_mpi(peers: &Peers) -> Result<(String, HostList), Finding> {
    let world = peers.join().map_err(|finding| Finding {
        severity: Severity::Warning,
        advice: "Each node is judged on its own; rankwise report RUN... compares them.".to_owned(),
        ..finding
    })?;
    let own = format!("{}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), std::process::id());
    Ok((
        world.allgather(&own).swap_remove(0),
        world.gather(&super::short_host_name()).into_iter().collect(),
    ))
}
