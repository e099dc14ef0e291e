//! Renders what rankwise has recorded and analysed, as text, JSON, CSV, SVG, HTML and metrics. It judges nothing.
//!
//! Each table is defined once, as a [`Table`], from which all formats are written.

mod acceptance;
mod bench;
mod charts;
mod cost;
mod devices;
mod figure;
mod findings;
mod hpl;
mod html;
mod json;
mod notable;
mod placement;
mod profile;
mod prometheus;
mod provenance;
mod results;
mod runs;
mod scaling;
mod stacks;
mod svg_files;
mod sweep;
mod table;
mod tasks;
mod tasks_csv;
mod text;
mod topology;
mod units;
mod watch;

pub use acceptance::acceptance_text;
pub use bench::{bench_json, bench_ranks_table, bench_table};
pub use devices::device_list;
pub use figure::is_own_figure;
pub use hpl::hpl_table;
pub use html::html_page;
pub use json::report_json;
pub use placement::{binding_line, plan_table, predicted_table, where_table};
pub use profile::{folded_stacks, profile_json, profile_line, profile_summary};
pub use prometheus::{check_metrics, watch_metrics};
pub use results::results_csv;
pub use runs::{RunLine, runs_table};
pub use stacks::{StacksDocument, stacks_text};
pub use svg_files::{SvgFile, svg_files};
pub use table::Table;
pub use tasks::{gpu_times_table, state_counts, task_note, tasks_table};
pub use tasks_csv::{TaskRow, tasks_csv};
pub use text::report_text;
pub use topology::topology_tree;
pub use watch::watch_summary;
