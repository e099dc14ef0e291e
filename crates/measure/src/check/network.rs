//! The test of the network between nodes, which runs in a helper process on every rank.
//!
//! A rank can start MPI only once. So if MPI is needed early to name the launch, the same helper
//! stays, and measures at the end.

use std::cell::{OnceCell, RefCell};
use std::io;

use jiff::Timestamp;
use rankwise_benchmarks::{Assignment, Event, Settings};
use rankwise_compute::Accelerator;
use rankwise_model::hardware::{DeviceInfo, HostList};
use rankwise_mpi::World;
use rankwise_process::channel::{Received, Sender};
use rankwise_process::stop::Stop;
use rankwise_process::{Helper, Parent};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use super::network_parts::RankResults;
use super::request::CheckRequest;
use crate::mpi_rank::MpiRank;
use crate::worker::POLL_INTERVAL;

/// The subcommand of the helper that calls MPI.
pub const NETWORK_COMMAND: &str = "check-network";

/// What the launcher's variables do not always tell.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub name: String,
    pub size: u32,
    pub hosts: HostList,
}

#[derive(Serialize, Deserialize)]
struct Request {
    rank: MpiRank,
    node_name: String,
    task: Task,
}

#[derive(Serialize, Deserialize)]
enum Task {
    DescribeLaunch,
    Measure(Box<DeviceInfo>),
}

#[derive(Serialize, Deserialize)]
enum Message {
    Heartbeat,
    Launch(Launch),
    /// The results of all ranks. Only rank 0 gets any.
    Results(Vec<RankResults>),
    Failed(NetworkError),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum NetworkError {
    /// MPI is missing, or does not fit the launcher.
    NoMpi(rankwise_mpi::Error),
    /// The test has hung or crashed, on this rank or on another.
    Broken(String),
}

pub(super) struct NetworkTest<'a> {
    rank: MpiRank,
    request: &'a CheckRequest,
    stop: &'a Stop,
    helper: Option<Helper<Request, Message>>,
}

impl<'a> NetworkTest<'a> {
    pub(super) fn new(rank: MpiRank, request: &'a CheckRequest, stop: &'a Stop) -> Self {
        Self { rank, request, stop, helper: None }
    }

    pub(super) fn describe_launch(&mut self) -> Result<Launch, NetworkError> {
        match self.ask(Task::DescribeLaunch)? {
            Message::Launch(launch) => Ok(launch),
            _ => unreachable!("the helper answers what it is asked"),
        }
    }

    /// Exchanges messages with the other ranks, from the host's memory and from that of `device`.
    pub(super) fn measure(&mut self, device: DeviceInfo) -> Result<Vec<RankResults>, NetworkError> {
        match self.ask(Task::Measure(device.into()))? {
            Message::Results(results) => Ok(results),
            _ => unreachable!("the helper answers what it is asked"),
        }
    }

    fn ask(&mut self, task: Task) -> Result<Message, NetworkError> {
        let broken = |error: io::Error| NetworkError::Broken(format!("it cannot start: {error}"));
        let mut helper = match self.helper.take() {
            Some(helper) => helper,
            None => self.request.workers.start(NETWORK_COMMAND).map_err(broken)?,
        };
        let node_name = self.request.node_name.clone();
        helper
            .requests
            .send(&Request { rank: self.rank.clone(), node_name, task })
            .map_err(broken)?;
        let timeout = self.request.workers.timeout;
        let mut time_left = timeout;
        let reason = loop {
            match helper.messages.receive(POLL_INTERVAL) {
                _ if self.stop.signal().is_some() => break "it was interrupted".to_owned(),
                Received::Message(Message::Heartbeat) => time_left = timeout,
                Received::Message(Message::Failed(error)) => return Err(error),
                Received::Message(answer) => {
                    self.helper = Some(helper);
                    return Ok(answer);
                }
                Received::TimedOut if time_left > POLL_INTERVAL => time_left -= POLL_INTERVAL,
                Received::TimedOut => break format!("it hung for {} s", timeout.as_secs()),
                Received::Closed => break "its process died".to_owned(),
            }
        };
        Err(NetworkError::Broken(reason))
    }

    /// Lets the helper finalize MPI, without which mpirun would report an error.
    pub(super) fn finalize(self) {
        let Some(Helper { mut process, requests, messages }) = self.helper else { return };
        drop((requests, messages));
        let _ = process.wait_timeout(self.request.workers.timeout);
    }
}

pub fn serve_network() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let Parent { requests, messages } = Parent::<Request, Message>::connect()?;
    let server = Server { parent: messages, world: OnceCell::new() };
    let mut gpu = None;
    for Request { rank, node_name, task } in requests {
        match task {
            Task::DescribeLaunch => server.describe_launch(&rank, &node_name),
            Task::Measure(device) => gpu = server.measure(&rank, node_name, *device),
        }
    }
    // A GPU-aware MPI crashes if the GPU is closed before MPI_Finalize.
    drop(server);
    drop(gpu);
    Ok(())
}

struct Server {
    parent: Sender<Message>,
    world: OnceCell<World>,
}

impl Server {
    fn send(&self, message: &Message) {
        // If the parent has gone, its death signal is about to end this process.
        let _ = self.parent.send(message);
    }

    /// Exits without `MPI_Abort`, which would end the ranks before they have printed their results.
    fn fail(&self, error: NetworkError) -> ! {
        self.send(&Message::Failed(error));
        std::process::exit(1)
    }

    fn world(&self, rank: &MpiRank) -> &World {
        let start = || rank.start_mpi().unwrap_or_else(|it| self.fail(NetworkError::NoMpi(it)));
        self.world.get_or_init(start)
    }

    fn describe_launch(&self, rank: &MpiRank, node_name: &str) {
        let world = self.world(rank);
        let now = Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let name = world.allgather(&format!("{now}-{}", std::process::id())).swap_remove(0);
        let hosts = world.allgather(&node_name.to_owned()).into_iter().collect();
        self.send(&Message::Launch(Launch { name, size: world.size, hosts }));
    }

    /// Returns the GPU, if one was opened.
    fn measure(&self, rank: &MpiRank, host: String, device: DeviceInfo) -> Option<Accelerator> {
        let own = RefCell::new(RankResults { host: host.clone(), ..RankResults::default() });
        let on_event = |event| match event {
            Event::Result(result) => own.borrow_mut().results.push(*result),
            Event::Finding(finding) => own.borrow_mut().findings.push(finding),
            Event::Fatal(finding) => self.fail(NetworkError::Broken(finding.message)),
            _ => self.send(&Message::Heartbeat),
        };
        let settings = Settings {
            quick: true,
            passes: 9.try_into().ok(),
            wrong_values_listed: 1,
            ..Settings::default()
        };
        let assignment = Assignment { host, device, benchmarks: vec!["network".into()], settings };
        let gpu = assignment.run(|| Some(self.world(rank)), &on_event);
        self.send(&Message::Results(self.world(rank).gather(&own.into_inner())));
        gpu
    }
}
