//! How many ranks a launch starts, and on how many nodes.

use super::line::Launch;
use super::options::Launcher;
use crate::request::{IMPLY_TASKS, Shape, product};

impl Launch {
    /// Returns the sizes of what this launch starts in a job of the given shape.
    pub fn shape_in(&self, job: Shape) -> Shape {
        match self.launcher {
            _ if !self.is_understood => Shape::default(),
            Launcher::Srun => self.srun_shape(job),
            Launcher::Mpirun => self.mpirun_shape(job),
            Launcher::Other => Shape::default(),
            Launcher::Torchrun | Launcher::Accelerate | Launcher::Deepspeed => self.python_shape(),
        }
    }

    /// srun inherits each size from the job, unless it is given another.
    fn srun_shape(&self, job: Shape) -> Shape {
        const OTHER_LAYOUTS: [&str; 5] =
            ["nodelist", "exclude", "relative", "het-group", "multi-prog"];
        let own_or =
            |name, inherited| if self.has(name) { self.number(&[name]) } else { inherited };
        let has_other_layout = OTHER_LAYOUTS.iter().chain(&IMPLY_TASKS).any(|name| self.has(name));
        let nodes = own_or("nodes", job.nodes.filter(|_| !has_other_layout));
        let own_per_node = self.number(&["ntasks-per-node"]);
        let keeps_layout = !has_other_layout
            && (!self.has("nodes") || nodes == job.nodes)
            && (!self.has("ntasks-per-node") || own_per_node == job.tasks_per_node);
        // Releases differ in what they make of the job's number of tasks beside another layout.
        let tasks = own_or("ntasks", job.tasks.filter(|_| keeps_layout));
        let nodes = match (nodes, tasks) {
            (Some(nodes), Some(tasks)) => Some(nodes.min(tasks)),
            (None, Some(1)) => Some(1),
            (_, None) if self.has("ntasks") && !self.has("nodes") => None,
            _ => nodes,
        };
        let tasks_per_node = match (nodes, tasks) {
            _ if self.has("ntasks-per-node") => {
                own_per_node.map(|most| most.min(tasks.unwrap_or(most)))
            }
            _ if keeps_layout && !self.has("ntasks") => job.tasks_per_node,
            (Some(nodes), Some(tasks)) => Some(tasks.div_ceil(nodes)),
            _ => None,
        };
        let gpus_per_task = own_or("gpus-per-task", job.gpus_per_task);
        let names_gpus = self.has("gres") || self.has("gpus") || self.has("gpus-per-task");
        let inherited_gpus = job.gpus_per_node.filter(|_| !names_gpus);
        Shape {
            nodes,
            tasks,
            tasks_per_node,
            cpus_per_task: own_or("cpus-per-task", job.cpus_per_task),
            gpus_per_node: own_or(
                "gpus-per-node",
                product(gpus_per_task, tasks_per_node).or(inherited_gpus),
            ),
            gpus_per_task,
        }
    }

    /// Without a count, mpirun starts a rank for each of the job's tasks, but a mapping or a host
    /// list may change that.
    fn mpirun_shape(&self, job: Shape) -> Shape {
        let per_node = self.number(&["N", "npernode", "ppn", "perhost"]);
        let tasks = self.number(&["n", "np", "c"]);
        match (tasks, per_node) {
            _ if self.options.is_empty() => Shape { gpus_per_task: None, ..job },
            (None, Some(_)) if self.option(&["n", "np", "c"]).is_some() => {
                Shape { tasks_per_node: per_node, ..Shape::default() }
            }
            _ => Shape {
                tasks: tasks.or(product(per_node, job.nodes)),
                tasks_per_node: per_node.or(tasks.filter(|_| job.nodes == Some(1))),
                cpus_per_task: job.cpus_per_task.filter(|_| tasks.is_some() && tasks == job.tasks),
                gpus_per_node: job.gpus_per_node,
                ..Shape::default()
            },
        }
    }

    /// Returns the whole group of ranks that a launcher on one node expects to be a part of.
    fn python_shape(&self) -> Shape {
        let (nodes, tasks_per_node) = match self.launcher {
            Launcher::Accelerate => {
                let nodes = self.number(&["num-machines"]);
                let total = self.number(&["num-processes"]);
                (nodes, total.zip(nodes).map(|(total, nodes)| total.div_ceil(nodes)))
            }
            Launcher::Deepspeed => (self.number(&["num-nodes"]), self.number(&["num-gpus"])),
            _ => {
                let alone = self.has("standalone").then_some(1);
                (
                    self.number(&["nnodes", "nnode"]).or(alone),
                    self.number(&["nproc-per-node", "nproc"]),
                )
            }
        };
        Shape { nodes, tasks: product(nodes, tasks_per_node), tasks_per_node, ..Shape::default() }
    }
}
