//! GPUs that the PCI bus lists, and that nobody can use.

use std::fs::File;
use std::io::Read;

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;

/// Unlike the driver's own list, this is the same inside a container or a job.
pub fn why_lost(root: &Sysroot, gpu: &Gpu) -> Option<&'static str> {
    let (folder, mut vendor) = (root.path(&format!("/sys/bus/pci/devices/{}", gpu.at.pci)), [0; 2]);
    // This file asks the card itself, and a read that nothing answers gives ones.
    File::open(folder.join("config")).and_then(|mut file| file.read_exact(&mut vendor)).ok()?;
    if vendor == [u8::MAX; 2] {
        Some("it has fallen off the PCI bus")
    } else if !folder.join("driver").is_symlink() && gpu.device_file.is_none() {
        Some("it is on the PCI bus, and no driver has it")
    } else {
        None
    }
}
