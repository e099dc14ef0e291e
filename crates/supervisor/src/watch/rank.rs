//! The sampling of one rank of a job, for that rank's supervisor.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use rankwise_linux::{host_name, process_env};
use rankwise_model::env::Env;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::run::Termination;
use rankwise_process::legacy::forwarder::SignalForwarder;
use rankwise_telemetry::Limits;

use super::link::Link;
use super::{SamplerMessage, SamplerRequest, WatchRequest};

/// The command runs whatever becomes of its sampling.
pub(crate) struct RankSampler {
    /// The error says why the sampling has not started.
    link: Result<Link, String>,
    summed_up: Receiver<()>,
    on_finding: fn(&Finding),
}

impl RankSampler {
    /// `added` are the command's variables that this process lacks, which may choose its GPUs.
    /// `on_finding` hears of warnings and errors; all findings go into the record.
    pub(crate) fn start(
        relay: &mut SignalForwarder,
        added: &Env,
        on_finding: fn(&Finding),
    ) -> Self {
        let (sums_up, summed_up) = mpsc::channel();
        let on_notice = move |notice| {
            match notice {
                SamplerMessage::Finding(finding) if finding.severity > Severity::Info => {
                    on_finding(&finding)
                }
                SamplerMessage::Summary(_) => _ = sums_up.send(()),
                _ => {}
            }
            ControlFlow::Continue(())
        };
        let own = process_env();
        let link = Limits::from_variables(&own.pairs().chain(added.pairs()).collect()).and_then(
            |limits| {
                let request = WatchRequest {
                    interval: Duration::from_secs(1),
                    count: None,
                    only: Vec::new(),
                    columns: Vec::new(),
                    in_full: true,
                    limits,
                    run_dir: None,
                    arguments: Vec::new(),
                };
                let order = SamplerRequest { request, command_pid: relay.command_pid() };
                Link::start(&order, added, None, on_notice).map_err(|error| error.to_string())
            },
        );
        if let Ok(link) = &link {
            relay.spare(link.pid());
        }
        Self { link, summed_up, on_finding }
    }

    pub(crate) fn finish(self, ending: Termination, relay: &mut SignalForwarder) {
        let why = match self.link {
            Ok(link) => {
                link.finish(ending, || relay.is_told_to_end_now());
                if self.summed_up.try_recv().is_ok() {
                    return;
                }
                "the sampler has crashed or hangs".to_owned()
            }
            Err(why) => format!("the sampler has not started: {why}"),
        };
        let advice =
            "The command was not affected, and the record has the samples that were taken.";
        (self.on_finding)(&Finding::new(
            Severity::Warning,
            Code::NotSampled,
            host_name(),
            why,
            advice,
        ));
    }
}
