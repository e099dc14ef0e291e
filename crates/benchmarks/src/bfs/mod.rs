//! A breadth-first search that gives each vertex its level, counted in the edges that it reaches.

mod graph;
mod searcher;

use graph::{Graph, UNVISITED};
use rankwise_compute::{Accelerator, Memory};
use searcher::{Arrays, Plan, Searcher};

use crate::check::{Checker, Exactly};
use crate::failure::{Failure, Result};
use crate::harness::{Harness, Method, Metric, Problem, Work};
use crate::line_reader::LineReader;
use crate::sizing::format_count;
use crate::{Benchmark, Scope};

pub(crate) const BENCHMARK: Benchmark = Benchmark {
    name: "bfs",
    summary: "a breadth-first search",
    scope: Scope::Device,
    on_cpu: None,
    on_accelerator: |harness| harness.run_part("", measure),
    programs: || CHAINED.into_iter().chain(SAFE).map(Plan::program).collect(),
};

const ADVICE: &str = "Give --graph an undirected graph in METIS format.";
const CHAINED: [Plan; 3] = plans(1024, true);
const SAFE: [Plan; 3] = plans(256, false);
/// The deepest graph that one chained launch may search. In a deeper one the kernel's tickets could
/// overflow, and the launch would outlast a desktop's watchdog.
const MAX_CHAINED_DEPTH: u32 = 100_000;

const fn plans(group_size: u32, is_chained: bool) -> [Plan; 3] {
    let plan = Plan { group_size, threads_per_vertex: 1, is_chained };
    [plan, Plan { threads_per_vertex: 4, ..plan }, Plan { threads_per_vertex: 32, ..plan }]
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
    let settings = harness.settings;
    let budget = harness.budget()?;
    if let Some(path) = &settings.graph {
        return Graph::read(LineReader::open(path.as_ref(), ADVICE)?, harness.file_budget()?);
    }
    let shoc = settings.shoc_size.map(|size| size.pick([1000, 10_000, 100_000, 1_000_000]));
    let vertices =
        settings.elements.or(shoc).unwrap_or(budget.array_bytes(2) / 128).clamp(2, 1 << 30);
    budget.ensure_fits(&[4 * vertices; 6])?;
    Ok(Graph::tree(vertices as u32))
}

fn measure(harness: &Harness<Accelerator>) -> Result<()> {
    let device = harness.device;
    let source = harness.settings.source_vertex;
    let graph = graph(harness)?;
    let vertices = graph.vertices();
    let ends = graph.neighbours.len();
    if source as usize >= vertices || graph.neighbours_of(source as usize).is_empty() {
        return Err(Failure::BadSourceVertex { vertex: source, vertices });
    }
    let expected = graph.levels(source as usize);
    let reached = (0..vertices).filter(|&vertex| expected[vertex] != UNVISITED);
    let edges = reached.map(|vertex| graph.neighbours_of(vertex).len()).sum::<usize>() as f64 / 2.0;

    let is_deep = expected.iter().any(|level| (MAX_CHAINED_DEPTH..UNVISITED).contains(level));
    let plans = if is_deep {
        SAFE.into()
    } else {
        harness.chained_or_safe(&CHAINED, &SAFE, plans(256, true)[1])
    };
    let methods = harness.methods(&plans, |plan| {
        let searcher = Searcher::new(device, plan)?;
        Ok(Method::new(plan, move |search: &mut Search| searcher.search(&search.arrays, source)))
    })?;
    let mut search = Search { expected, arrays: Arrays::new(device, &graph)? };
    let atts = format!("v:{vertices}_e:{ends}");
    let graph_bytes = 4 * (vertices + 1 + ends);
    let metric = Metric::new(
        "edges",
        format!("{}:{}", format_count(vertices), format_count(ends / 2)),
        Work::Items(edges),
    )
    .with_shoc_row("BFS", &atts, "GB/s", (graph_bytes + 4 * vertices) as f64 / edges)
    .with_pcie_row([graph_bytes, 4 * vertices])
    .with_shoc_row("BFS_teps", &atts, "Edges/s", 1e9)
    .with_shoc_time_row("BFS_kernel_time", &atts, "s", edges / 1e9);
    harness.measure(&[metric], &mut search, &methods).map(drop)
}
