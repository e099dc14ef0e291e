//! Samples GPUs and processes, and says what is wrong with them.
//!
//! A [`Sensor`] reads one GPU, always in a [`SensorThread`], and [`ProcessTrees`] reads processes. What
//! is done with their samples is pure and takes constant memory: [`Series`] downsamples them, and
//! [`Health`] judges them.

mod activity;
mod amd;
mod clock;
mod discovery;
mod downsampler;
mod health;
mod meter;
mod monitor;
mod nvidia;
mod process_trees;
mod sensor;
mod sensor_thread;
mod series;

pub use activity::gpu_activity;
pub use clock::SampleClock;
pub use discovery::{number_gpus, open_sensor, topology_with_all_gpus};
pub use downsampler::Downsampler;
pub use health::{Health, Limits, Observation};
pub use meter::Meter;
pub use monitor::Monitor;
pub use nvidia::{gpu_uses, nvidia_driver, nvidia_gpus};
pub use process_trees::{ProcessTrees, Usage};
pub use sensor::{DEFAULT_QUANTITIES, GpuProcess, Quantities, Sensor};
pub use sensor_thread::SensorThread;
pub use series::Series;
