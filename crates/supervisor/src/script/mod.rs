//! Supervises the processes of a user's own batch script.
//!
//! The script must behave as it does under sbatch. So these supervisors bind nothing, set no
//! variable, print nothing and wait for no background work. They only sample, profile and record.

mod part;
mod supervision;

pub use part::{ScriptPart, ScriptSpec, is_full_of_steps};
pub use supervision::{ScriptEnd, ScriptSupervisor, observe};
