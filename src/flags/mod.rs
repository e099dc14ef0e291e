//! Flags that several commands share.

mod binding;
mod env;
mod format;
mod job;
mod metrics;
mod node;
mod node_choice;
mod rank;
mod resources;
mod run;
mod run_search;
mod site;
mod sweep;
mod task;

use std::str::FromStr;

pub use binding::BindingFlags;
use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use env::{EnvFlags, recordable_argv, with_empty_env_values};
pub use format::{FormatFlags, JsonFlag, OutputFormat};
pub use job::{JobFlags, check_bind, only_for_job_files, resolve};
pub use metrics::{MetricCorrections, metric_setting};
pub use node::NodeFlags;
pub use node_choice::NodeChoiceFlags;
pub use rank::RankFlags;
pub use resources::{LimitFlags, ResourceFlags};
pub use run::{RunFlags, note_jobs_still_going};
pub use run_search::{
    RunNamer, all_runs_called, choose, choose_run, not_found, paths_for, run_argument,
};
pub use site::{SiteFlags, site_file};
use strum::VariantNames;
pub use task::{TaskChoice, TaskFlag};

/// One of an enum's names, which the help and the errors then list.
pub fn named<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}
