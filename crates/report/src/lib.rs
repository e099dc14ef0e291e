//! Turns a run into something to read.

mod acceptance;
mod devices;
mod export;
mod json;
mod page;
mod picture;
mod pieces;
mod ranks;
mod results;
mod sheets;
mod table;
mod tasks;
mod text;
mod watched;

pub use acceptance::acceptance_text;
pub use devices::device_lines;
pub use export::{report_json, spreadsheet};
pub use json::Document;
pub use page::html_page;
pub use picture::node_picture;
pub use pieces::pieces_table;
pub use ranks::{binding_line, hello_jobstep_lines, plan_table, sightings_table};
pub use results::results_table;
pub use sheets::{hpl_table, ranks_table};
pub use table::plain_table;
pub use tasks::{gpu_times, state_counts, task_findings, tasks_table};
pub use text::report_text;
pub use watched::watch_summary;
