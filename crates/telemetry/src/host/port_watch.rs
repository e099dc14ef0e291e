//! Tells which error counters of the node's fabric ports have grown during a job.

use std::time::{Duration, Instant};

use rankwise_linux::Sysroot;
use rankwise_model::finding::{Entity, Finding, Severity};

use super::judge::ports::{Times, judge};
use super::read::ports::{Port, PortReading};
use crate::sensor_thread::SensorThread;

/// Reads the counters twice, in a thread that nothing waits for longer than it chooses.
pub struct PortWatch {
    thread: SensorThread<Vec<(Port, PortReading)>>,
    root: Sysroot,
    started: Instant,
}

impl PortWatch {
    /// Returns `None` if the node has no InfiniBand or RoCE port.
    pub fn start(root: Sysroot) -> Option<Self> {
        let ports = Port::all(&root);
        if ports.is_empty() {
            return None;
        }
        let thread = SensorThread::spawn({
            let root = root.clone();
            move || Some(ports.into_iter().map(|port| (port.clone(), port.read(&root))).collect())
        });
        Some(Self { thread, root, started: Instant::now() })
    }

    /// Returns the findings, with the ports as their subjects.
    pub fn finish(self, timeout: Duration) -> Vec<Finding> {
        let Self { thread, root, started } = self;
        let times = Times { test: started.elapsed(), uptime: None };
        let parts = thread.call(timeout, move |ports| {
            let judge_port = |(port, before): &(Port, PortReading)| {
                judge(port.to_string(), Some(before), Some(&port.read(&root)), times)
            };
            ports.iter().filter_map(judge_port).collect::<Vec<_>>()
        });
        let mut findings = Vec::new();
        for part in parts.unwrap_or_default() {
            for finding in part.findings {
                // The fabric sends damaged packets again, so the job's results stand.
                let severity = finding.severity.min(Severity::Warning);
                findings
                    .push(Finding { severity, ..finding }.within(Entity::Part(part.name.clone())));
            }
        }
        findings
    }
}
