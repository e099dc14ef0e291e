//! A breadth-first search that gives each vertex its level, counted in the edges that it reaches.

mod graph;

use graph::{Graph, UNSEEN};
use rankwise_compute::{Accelerator, Buffer, Device, Memory, Program};

use crate::check::{Checker, Exactly};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::lines::Lines;
use crate::sizing::count;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "bfs",
    summary: "a breadth-first search",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: |harness| harness.attempt("", measure),
    programs: || TEAMS.map(program).into(),
};

const ADVICE: &str = "Give a graph in METIS's format, and a source that has an edge.";
const GROUP_SIZE: u32 = 256;
/// Threads to a vertex.
const TEAMS: [usize; 3] = [1, 4, 32];
/// A level that is queued in vain costs far less than asking whether it is needed.
const LEVELS_AT_ONCE: u32 = 12;

fn program(team: usize) -> Program {
    Program::new::<u32>(include_str!("kernel.cl"), GROUP_SIZE, 1).define("TEAM", team)
}

struct Search {
    expected: Vec<u32>,
    starts: Buffer<u32>,
    neighbours: Buffer<u32>,
    levels: Buffer<u32>,
    frontiers: [Buffer<u32>; 2],
    sizes: Buffer<u32>,
}

impl Problem for Search {
    type Output = u32;

    fn output(&mut self) -> &mut dyn Memory<u32> {
        &mut self.levels
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let expected = &self.expected;
        checker.rows(&self.levels, 4096, |row| expected[row * 4096..].iter().copied().map(Exactly))
    }
}

fn graph(harness: &Harness<Accelerator>) -> Result<Graph> {
    let (settings, room) = (harness.settings, harness.room()?);
    if let Some(path) = &settings.graph {
        return Graph::read(Lines::open(path.as_ref(), ADVICE)?, harness.room_for_file()?);
    }
    let shoc = settings.shoc_size.map(|size| size.pick([1000, 10_000, 100_000, 1_000_000]));
    let vertices =
        settings.elements.or(shoc).unwrap_or(room.array_bytes(2) / 128).clamp(2, 1 << 30);
    room.require(&[4 * vertices; 6])?;
    Ok(Graph::tree(vertices as u32))
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let (device, source, graph) = (harness.device, harness.settings.source_vertex, graph(harness)?);
    let (vertices, ends) = (graph.vertices(), graph.neighbours.len());
    if source as usize >= vertices || graph.around(source as usize).is_empty() {
        let problem = format!("vertex {source} has no edge; the {vertices} vertices count from 0");
        return Err(Failure::File { path: "--source-vertex".into(), problem, advice: ADVICE });
    }
    let expected = graph.levels(source as usize);
    let reached = (0..vertices).filter(|&vertex| expected[vertex] != UNSEEN);
    let edges = reached.map(|vertex| graph.around(vertex).len()).sum::<usize>() as f64 / 2.0;

    let groups = 8 * device.info().compute_units as usize;
    let methods = harness.methods(&TEAMS, |team| {
        let module = device.compile(&program(team))?;
        let (begin, expand) = (module.kernel("begin")?, module.kernel("expand")?);
        Ok(Method::new(
            format!("{team} thread{} to a vertex", if team == 1 { "" } else { "s" }),
            move |Search { starts, neighbours, levels, frontiers, sizes, .. }: &mut Search| {
                levels.poison()?;
                begin.launch(1, &[levels.arg(), frontiers[0].arg(), sizes.arg(), source.into()])?;
                for level in 0u32.. {
                    if level % LEVELS_AT_ONCE == 0
                        && level > 0
                        && sizes.read(0..3)?[level as usize % 3] == 0
                    {
                        break;
                    }
                    let [frontier, next] =
                        [level, level + 1].map(|level| frontiers[level as usize % 2].arg());
                    expand.launch(
                        groups,
                        &[
                            levels.arg(),
                            next,
                            frontier,
                            sizes.arg(),
                            starts.arg(),
                            neighbours.arg(),
                            level.into(),
                        ],
                    )?;
                }
                Ok(())
            },
        ))
    })?;
    let mut search = Search {
        expected,
        starts: device.upload(&graph.starts)?,
        neighbours: device.upload(&graph.neighbours)?,
        levels: device.alloc(vertices)?,
        frontiers: [device.alloc(vertices)?, device.alloc(vertices)?],
        sizes: device.alloc(3)?,
    };
    let (atts, of_graph) = (format!("v:{vertices}_e:{ends}"), 4 * (vertices + 1 + ends));
    let metric = Metric::new(
        "edges",
        format!("{}:{}", count(vertices), count(ends / 2)),
        Work::Items(edges),
    )
    .in_shoc("BFS", &atts, "GB/s", (of_graph + 4 * vertices) as f64 / edges)
    .moving([of_graph, 4 * vertices])
    .in_shoc("BFS_teps", &atts, "Edges/s", 1e9)
    .in_shoc_as_time("BFS_kernel_time", &atts, "s", edges / 1e9);
    harness.measure(&[metric], &mut search, &methods).map(drop)
}
