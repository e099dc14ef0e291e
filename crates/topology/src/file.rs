//! Topologies in files: hwloc's XML, and rankwise's own JSON.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use rankwise_model::hardware::Topology;

use crate::tidy::tidy;
use crate::{Error, hwloc};

/// A node with 256 CPUs takes a quarter of a MiB.
const MOST_MIB: u64 = 16;

/// Reads what `lstopo FILE.xml` or [`save`] wrote.
pub fn load(path: &Path) -> Result<Topology, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes))
        .map_err(|problem| Error::new(path, problem))?;
    if bytes.len() as u64 > MOST_MIB << 20 {
        return Err(Error::new(path, format!("a topology may take up to {MOST_MIB} MiB")));
    }
    parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|problem| Error::new(path, problem))
}

fn parse(text: &str) -> Result<Topology, String> {
    let topology = match text.trim_start().chars().next() {
        Some('<') => hwloc::parse(text.trim_start())?,
        Some('{') => serde_json::from_str(text)
            .map_err(|problem| format!("not a topology that rankwise saved: {problem}"))?,
        _ => {
            let wanted = "`lstopo FILE.xml` or `rankwise topo --save FILE`";
            return Err(format!("it starts with neither XML nor JSON; write it with {wanted}"));
        }
    };
    Ok(tidy(topology)?)
}

pub fn save(topology: &Topology, path: &Path) -> Result<(), Error> {
    let text =
        serde_json::to_string_pretty(topology).map_err(|problem| Error::new(path, problem))?;
    fs::write(path, text + "\n").map_err(|problem| Error::new(path, problem))
}
