//! Lists the numbered entries of a sysfs folder.

use std::path::Path;

use rankwise_linux::entries;

/// Returns the numbers of the entries that are named like `node3`, in ascending order.
pub(super) fn numbered(folder: &Path, prefix: &str) -> Vec<u32> {
    let number = |name: &String| name.strip_prefix(prefix)?.parse().ok();
    let mut numbers: Vec<_> = entries(folder).iter().filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}
