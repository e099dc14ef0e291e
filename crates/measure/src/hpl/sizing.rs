//! Chooses N, NB, P and Q, and says why.

use bytesize::ByteSize;
use rankwise_formats::{Dat, Grid};
use rankwise_model::bench::squarest;

/// So many like nodes. The rest is that of each.
#[derive(Debug, Clone, Copy, Default)]
pub struct Machine {
    pub nodes: u64,
    pub ranks: u64,
    pub host_bytes: Option<u64>,
    pub gpus: u64,
    /// Of each GPU.
    pub gpu_bytes: Option<u64>,
}

pub struct Sizing {
    pub dat: Dat,
    /// A sentence each.
    pub reasons: [String; 3],
}

impl Sizing {
    /// `fill` is the percentage of the memory for the matrix. The error says which flag is needed.
    pub fn choose(machine: &Machine, nb: Option<u64>, fill: Option<u64>) -> Result<Self, String> {
        let &Machine { nodes, gpus, .. } = machine;
        let has_gpus = gpus > 0;
        let (memories, each, what) = if has_gpus {
            (
                nodes * gpus,
                machine.gpu_bytes.ok_or("the GPUs' memory is not known here; give --gpu-memory")?,
                "GPU",
            )
        } else {
            (
                nodes,
                machine.host_bytes.ok_or("the nodes' memory is not known here; give --memory")?,
                "node",
            )
        };
        let ranks = u32::try_from(nodes * machine.ranks)
            .map_err(|_| "those are more ranks than MPI can count")?;
        let (few, many) = squarest(ranks);
        let (few, many) = (u64::from(few.min(many)), u64::from(few.max(many)));
        let (grid, lean) = if has_gpus {
            (Grid { p: many, q: few }, "taller than wide, as GPUs factorise a panel quickly")
        } else {
            (
                Grid { p: few, q: many },
                "wider than tall, as a panel's pivoting waits for its column",
            )
        };
        let (usual_nb, usual_fill) = if has_gpus { (1024, 85) } else { (192, 80) };
        let why_nb = if nb.is_some() {
            "as given".to_owned()
        } else {
            format!(
                "at which a {}'s matrix products are near their peak",
                if has_gpus { "GPU" } else { "CPU" }
            )
        };
        let (nb, fill) = (nb.unwrap_or(usual_nb), fill.unwrap_or(usual_fill));

        let bytes = memories as f64 * each as f64;
        let most = ((bytes * fill as f64 / 100.0 / 8.0).sqrt() as u64).min(i32::MAX as u64);
        let even = nb
            * (1..=few)
                .map(|times| times * many)
                .find(|blocks| blocks % few == 0)
                .unwrap_or(few * many);
        let (step, why_step) = if even > nb && most % even <= most / 50 {
            (even, "so that all ranks have as many blocks")
        } else {
            (nb, "the block")
        };
        let n = most / step * step;
        if n == 0 {
            return Err(format!("not one block of {nb} fits in that memory"));
        }
        let share = 800.0 * (n as f64).powi(2) / bytes;
        let reasons = [
            format!(
                "N = {n}: the matrix takes {share:.1}% of {memories} x {} of {what} memory; it is the largest multiple of {step}, {why_step}, within {fill}%",
                ByteSize(each)
            ),
            format!("NB = {nb}: {why_nb}"),
            format!(
                "P x Q = {grid}: the squarest grid of {nodes} x {} ranks{}",
                machine.ranks,
                if few == many { String::new() } else { format!("; {lean}") }
            ),
        ];
        Ok(Self { dat: Dat::of_one_run(n, nb, grid, has_gpus), reasons })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(machine: Machine) -> (u64, u64, String) {
        let Dat { ns, nbs, grids, .. } = Sizing::choose(&machine, None, None).unwrap().dat;
        (ns[0], nbs[0], grids[0].to_string())
    }

    #[test]
    fn the_matrix_fills_the_memory_that_it_lives_in() {
        let gpus = Machine {
            nodes: 1,
            ranks: 8,
            gpus: 8,
            gpu_bytes: Some(80 << 30),
            host_bytes: Some(2 << 40),
        };
        assert_eq!(chosen(gpus), (266_240, 1024, "4 x 2".to_owned()));
        let cpus = Machine { nodes: 3, ranks: 64, gpus: 0, host_bytes: Some(256 << 30), ..gpus };
        assert_eq!(chosen(cpus), (285_696, 192, "12 x 16".to_owned()));
        // Even shares would cost too much of N.
        assert_eq!(
            chosen(Machine { ranks: 7, gpus: 7, gpu_bytes: Some(8 << 30), ..gpus }).0,
            78_848
        );
    }
}
