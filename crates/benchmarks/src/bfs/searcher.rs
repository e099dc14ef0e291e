//! Launches `kernel.cl`.

use std::fmt;

use rankwise_compute::{Accelerator, Arg, Buffer, Device, Kernel, Memory, Program, Result};

use super::graph::Graph;

/// The distance between two counters, in words, which gives each its own cache line.
const LINE: usize = 32;
/// The levels that are queued between two looks at the frontier. A needless launch costs far less
/// than reading back whether it is needed.
const LEVELS_AT_ONCE: u32 = 12;
/// About the number of threads that a multiprocessor holds.
const THREADS_PER_UNIT: usize = 2048;

#[derive(Debug, Clone, Copy)]
pub(super) struct Plan {
    pub group_size: u32,
    pub threads_per_vertex: usize,
    pub is_chained: bool,
}

impl Plan {
    pub(super) fn program(self) -> Program {
        Program::new::<u32>(include_str!("kernel.cl"), self.group_size, 1)
            .define("LINE", LINE)
            .define("TEAM", self.threads_per_vertex)
            .define("CHAINED", self.is_chained.into())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.is_chained { "chained, " } else { "a launch a level, " })?;
        match self.threads_per_vertex {
            1 => f.write_str("a thread to a vertex"),
            threads_per_vertex => write!(f, "{threads_per_vertex} threads to a vertex"),
        }
    }
}

pub(super) struct Arrays {
    pub levels: Buffer<u32>,
    frontiers: Buffer<u32>,
    counters: Buffer<u32>,
    starts: Buffer<u32>,
    neighbours: Buffer<u32>,
}

impl Arrays {
    pub(super) fn new(device: &Accelerator, graph: &Graph) -> Result<Self> {
        Ok(Self {
            levels: device.alloc(graph.vertices())?,
            frontiers: device.alloc(2 * graph.vertices())?,
            counters: device.alloc(5 * LINE)?,
            starts: device.upload(&graph.starts)?,
            neighbours: device.upload(&graph.neighbours)?,
        })
    }

    fn args(&self, last: Option<u32>) -> Vec<Arg> {
        let Self { levels, frontiers, counters, starts, neighbours } = self;
        let vertices = (levels.len() as u32).into();
        [levels.arg(), frontiers.arg(), counters.arg(), vertices, starts.arg(), neighbours.arg()]
            .into_iter()
            .chain(last.map(Arg::from))
            .collect()
    }

    fn is_empty(&self, level: u32) -> Result<bool> {
        let index = level as usize % 3 * LINE;
        Ok(self.counters.read(index..index + 1)?[0] == 0)
    }
}

pub(super) struct Searcher {
    begin: Kernel,
    search: Kernel,
    threads: usize,
    is_chained: bool,
}

impl Searcher {
    pub(super) fn new(device: &Accelerator, plan: Plan) -> Result<Self> {
        let module = device.compile(&plan.program())?;
        Ok(Self {
            begin: module.kernel("begin")?,
            search: module.kernel("search")?,
            threads: THREADS_PER_UNIT * device.info().compute_units as usize,
            is_chained: plan.is_chained,
        })
    }

    pub(super) fn search(&self, arrays: &Arrays, source: u32) -> Result<()> {
        self.begin.launch_threads(arrays.levels.len(), &arrays.args(Some(source)))?;
        if self.is_chained {
            return self.search.launch_threads(self.threads, &arrays.args(None));
        }
        let mut level = 0;
        while level == 0 || level % LEVELS_AT_ONCE > 0 || !arrays.is_empty(level)? {
            self.search.launch_threads(self.threads, &arrays.args(Some(level)))?;
            level += 1;
        }
        Ok(())
    }
}
