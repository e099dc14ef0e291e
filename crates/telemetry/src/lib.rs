//! Samples GPUs and processes, and says what is wrong with them.
//!
//! A [`Sensor`] reads one GPU and [`Trees`] reads processes. What is done with their samples is
//! pure and takes constant memory: [`Series`] shortens them, and [`Health`] judges them.

mod amd;
mod clock;
mod discovery;
mod health;
mod meter;
mod monitor;
mod nvidia;
mod sensor;
mod series;
mod trees;

pub use clock::SampleClock;
pub use discovery::topology_with_all_gpus;
pub use health::{Health, Limits, Moment};
pub use meter::Meter;
pub use monitor::Monitor;
pub use nvidia::{gpu_uses, nvidia_driver, nvidia_gpus};
pub use sensor::{EVERYDAY, GpuProcess, Reading, Sensor, Wanted, open};
pub use series::Series;
pub use trees::{Trees, Usage};
