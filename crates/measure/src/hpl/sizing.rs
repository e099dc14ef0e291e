//! Chooses N, NB, P and Q, and says why.

use bytesize::ByteSize;
use rankwise_formats::{Dat, Grid};
use rankwise_model::bench::squarest;

/// The equal nodes that HPL runs on.
#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub nodes: u64,
    pub ranks_per_node: u64,
    pub gpus_per_node: u64,
    /// The memory of each node.
    pub host_bytes: Option<u64>,
    pub bytes_per_gpu: Option<u64>,
}

pub struct Sizing {
    pub dat: Dat,
    /// One line each that explains N, NB and the process grid.
    pub reasons: [String; 3],
}

impl Sizing {
    /// Sizes a run whose matrix takes up to `fill` percent of the memory. An error is a message.
    pub fn choose(machine: &Machine, nb: Option<u64>, fill: Option<u64>) -> Result<Self, String> {
        let has_gpus = machine.gpus_per_node > 0;
        let (grid, grid_reason) = choose_grid(machine)?;
        let (usual_nb, usual_fill, processor) =
            if has_gpus { (1024, 85, "GPU") } else { (192, 80, "CPU") };
        let nb_reason = match nb {
            Some(_) => "you chose this block size".to_owned(),
            None => {
                format!("at this block size, a {processor} multiplies matrices near its peak rate")
            }
        };
        let nb = nb.unwrap_or(usual_nb);
        let (n, n_reason) = choose_n(machine, nb, grid, fill.unwrap_or(usual_fill))?;
        let reasons = [
            format!("N = {n}: {n_reason}"),
            format!("NB = {nb}: {nb_reason}"),
            format!("P x Q = {grid}: {grid_reason}"),
        ];
        Ok(Self { dat: Dat::of_one_run(n, nb, grid, has_gpus), reasons })
    }
}

/// Returns the process grid and the reason for it.
fn choose_grid(machine: &Machine) -> Result<(Grid, String), String> {
    let ranks = machine.nodes * machine.ranks_per_node;
    let ranks =
        u32::try_from(ranks).map_err(|_| format!("{ranks} ranks are more than MPI can count"))?;
    let (one, other) = squarest(ranks);
    let [short, long] = [one.min(other), one.max(other)].map(u64::from);
    let mut grid = Grid { p: short, q: long };
    let mut reason = format!(
        "this is the squarest grid for {} x {} ranks",
        machine.nodes, machine.ranks_per_node
    );
    if short < long && machine.gpus_per_node > 0 {
        grid = Grid { p: long, q: short };
        reason += "; P is the larger, since GPUs factorise a panel quickly";
    } else if short < long {
        reason += "; P is the smaller, since pivoting waits for all ranks of a column";
    }
    Ok((grid, reason))
}

/// Returns the matrix's order and the reason for it.
fn choose_n(machine: &Machine, nb: u64, grid: Grid, fill: u64) -> Result<(u64, String), String> {
    let (count, size, owner) = if machine.gpus_per_node > 0 {
        let size = machine
            .bytes_per_gpu
            .ok_or("the GPUs' memory is not known on this machine. Give it with --gpu-memory")?;
        (machine.nodes * machine.gpus_per_node, size, "GPU")
    } else {
        let size = machine
            .host_bytes
            .ok_or("the nodes' memory is not known on this machine. Give it with --memory")?;
        (machine.nodes, size, "node")
    };
    let bytes = count as f64 * size as f64;
    let max_n = ((bytes * fill as f64 / 100.0 / 8.0).sqrt() as u64).min(i32::MAX as u64);
    // A multiple of NB x lcm(P, Q) balances the load, which is worth up to 2% of N.
    let mut multiples = (1..=grid.p).map(|factor| factor * grid.q);
    let balanced = nb * multiples.find(|blocks| blocks % grid.p == 0).unwrap_or(grid.ranks());
    let (step, purpose) = if balanced > nb && max_n % balanced <= max_n / 50 {
        (balanced, "which gives every rank the same number of blocks")
    } else {
        (nb, "the block size")
    };
    let n = max_n / step * step;
    if n == 0 {
        return Err(format!(
            "not even one block of {nb} x {nb} fits in that memory. Choose a smaller --nb"
        ));
    }
    let percent = 800.0 * (n as f64).powi(2) / bytes;
    let size = ByteSize(size);
    let reason = format!(
        "the matrix takes {percent:.1}% of {count} x {size} of {owner} memory; within {fill}%, this is the largest multiple of {step}, {purpose}"
    );
    Ok((n, reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_matrix_fills_the_memory_that_it_lives_in() {
        let gpus = Machine {
            nodes: 1,
            ranks_per_node: 8,
            gpus_per_node: 8,
            bytes_per_gpu: Some(80 << 30),
            host_bytes: Some(2 << 40),
        };
        let cpus = Machine {
            nodes: 3,
            ranks_per_node: 64,
            gpus_per_node: 0,
            host_bytes: Some(256 << 30),
            ..gpus
        };
        // Here a balanced load would cost too much of N.
        let seven =
            Machine { ranks_per_node: 7, gpus_per_node: 7, bytes_per_gpu: Some(8 << 30), ..gpus };
        let sizings =
            [gpus, cpus, seven].map(|machine| Sizing::choose(&machine, None, None).unwrap());
        let chosen = sizings
            .each_ref()
            .map(|Sizing { dat, .. }| (dat.ns[0], dat.nbs[0], dat.grids[0].p, dat.grids[0].q));
        assert_eq!(chosen, [(266_240, 1024, 4, 2), (285_696, 192, 12, 16), (78_848, 1024, 7, 1)]);
        insta::assert_snapshot!("reasons", sizings.map(|it| it.reasons.join("\n")).join("\n\n"));
    }
}
