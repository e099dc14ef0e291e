//! Checks that an `HPL.dat` suits the launch, before any of the allocation is spent on it.

use bytesize::ByteSize;
use rankwise_formats::{Dat, Grid};
use rankwise_linux::Sysroot;
use rankwise_model::finding::{Code, Entity, Finding, Severity};
use rankwise_model::hardware::{GpuRef, Topology};

use super::sizing::Machine;

const ADVICE: &str = "To write an input that fits, run: rankwise hpl dat";

/// Returns warnings, or the message of an error that names the input's line. A count of ranks or a
/// size of memory that is unknown is not checked.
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
    let needed = largest.ranks();
    let ranks = ranks.unwrap_or(needed);
    if ranks < needed {
        return Err(format!(
            "lines {} and {} ask for a {largest} process grid, which needs {needed} ranks, but the launch has only {ranks}. Start it with -n {needed}. {ADVICE}",
            Dat::P_LINE,
            Dat::P_LINE + 1
        ));
    }
    if ranks > needed {
        let message = format!(
            "the largest process grid, {largest}, leaves {} of {ranks} ranks idle",
            ranks - needed
        );
        findings.push(warning(Code::IdleRanks, &message, ADVICE));
    }
    findings.extend(check_memory(n, smallest, machine, is_mixed)?);
    Ok(findings)
}

fn warning(code: Code, message: &str, advice: &str) -> Finding {
    let subject = Entity::File { path: "HPL.dat".to_owned(), line: None };
    Finding::new(Severity::Warning, code, subject, message, advice)
}

/// Checks that the matrix fits. Some builds keep it on the host, some on the GPUs, and some on both,
/// so it is refused only if it exceeds both together.
fn check_memory(
    n: u64,
    grid: Grid,
    machine: &Machine,
    is_mixed: bool,
) -> Result<Option<Finding>, String> {
    let Some(on_host) = machine.host_bytes else { return Ok(None) };
    let on_gpus = match machine.bytes_per_gpu {
        _ if machine.gpus_per_node == 0 => 0,
        Some(bytes) => bytes.saturating_mul(machine.gpus_per_node),
        None => return Ok(None),
    };
    // HPL-MxP may keep the matrix in f16 alone.
    let matrix = (n as f64).powi(2) * if is_mixed { 2.0 } else { 8.0 };
    let needed =
        (matrix / grid.ranks() as f64 * machine.ranks_per_node.min(grid.ranks()) as f64) as u64;
    let demand = format!("N = {n} on a {grid} grid needs {} per node", ByteSize(needed));
    if needed > on_host.saturating_add(on_gpus) {
        let mut supply = format!("{} of memory", ByteSize(on_host));
        if on_gpus > 0 {
            supply += &format!(" and {} on its GPUs", ByteSize(on_gpus));
        }
        return Err(format!(
            "the problem size on line {} is too large: {demand}, but a node has {supply}. {ADVICE}",
            Dat::N_LINE
        ));
    }
    if machine.gpus_per_node == 0 || needed <= on_gpus {
        return Ok(None);
    }
    let message = format!("{demand}, but a node's GPUs have only {}", ByteSize(on_gpus));
    let mut advice = "An HPL that keeps the matrix on the GPUs will run out of memory, and any other will be slow.".to_owned();
    if !is_mixed {
        advice += " If the input is for HPL-AI, add --xhpl-ai.";
    }
    Ok(Some(warning(Code::DoesNotFit, &message, &advice)))
}

/// Returns the bytes of memory of the smallest of `gpus`, if all of them report theirs.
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
    use itertools::Itertools;

    use super::*;

    #[test]
    fn only_what_cannot_run_is_refused_and_what_wastes_the_nodes_is_warned_of() {
        let gpus = Machine {
            nodes: 1,
            ranks_per_node: 8,
            gpus_per_node: 8,
            bytes_per_gpu: Some(80 << 30),
            host_bytes: Some(500 << 30),
        };
        let cpus = Machine { gpus_per_node: 0, ..gpus };
        let cases = [
            ("fits on the GPUs", 288_000, 2, 8, gpus),
            ("fits only with the host's memory", 300_000, 2, 8, gpus),
            ("fits nowhere", 400_000, 2, 8, gpus),
            ("fits on two nodes", 400_000, 4, 16, gpus),
            ("does not fit without GPUs", 288_000, 2, 8, cpus),
            ("too few ranks", 1000, 2, 4, gpus),
            ("too many ranks", 1000, 2, 12, gpus),
        ];
        let outcomes = cases.map(|(case, n, q, ranks, machine)| {
            let dat = Dat::of_one_run(n, 288, Grid { p: 4, q }, false);
            match preflight(&dat, Some(ranks), &machine, false) {
                Ok(findings) => format!(
                    "# {case}\naccepted{}",
                    findings.iter().map(|it| format!("\n{it}")).join("")
                ),
                Err(error) => format!("# {case}\nerror: {error}"),
            }
        });
        insta::assert_snapshot!("preflight", outcomes.join("\n\n"));
    }
}
