//! Runs a check in a helper process, so that it ends in time whatever happens.
//!
//! A thread that is stuck in a driver or a file system keeps its whole process from exiting, and
//! would keep a Prolog waiting with it. A helper in that state is left behind.

use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rankwise_model::check::{NodeCheck, Part, PartKind};
use rankwise_model::finding::{Code, Finding, Severity, Subject};
use rankwise_placement::{LaunchContext, RankIdentity};
use rankwise_process::channel::Received;
use rankwise_process::stop::Stop;
use rankwise_process::{Helper, OnDrop, Parent, helper_command};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use super::request::CheckRequest;
use crate::worker::is_crash;

/// The subcommand of the helper that checks the node.
pub const GUARD_COMMAND: &str = "check-guard";

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
enum Message {
    Stage(String),
    Ended(Result<Box<NodeCheck>, String>),
}

/// Checks the node, which fails if that takes longer than `time_limit`. An error is a message about
/// a request that cannot be met.
pub fn run_within(request: &CheckRequest, time_limit: Duration) -> Result<NodeCheck, String> {
    let start = Instant::now();
    let mut check = request.empty_check();
    let mut part = Part { kind: PartKind::System, name: "check".to_owned(), ..Part::default() };
    match follow_helper(request, time_limit) {
        Ok(End::Result(result)) => return result.map(|check| *check),
        Ok(End::Fault(finding)) => part.findings.push(finding),
        Err(error) => part.untested = Some(format!("the check could not run: {error}")),
    }
    check.parts.push(part);
    check.seconds = Some(start.elapsed().as_secs_f64());
    Ok(check)
}

enum End {
    Result(Result<Box<NodeCheck>, String>),
    /// The helper has hung or crashed.
    Fault(Finding),
}

fn follow_helper(request: &CheckRequest, time_limit: Duration) -> io::Result<End> {
    let mut helper = Helper::start(helper_command(GUARD_COMMAND), OnDrop::Kill)?;
    helper.requests.send(request)?;
    let fault = |code, message: String| {
        let advice = "Look for errors in dmesg, and reboot the node.";
        End::Fault(Finding::new(Severity::Error, code, Subject::default(), message, advice))
    };
    let mut stage = "starting".to_owned();
    // This counts polls and not the clock, so that a suspended job is not taken for a hung one.
    let mut time_left = time_limit;
    while !time_left.is_zero() {
        match helper.messages.receive(POLL_INTERVAL) {
            Received::Message(Message::Stage(next)) => stage = next,
            Received::Message(Message::Ended(result)) => return Ok(End::Result(result)),
            Received::TimedOut => time_left = time_left.saturating_sub(POLL_INTERVAL),
            Received::Closed => {
                let Some(status) = helper.process.wait_timeout(time_left)? else { break };
                let message = format!("its process died while {stage} ({status})");
                if is_crash(status) {
                    return Ok(fault(Code::DeviceFailed, message));
                }
                return Err(io::Error::other(message));
            }
        }
    }
    let seconds = time_limit.as_secs();
    Ok(fault(Code::DeviceHung, format!("it had not ended after {seconds} s, while {stage}")))
}

pub fn serve_guard() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let mut parent = Parent::<CheckRequest, Message>::connect()?;
    let request = parent.request()?;
    let context = LaunchContext::own().map_err(io::Error::other)?;
    let identity = RankIdentity::detect_or_alone(&context).map_err(io::Error::other)?;
    let messages = Mutex::new(parent.messages);
    let send = |message| messages.lock().expect("sending does not panic").send(&message);
    let on_stage = |stage| drop(send(Message::Stage(stage)));
    let own = super::run(&request, &context, &identity, &Stop::default(), &on_stage);
    send(Message::Ended(own.map(|own| own.check.into())))
}
