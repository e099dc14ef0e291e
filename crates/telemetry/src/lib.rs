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
mod error_counters;
mod health;
mod host;
mod meter;
mod monitor;
mod nvidia;
mod pcie_samples;
mod process_trees;
mod sensor;
mod sensor_thread;
mod series;
mod xid;

pub use activity::gpu_activity;
pub use clock::SampleClock;
pub use discovery::{number_gpus, open_sensor, topology_with_all_gpus};
pub use downsampler::Downsampler;
pub use error_counters::{CounterGrowth, ErrorCounter, ErrorKind};
pub use health::{Health, Limits, Observation};
pub use host::{HOST_HELPER_COMMAND, HostMonitor, OwnGpus, PortWatch, serve_host_helper};
pub use meter::Meter;
pub use monitor::{GpuHealth, GpuUsage, Monitor};
pub use nvidia::{gpu_uses, nvidia_driver, nvidia_gpus};
pub use process_trees::{ProcessTrees, Usage};
pub use sensor::{DEFAULT_QUANTITIES, Diagnosis, GpuProcess, Quantities, Sensor};
pub use sensor_thread::SensorThread;
pub use series::Series;
pub use xid::Xid;
