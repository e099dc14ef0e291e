//! Prometheus's text format, for the textfile collector of node_exporter.
//!
//! Dashboards and alerts rely on the names and labels: add to them, and remove none.

mod check;
mod exposition;
mod watch;

pub use check::check_metrics;
pub use watch::watch_metrics;
