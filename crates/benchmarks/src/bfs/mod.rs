//! A breadth-first search that gives each vertex its level, counted in the edges that it reaches.

mod graph;
mod searcher;

use graph::{Graph, UNSEEN};
use rankwise_compute::{Accelerator, Memory};
use searcher::{Arrays, Plan, Searcher};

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
    programs: || CHAINED.into_iter().chain(SAFE).map(Plan::program).collect(),
};

const ADVICE: &str = "Give a graph in METIS's format, and a source that has an edge.";
const CHAINED: [Plan; 3] = plans(1024, true);
const SAFE: [Plan; 3] = plans(256, false);
/// Beyond it, the tickets could overflow, and one launch would outlast a desktop's watchdog.
const DEEPEST_CHAINED: u32 = 100_000;

const fn plans(group_size: u32, is_chained: bool) -> [Plan; 3] {
    let plan = Plan { group_size, team: 1, is_chained };
    [plan, Plan { team: 4, ..plan }, Plan { team: 32, ..plan }]
}

struct Search {
    expected: Vec<u32>,
    arrays: Arrays,
}

impl Problem for Search {
    type Output = u32;

    fn output(&mut self) -> &mut dyn Memory<u32> {
        &mut self.arrays.levels
    }

    fn check(&self, checker: Checker) -> Result<()> {
        let expected = &self.expected;
        checker.rows(&self.arrays.levels, 4096, |row| {
            expected[row * 4096..].iter().copied().map(Exactly)
        })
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

    let is_deep = expected.iter().any(|level| (DEEPEST_CHAINED..UNSEEN).contains(level));
    let plans = if is_deep {
        SAFE.into()
    } else {
        harness.by_progress(&CHAINED, &SAFE, plans(256, true)[1])
    };
    let methods = harness.methods(&plans, |plan| {
        let searcher = Searcher::new(device, plan)?;
        Ok(Method::new(plan, move |search: &mut Search| searcher.search(&search.arrays, source)))
    })?;
    let mut search = Search { expected, arrays: Arrays::new(device, &graph)? };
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
