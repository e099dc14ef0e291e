//! Decides, applies and checks where ranks run. Deciding is pure, and acting is thin:
//!
//! - A process's [`LaunchContext`] gives its [`RankIdentity`] (which rank it is) and its [`Pool`]
//!   (the CPUs and GPUs that its launch may use on this node).
//! - A [`Planner`] divides the pool. Ranks do not communicate: each computes the same plan.
//! - [`bind`] applies one rank's part of the plan.
//! - [`observe`] reads the binding of live ranks, and judges it by the same rules as a plan.

mod bind;
mod config;
mod env_changes;
mod error;
mod export;
mod gpu_view;
mod judge;
mod launch;
mod lists;
mod locality;
mod marker;
pub mod observe;
mod plan;
mod pool;
mod request;
mod runtime_env;
mod warning;

pub use bind::{RankPlacement, bind};
pub use config::read_config;
pub use env_changes::EnvChanges;
pub use error::{Error, Result};
pub use export::{hpl_flags, srun_flags};
pub use gpu_view::{amd_gpus_in_opencl, restrict_visible_gpus};
pub use judge::{judge_predicted, judge_recorded, judge_recorded_locality};
pub use launch::{Ancestor, DetectedLauncher, LaunchContext, RankIdentity, RankOverrides};
pub use lists::{AffinityList, NicList};
pub use locality::binding_near_gpu;
pub use plan::{MAX_LOCAL_RANKS, Plan, Planner};
pub use pool::Pool;
pub use request::{CoreScope, GpuNames, Request, Visibility};
pub use runtime_env::THREAD_COUNTS;
