//! Jobs: from a job file to tasks, and to the command lines of schedulers and launchers.
//!
//! A job file, the site's file and flags are [`Layer`]s, which [`resolve`] checks and merges into a
//! [`Job`]. A job never lists its tasks: each [`Task`] is computed from its index.

mod background;
mod cache;
mod cases;
mod checkpoint_signal;
mod checks;
pub mod container;
pub mod environment;
mod expandable;
mod file;
mod job;
pub mod launcher;
mod margins;
mod metric;
mod node_choice;
pub mod plain_lines;
mod resources;
mod revision;
mod sample_interval;
pub mod sbatch;
pub mod scheduler;
pub mod shell;
mod snapshot;
mod stored;
mod sweep;
mod task;
mod text;
pub mod tool;
pub mod torch;
mod user_script;
mod value;

pub use background::Background;
pub use cache::Cache;
pub use checkpoint_signal::{CheckpointSignal, Signal};
pub use expandable::{Expandable, UnsetVariable};
pub use file::{
    JobError, Layer, ResolvedJob, STARTER, keys, name_of_command, nearest, read_text, resolve,
    schema,
};
pub use job::{Job, Stage};
pub use metric::{Metric, Reading, Readings, Series, Take};
pub use node_choice::NodeChoice;
pub use rankwise_model::job::{Memory, TimeLimit};
pub use resources::{Capacity, GpuAmount, Resources};
pub use revision::JobChanges;
pub use sample_interval::SampleInterval;
pub use snapshot::{Snapshot, SnapshotPaths, repository_around};
pub use sweep::MAX_TASKS;
pub use task::{Task, TaskDirs};
pub use text::Text;
pub use user_script::{ScriptCall, UserScript, compact_ranges, is_batch_script};
pub use value::Value;
