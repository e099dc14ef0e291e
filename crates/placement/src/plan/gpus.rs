//! Which GPUs of the pool each rank gets.

use itertools::Itertools;

use super::Planner;
use super::split::share;
use crate::pool::GpuShare;
use crate::{Error, Result};

impl Planner<'_> {
    /// For each rank, positions in the pool.
    pub(super) fn deal_gpus(&self, ranks: usize) -> Result<Vec<Vec<usize>>> {
        let count = self.pool.gpus.len();
        if let Some(list) = &self.request.gpus {
            let positions =
                list.0[..ranks].iter().map(|entry| entry.iter().map(|gpu| gpu as usize).collect());
            return Ok(positions.collect());
        }
        let each = self.request.gpus_per_rank.map(|gpus| gpus as usize);
        if let Some(each) = each.filter(|&each| each > count) {
            return Err(Error(format!("--gpus-per-rank {each}: the pool has {count} GPUs")));
        }
        if self.pool.gpu_share != GpuShare::Common {
            return Ok(vec![(0..each.unwrap_or(count)).collect(); ranks]);
        }
        let several_each = each.map_or(ranks < count, |each| each > 1);
        let order = if several_each { self.gpus_by_socket() } else { (0..count).collect() };
        let of_rank = |rank: usize| match each {
            None => order[share(count, ranks, rank)].to_vec(),
            Some(each) => {
                // Where there are too few, ranks share whole sets of GPUs.
                let sets = count.checked_div(each).unwrap_or(1).min(ranks);
                order[share(sets, ranks, rank).start * each..][..each].to_vec()
            }
        };
        Ok((0..ranks).map(of_rank).collect())
    }

    /// The pool's order, but with the GPUs of a package together, so that one rank's are.
    fn gpus_by_socket(&self) -> Vec<usize> {
        let socket = |gpu| {
            let cpus = &self.topology.locate(gpu)?.cpus;
            self.topology.sockets.iter().position(|socket| socket.cpus.intersects(cpus))
        };
        let sockets = self.pool.gpus.iter().map(socket).collect_vec();
        let first_on_socket =
            |&gpu: &usize| sockets.iter().position(|other| *other == sockets[gpu]);
        (0..sockets.len()).sorted_by_key(first_on_socket).collect()
    }
}
