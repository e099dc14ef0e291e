//! Lists a GPU that CUDA hides from this process. Once CUDA lists a MIG instance, it lists neither
//! another instance nor a whole GPU, so each of those needs a process that is shown only that one.

use std::io;

use rankwise_compute::Inventory;
use rankwise_model::hardware::{DeviceId, DeviceInfo};
use rankwise_process::Parent;
use rankwise_process::channel::Received;

use crate::worker::WorkerConfig;

/// The subcommand of the helper that lists CUDA's devices.
pub const LISTING_COMMAND: &str = "check-listing";

/// Returns what CUDA lists to a process that is shown only `uuid`, or `None` if it gives no answer.
pub(super) fn list_alone(uuid: &str, config: &WorkerConfig) -> Option<Vec<DeviceInfo>> {
    let mut helper = config.showing_only(uuid).start::<(), _>(LISTING_COMMAND).ok()?;
    match helper.messages.receive(config.timeout) {
        Received::Message(devices) => Some(devices),
        Received::TimedOut | Received::Closed => None,
    }
}

pub fn serve_listing() -> io::Result<()> {
    let parent = Parent::<(), Vec<DeviceInfo>>::connect()?;
    let inventory = Inventory::discover_for(&[DeviceId::Cuda(0)]);
    parent.messages.send(&inventory.cuda_devices().cloned().collect())
}
