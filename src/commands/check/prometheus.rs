//! `check --prometheus`: each node writes its own verdict and results.

use rankwise_analysis::Acceptance;
use rankwise_model::check::NodeCheck;
use rankwise_process::call_within;
use rankwise_process::signals::SIGXFSZ;
use rankwise_report::check_metrics;

use super::FILE_TIMEOUT;
use crate::textfile::Textfile;

/// Judges `host` among all `checks`, and writes its metrics.
pub fn write(file: &Textfile, host: &str, checks: &[NodeCheck]) {
    let acceptance = Acceptance::judge(checks.to_vec());
    let Some(node) = acceptance.nodes.iter().find(|node| node.host == host) else { return };
    let text = check_metrics(node);
    let target = file.clone();
    let replace = move || {
        // A limit on the size of files is then an error to report.
        rankwise_linux::signals::block(&[SIGXFSZ]);
        target.replace(&text)
    };
    if let Err(error) = call_within(FILE_TIMEOUT, replace).flatten() {
        file.warn(&error);
    }
}
