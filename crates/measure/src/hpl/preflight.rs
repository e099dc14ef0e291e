//! Whether an `HPL.dat` suits the launch, before any of the allocation is spent on it.

use bytesize::ByteSize;
use rankwise_formats::{Dat, Grid};
use rankwise_linux::Sysroot;
use rankwise_model::finding::{Code, Finding, Severity};
use rankwise_model::hardware::{GpuRef, Topology};

use super::Machine;

/// The error names the line. What `machine` does not know is not checked.
pub fn preflight(
    dat: &Dat,
    ranks: Option<u64>,
    machine: &Machine,
    is_mixed: bool,
) -> Result<Vec<Finding>, String> {
    let mut findings = Vec::new();
    let (Some(largest), Some(smallest), Some(&n)) = (
        dat.grids.iter().copied().max_by_key(|grid| grid.ranks()),
        dat.grids.iter().copied().min_by_key(|grid| grid.ranks()),
        dat.ns.iter().max(),
    ) else {
        return Ok(findings);
    };
    let (line, needed) = (Dat::P_LINE, largest.ranks());
    match ranks {
        Some(ranks) if ranks < needed => {
            return Err(format!(
                "line {line} and the next have a grid of {largest}, which needs {needed} ranks, and there are {ranks}"
            ));
        }
        Some(ranks) if ranks > needed => {
            let message = format!(
                "its largest grid, {largest}, leaves {} of {ranks} ranks idle",
                ranks - needed
            );
            findings.push(Finding::new(
                Severity::Warning,
                Code::IdleRanks,
                "HPL.dat",
                message,
                "rankwise hpl dat writes one that uses all.",
            ));
        }
        _ => {}
    }
    findings.extend(check_memory(n, smallest, machine, is_mixed)?);
    Ok(findings)
}

/// Some builds keep the matrix on the host, some on the GPUs, and some on both. So only what fits
/// in neither way is refused.
fn check_memory(
    n: u64,
    grid: Grid,
    machine: &Machine,
    is_mixed: bool,
) -> Result<Option<Finding>, String> {
    let Some(on_host) = machine.host_bytes else { return Ok(None) };
    let Some(on_gpus) = machine
        .gpu_bytes
        .or((machine.gpus == 0).then_some(0))
        .map(|each| each.saturating_mul(machine.gpus))
    else {
        return Ok(None);
    };
    // HPL-MxP may keep it in f16 alone.
    let whole = (n as f64).powi(2) * if is_mixed { 2.0 } else { 8.0 };
    let needed = (whole / grid.ranks() as f64 * machine.ranks.min(grid.ranks()) as f64) as u64;
    let need = format!("N = {n} on {grid} needs {} on a node", ByteSize(needed));
    if needed > on_host.saturating_add(on_gpus) {
        let gpus = if on_gpus > 0 {
            format!(" and {} on its GPUs", ByteSize(on_gpus))
        } else {
            String::new()
        };
        return Err(format!(
            "line {} is too large: {need}, which has {}{gpus}; rankwise hpl dat writes one that fits",
            Dat::N_LINE,
            ByteSize(on_host)
        ));
    }
    let message = format!("{need}, whose GPUs have {}", ByteSize(on_gpus));
    let mut advice = "A build that keeps the matrix on the GPUs will run out of memory, and another will be slow.".to_owned();
    if !is_mixed {
        advice += " If the input is for HPL-AI, say so with --xhpl-ai.";
    }
    Ok((machine.gpus > 0 && needed > on_gpus)
        .then(|| Finding::new(Severity::Warning, Code::DoesNotFit, "HPL.dat", message, advice)))
}

/// The bytes of the smallest of these, if all tell.
pub fn gpu_memory(topology: &Topology, gpus: &[GpuRef]) -> Option<u64> {
    let bytes = |own: &GpuRef| {
        let gpu =
            topology.gpus.iter().find(|gpu| (Some(gpu.at.pci), gpu.part) == (own.pci, own.part))?;
        let sensor =
            rankwise_telemetry::open_sensor(gpu, Default::default(), &Sysroot::from_environment())
                .ok()?;
        Some((sensor.facts().memory_mib? as u64) << 20)
    };
    gpus.iter().map(bytes).min()?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_fits_nowhere_is_refused() {
        let node = Machine {
            ranks: 8,
            gpus: 8,
            gpu_bytes: Some(80 << 30),
            host_bytes: Some(500 << 30),
            nodes: 1,
        };
        let outcome = |n, q, machine| {
            let dat = Dat::of_one_run(n, 288, Grid { p: 4, q }, false);
            preflight(&dat, None, machine, false).map(|findings| findings.len()).ok()
        };
        assert_eq!(
            [288_000, 300_000, 400_000].map(|n| outcome(n, 2, &node)),
            [Some(0), Some(1), None]
        );
        assert_eq!(outcome(400_000, 4, &node), Some(0));
        assert_eq!(outcome(288_000, 2, &Machine { gpus: 0, ..node }), None);
    }
}
