//! Assigns the GPUs of the pool to ranks.

use itertools::Itertools;
use rankwise_model::counted;

use super::planner::Planner;
use super::split::block;
use crate::error::{Error, Result};
use crate::pool::GpuShare;

/// Returns the indices of each rank's GPUs in the pool.
pub(super) fn assign(planner: &Planner, ranks: usize) -> Result<Vec<Vec<usize>>> {
    if let Some(list) = &planner.request.gpus {
        let entries = list.0[..ranks].iter();
        return Ok(entries.map(|entry| entry.iter().map(|gpu| gpu as usize).collect()).collect());
    }
    let count = planner.pool.gpus.len();
    let per_rank = planner.request.gpus_per_rank.map(|gpus| gpus as usize);
    if let Some(wanted) = per_rank.filter(|&wanted| wanted > count) {
        return Err(Error(format!(
            "--gpus-per-rank {wanted}: the pool has {}. Lower the number, or ask the scheduler for \
             more GPUs.",
            counted(count, "GPU")
        )));
    }
    if planner.pool.gpu_share != GpuShare::Common {
        return Ok(vec![(0..per_rank.unwrap_or(count)).collect(); ranks]);
    }
    let several_each = per_rank.map_or(ranks < count, |gpus| gpus > 1);
    let order = if several_each { order_by_socket(planner) } else { (0..count).collect() };
    let of_rank = |rank: usize| match per_rank {
        None => order[block(count, ranks, rank)].to_vec(),
        Some(size) => {
            // If there are too few GPUs, ranks share whole sets of them.
            let sets = count.checked_div(size).unwrap_or(1).min(ranks);
            order[block(sets, ranks, rank).start * size..][..size].to_vec()
        }
    };
    Ok((0..ranks).map(of_rank).collect())
}

/// Groups the pool's GPUs by socket, so that a rank with several gets them from one socket.
fn order_by_socket(Planner { topology, pool, .. }: &Planner) -> Vec<usize> {
    let socket = |gpu| {
        let cpus = &topology.locate(gpu)?.cpus;
        topology.sockets.iter().position(|socket| socket.cpus.intersects(cpus))
    };
    let sockets = pool.gpus.iter().map(socket).collect_vec();
    let first_on_socket = |&gpu: &usize| sockets.iter().position(|other| *other == sockets[gpu]);
    (0..sockets.len()).sorted_by_key(first_on_socket).collect()
}
