//! Undirected graphs: SHOC's tree, and METIS's files.

use std::collections::VecDeque;
use std::num::Wrapping;

use crate::failure::Result;
use crate::line_reader::LineReader;
use crate::random::split_mix;

pub(super) const UNVISITED: u32 = u32::MAX;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Graph {
    /// The index in `neighbours` at which each vertex's list begins, followed by the total length.
    pub starts: Vec<u32>,
    /// The adjacency lists, which hold each edge twice.
    pub neighbours: Vec<u32>,
}

impl Graph {
    /// Builds a complete binary tree.
    pub(super) fn tree(vertices: u32) -> Self {
        let mut graph =
            Self { starts: vec![0], neighbours: Vec::with_capacity(2 * vertices as usize) };
        for vertex in 0..vertices {
            let children = [1, 2]
                .map(|child| 2 * vertex + child)
                .into_iter()
                .filter(|&child| child < vertices);
            graph.neighbours.extend(children.chain(vertex.checked_sub(1).map(|before| before / 2)));
            graph.starts.push(graph.neighbours.len() as u32);
        }
        graph
    }

    /// Reads a METIS file. Memory grows only with the lines that are really there, up to
    /// `available` bytes.
    pub(super) fn read(mut lines: LineReader, available: u64) -> Result<Self> {
        lines.advance_to_data(false)?;
        let mut tokens = lines.line.split_whitespace();
        let vertices: u64 = lines.parse(tokens.next(), "the number of vertices")?;
        let edges: u64 = lines.parse(tokens.next(), "the number of edges")?;
        let format: u32 = lines.parse(tokens.next().or(Some("0")), "the format")?;
        let weights: usize = lines.parse(tokens.next().or(Some("1")), "the number of weights")?;
        let [has_sizes, has_weights, has_edge_weights] =
            [100, 10, 1].map(|index| (format / index % 10) as usize);
        if format > 111 || has_weights.max(has_edge_weights) > 1 || vertices == 0 || edges == 0 {
            return Err(lines.error(
                "should be \"VERTICES EDGES\", optionally followed by a format such as 011",
            ));
        }
        lines.check_counts(&[vertices, edges.saturating_mul(2)], 24, available)?;

        let mut graph = Self { starts: vec![0], neighbours: Vec::new() };
        let mut line_numbers = Vec::new();
        // A blank line is a vertex without neighbours.
        while graph.vertices() < vertices as usize {
            if !lines.advance_to_data(true)? {
                return Err(lines.error(format!(
                    "is missing; the file ends after {} of {vertices} vertices",
                    graph.vertices()
                )));
            }
            line_numbers.push(lines.number);
            let mut tokens = lines.line.split_whitespace();
            for _ in 0..has_sizes.saturating_add(has_weights * weights.max(1)) {
                lines.parse::<f64>(tokens.next(), "the vertex's size or weight")?;
            }
            while let Some(token) = tokens.next() {
                graph.neighbours.push(lines.index(Some(token), "a neighbour", vertices)?);
                if has_edge_weights == 1 {
                    lines.parse::<f64>(tokens.next(), "an edge's weight")?;
                }
            }
            if graph.neighbours.len() as u64 > 2 * edges {
                return Err(
                    lines.error(format!("has more edges than the header's total of {edges}"))
                );
            }
            graph.starts.push(graph.neighbours.len() as u32);
        }
        let found = graph.neighbours.len();
        if lines.advance_to_data(false)? {
            Err(lines.error(format!(
                "follows the last of {vertices} vertices; a blank line also counts as a vertex"
            )))
        } else if (found as u64) < 2 * edges {
            let hint = if format == 100 {
                "; format 100 is read as in METIS, where each line starts with a size, and not as in DIMACS"
            } else {
                ""
            };
            Err(lines.error(format!(
                "is missing; {edges} edges need {} neighbours, and the file lists {found}{hint}",
                2 * edges
            )))
        } else if let Some(vertex) = graph.first_with_one_way_edge() {
            let what = format!(
                "lists neighbours of vertex {} that differ from the vertices that list it",
                vertex + 1
            );
            Err(lines.error_at(line_numbers[vertex], what))
        } else {
            Ok(graph)
        }
    }

    /// Finds a vertex with an edge that only one end lists. The two entries of an edge cancel in a
    /// sum of hashes.
    fn first_with_one_way_edge(&self) -> Option<usize> {
        let mut balances = vec![Wrapping(0); self.vertices()];
        for vertex in 0..self.vertices() {
            for other in self.neighbours_of(vertex).iter().map(|&other| other as usize) {
                let mark =
                    split_mix(1, (vertex.min(other) as u64) << 32 | vertex.max(other) as u64);
                balances[vertex] += mark;
                balances[other] -= mark;
            }
        }
        balances.iter().position(|&balance: &Wrapping<u64>| balance.0 != 0)
    }

    pub(super) fn vertices(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn neighbours_of(&self, vertex: usize) -> &[u32] {
        &self.neighbours[self.starts[vertex] as usize..self.starts[vertex + 1] as usize]
    }

    /// Computes each vertex's distance from `source` with the textbook search.
    pub(super) fn levels(&self, source: usize) -> Vec<u32> {
        let mut levels = vec![UNVISITED; self.vertices()];
        let mut queue = VecDeque::from([source]);
        levels[source] = 0;
        while let Some(vertex) = queue.pop_front() {
            for other in self.neighbours_of(vertex).iter().map(|&other| other as usize) {
                if levels[other] == UNVISITED {
                    levels[other] = levels[vertex] + 1;
                    queue.push_back(other);
                }
            }
        }
        levels
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATH: &str = "% a path, and a vertex alone\n4 2\n2\n1 4\n\n2\n";

    fn read(text: &str) -> Result<Graph, String> {
        Graph::read(LineReader::new(std::io::Cursor::new(text.to_owned())), 1 << 30)
            .map_err(|failure| failure.to_string())
    }

    #[test]
    fn weights_and_the_way_of_saving_change_nothing() {
        assert_eq!(read(PATH).unwrap().levels(0), [0, 1, UNVISITED, 2]);
        let weighted = "4 2 011 2\n7 7 2 9\n7 7 1 9 4 9\n7 7\n7 7 2 9";
        for text in
            [weighted, &format!("\u{feff}\n{}\n", PATH.replace('\n', "\r\n").replace(' ', "\t"))]
        {
            assert_eq!(read(text), read(PATH));
        }
        assert_eq!(Graph::tree(6).levels(4), [2, 1, 3, 2, 0, 4]);
    }

    #[test]
    fn damage_is_named_by_its_line() {
        let edits = [
            ("4 2\n", "4000000000000 2\n"),
            ("4 2\n", "40000000 2\n"),
            ("4 2\n", "4 1\n"),
            ("4 2\n", "4 3\n"),
            ("4 2\n", "4 2 1\n"),
            ("4 2\n2", "4 2 010 0\nx 2"),
            ("1 4", "1 3"),
            ("1 4", "1 5"),
            ("1 4", "1 4\n"),
        ];
        let messages = edits.map(|(old, new)| {
            let message = read(&PATH.replace(old, new)).unwrap_err();
            format!("{old:?} -> {:?}: {message}", format!("{new:.20}"))
        });
        insta::assert_snapshot!(messages.join("\n"));
    }
}
