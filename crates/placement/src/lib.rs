//! Where ranks run. Deciding is pure and acting is thin:
//!
//! - a process's [`LaunchContext`] tells its [`RankIdentity`] (which rank am I) and its [`Pool`] (what may my
//!   launch use on this node);
//! - a [`Planner`] deals the pool out. Ranks never talk: each computes the same plan;
//! - [`bind`] applies one rank's part;
//! - [`observe`] looks at real ranks, and they are judged by the same rules as a plan.

mod bind;
mod context;
mod export;
mod judge;
mod launch;
mod marker;
pub mod observe;
mod plan;
mod pool;
mod request;
mod visible;

pub use bind::{RankPlacement, bind, binding_near_gpu};
pub use context::{Ancestor, LaunchContext};
pub use export::{hpl_flags, srun_flags};
pub use judge::judge_recorded;
pub use launch::{DetectedLauncher, RankIdentity, RankOverrides};
pub use plan::{EnvChanges, MAX_LOCAL_RANKS, Plan, Planner};
pub use pool::Pool;
pub use request::{AffinityList, CoreScope, GpuNames, NicList, Request, Visibility, read_config};
pub use visible::restrict_visible_gpus;

/// What was asked for cannot be done here. Nothing has been started.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;
