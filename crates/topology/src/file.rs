//! Topologies in files: hwloc's XML, and rankwise's own JSON.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use rankwise_model::hardware::Topology;

use crate::error::Error;
use crate::hwloc;
use crate::normalize::normalize;

/// The XML of a node with 256 CPUs takes a quarter of a MiB.
const MAX_MIB: u64 = 16;

/// Reads what `lstopo FILE.xml` or [`save`] wrote.
pub fn load(path: &Path) -> Result<Topology, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes))
        .map_err(|problem| Error::new(path, problem))?;
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(Error::new(
            path,
            format!("the file is larger than the limit of {MAX_MIB} MiB"),
        ));
    }
    parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|problem| Error::new(path, problem))
}

fn parse(text: &str) -> Result<Topology, String> {
    let topology = match text.trim_start().chars().next() {
        Some('<') => hwloc::parse(text.trim_start())?,
        Some('{') => serde_json::from_str(text).map_err(|problem| {
            format!("this JSON is not a topology that rankwise saved: {problem}")
        })?,
        _ => {
            let advice = "Create one with lstopo FILE.xml or with rankwise topo --save FILE.";
            return Err(format!("a topology is XML or JSON, and this file is neither. {advice}"));
        }
    };
    Ok(normalize(topology)?)
}

pub fn save(topology: &Topology, path: &Path) -> Result<(), Error> {
    let text =
        serde_json::to_string_pretty(topology).map_err(|problem| Error::new(path, problem))?;
    fs::write(path, text + "\n").map_err(|problem| Error::new(path, problem))
}
