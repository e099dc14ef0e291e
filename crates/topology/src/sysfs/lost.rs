//! GPUs that the PCI bus lists, and that nobody can use.

use std::fs::File;
use std::io::Read;

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;

/// Returns why nobody can use `gpu`, if that is so. Unlike the driver's own list of GPUs, the answer
/// is the same inside a container or a job.
pub fn why_lost(root: &Sysroot, gpu: &Gpu) -> Option<&'static str> {
    let folder = root.path(&format!("/sys/bus/pci/devices/{}", gpu.at.pci));
    let mut vendor = [0; 2];
    // Reading this file queries the card. If the card does not answer, all bits are set.
    File::open(folder.join("config")).and_then(|mut file| file.read_exact(&mut vendor)).ok()?;
    // They are also set for a healthy SR-IOV virtual function, which has no vendor id of its own.
    if vendor == [u8::MAX; 2] && !folder.join("physfn").is_symlink() {
        Some("it has fallen off the PCI bus")
    } else if !folder.join("driver").is_symlink() && gpu.device_file.is_none() {
        Some("it is on the PCI bus, but no driver is bound to it")
    } else {
        None
    }
}
