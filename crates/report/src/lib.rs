//! Turns a run into something to read.

mod acceptance;
mod code_versions;
mod devices;
mod export;
mod json;
mod page;
mod picture;
mod pieces;
mod ranks;
mod results;
mod secrets;
mod sheets;
mod study;
mod table;
mod tasks;
mod text;
mod watched;

pub use acceptance::Acceptance;
pub use code_versions::CodeVersions;
pub use devices::device_lines;
pub use json::Document;
pub use picture::node_picture;
pub use pieces::pieces_table;
pub use ranks::{binding_line, hello_jobstep_lines, plan_table, sightings_table};
pub use results::results_table;
pub use secrets::Secrets;
pub use sheets::{hpl_table, ranks_table};
pub use study::{Configuration, Key, Point, Report, RunData, TaskData, Topic, Trial, Value};
pub use table::plain_table;
pub use tasks::{gpu_times, state_counts, task_findings, tasks_table};
pub use watched::watch_summary;
