//! The lists of `map_cpu`, `mask_gpu` and their kin, such as `0*2,4` and `0xff,0xff00`.

use rankwise_model::hardware::CpuSet;

/// Returns a set of CPUs or GPUs for each rank. Slurm starts a short list over.
pub(super) fn for_each_rank(list: &str, has_masks: bool, ranks: usize) -> Option<Vec<CpuSet>> {
    let mut sets = Vec::new();
    for item in list.split(',').take(ranks) {
        let (entry, repeats) = item.split_once('*').unwrap_or((item, "1"));
        let set = match entry.strip_prefix("0x") {
            _ if has_masks => CpuSet::from_mask(entry).ok()?,
            Some(digits) => CpuSet::from_iter([u32::from(u16::from_str_radix(digits, 16).ok()?)]),
            None => CpuSet::from_iter([u32::from(entry.parse::<u16>().ok()?)]),
        };
        sets.extend(std::iter::repeat_n(
            set,
            repeats.parse::<usize>().ok()?.min(ranks - sets.len()),
        ));
    }
    (!sets.is_empty()).then(|| sets.into_iter().cycle().take(ranks).collect())
}
