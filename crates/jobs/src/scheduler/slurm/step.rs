//! The srun that starts something on some of an allocation's nodes.
//!
//! Every size is spelled out, since what srun inherits from its job differs from release to release.

use rankwise_model::job::TaskShape;

use crate::scheduler::Allocation;

pub struct Step<'a> {
    pub allocation: &'a Allocation,
    pub name: &'a str,
    pub hosts: &'a [String],
}

impl Step<'_> {
    fn srun(&self, ranks: u32, gpus: Option<u32>) -> Vec<String> {
        vec![
            "srun".to_owned(),
            format!("--job-name={}", self.name),
            format!("--nodelist={}", self.hosts.join(",")),
            format!("--nodes={}", self.hosts.len()),
            format!("--ntasks={ranks}"),
            gres(gpus),
            // All the job's memory, without keeping it from other steps.
            "--mem=0".to_owned(),
            "--export=ALL".to_owned(),
        ]
    }

    /// Without `cores_each`, the ranks have all of the job's cores on their nodes.
    pub fn of_ranks(&self, shape: TaskShape, cores_each: Option<u32>) -> Vec<String> {
        let mut words = self.srun(shape.ranks, shape.gpus_per_node);
        words.push("--kill-on-bad-exit=1".to_owned());
        // A site's WaitTime would kill the others soon after the first rank is done.
        words.push("--wait=0".to_owned());
        words.push(if shape.ranks.is_multiple_of(shape.nodes) {
            format!("--ntasks-per-node={}", shape.ranks_per_node)
        } else {
            "--distribution=block,NoPack".to_owned()
        });
        match cores_each {
            Some(cores) => {
                words.extend(["--exact".to_owned(), format!("--cpus-per-task={cores}")]);
                words
                    .extend(self.allocation.has_threads.then(|| "--threads-per-core=1".to_owned()));
            }
            None => words.push("--whole".to_owned()),
        }
        words
    }

    /// One process on each node that takes nothing from the ranks, and outlives its peers.
    pub fn of_helpers(&self) -> Vec<String> {
        let mut words = self.srun(self.hosts.len() as u32, None);
        let options = [
            "--ntasks-per-node=1",
            "--overlap",
            "--whole",
            "--mpi=none",
            "--kill-on-bad-exit=0",
            "--wait=0",
        ];
        words.extend(options.map(str::to_owned));
        words
    }
}

fn gres(gpus: Option<u32>) -> String {
    gpus.filter(|&gpus| gpus > 0)
        .map_or("--gres=none".to_owned(), |gpus| format!("--gres=gpu:{gpus}"))
}

/// All of a new job's first node. It takes nothing from later steps, and leaves them the job's sizes.
pub(super) fn of_shell(shape: TaskShape, has_terminal: bool) -> Vec<String> {
    let options = "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --mem=0 --mpi=none \
                   --cpu-bind=none --preserve-env";
    let words = options.split_whitespace().chain(has_terminal.then_some("--pty"));
    words.map(str::to_owned).chain([gres(shape.gpus_per_node)]).collect()
}
