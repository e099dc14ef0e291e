//! The GPUs in Slurm's lists of generic resources (GRES).

use itertools::Itertools;

use crate::scheduler::cluster::GpuCount;

/// Reads a list such as `gpu:a100:2(IDX:0,2),nic:1`.
pub(super) fn gpus(gres: &str) -> Vec<GpuCount> {
    let without_parentheses: String = gres.split(['(', ')']).step_by(2).collect();
    let parse = |entry: &str| match entry.trim().split(':').collect_vec()[..] {
        ["gpu", ref gpu_type @ .., count] => Some(GpuCount {
            gpu_type: gpu_type.first().map(|&name| name.to_owned()),
            count: count.parse().ok()?,
        }),
        _ => None,
    };
    without_parentheses.split(',').filter_map(parse).collect()
}

pub(super) fn gpu_count(gres: &str) -> u32 {
    gpus(gres).iter().map(|gpus| gpus.count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_counted_by_type() {
        let count = |name: Option<&str>, count| GpuCount { gpu_type: name.map(Into::into), count };
        let gres = "nic:1(IDX:7),gpu:a100:2(IDX:1,3),gpu:t4:1(S:0-1),mps:400";
        assert_eq!(gpus(gres), [count(Some("a100"), 2), count(Some("t4"), 1)]);
        assert_eq!([gpus("gpu:4"), gpus("(null)")], [vec![count(None, 4)], vec![]]);
    }
}
