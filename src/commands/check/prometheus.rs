//! `check --prometheus`: each node writes its own verdict and results.

use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rankwise_analysis::Acceptance;
use rankwise_model::check::NodeCheck;
use rankwise_process::signals::SIGXFSZ;
use rankwise_report::check_metrics;

use crate::textfile::Textfile;

/// A file system that hangs must not hang the check.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Judges `host` among all `checks`, and writes its metrics.
pub fn write(file: &Textfile, host: &str, checks: &[NodeCheck]) {
    let acceptance = Acceptance::judge(checks.to_vec());
    let Some(node) = acceptance.nodes.iter().find(|node| node.host == host) else { return };
    if let Err(error) = write_in_time(file.clone(), check_metrics(node)) {
        file.warn(&error);
    }
}

fn write_in_time(file: Textfile, text: String) -> io::Result<()> {
    let (sender, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        // A limit on the size of files is then an error to report.
        rankwise_linux::signals::block(&[SIGXFSZ]);
        sender.send(file.replace(&text))
    })?;
    outcome.recv_timeout(WRITE_TIMEOUT).unwrap_or(Err(ErrorKind::TimedOut.into()))
}
