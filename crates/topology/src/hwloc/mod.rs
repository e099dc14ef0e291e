//! hwloc's XML, versions 1 to 3.

mod devices;
mod memory;
mod object;

use object::{Object, Result};
use rankwise_model::hardware::{Allowed, Core, CpuSet, L3Group, Socket, Topology};
use roxmltree::{Document, ParsingOptions};

pub(crate) fn parse(text: &str) -> Result<Topology> {
    let options = ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = Document::parse_with_options(text, options)
        .map_err(|problem| format!("the XML is damaged: {problem}"))?;
    let root = document.root_element();
    let machine = root.children().find(|child| child.has_tag_name("object"));
    let machine = match machine {
        Some(machine) if root.has_tag_name("topology") => Object(machine),
        _ => return Err("this XML is not a topology. Create one with lstopo FILE.xml.".to_owned()),
    };
    if let Some(version) = root.attribute("version").filter(|v| !v.starts_with(['1', '2', '3'])) {
        return Err(format!(
            "the file has hwloc's format {version}, but rankwise reads only formats 1 to 3"
        ));
    }

    let socket = |(position, object): (u32, Object)| {
        Ok(Socket { id: object.number("os_index")?.unwrap_or(position), cpus: object.cpus()? })
    };
    let l3_group =
        |object: Object| Ok(L3Group { cpus: object.cpus()?, bytes: object.number("cache_size")? });
    let caches = machine.all(&["L3Cache", "Cache"]);
    // hwloc may write an unrestricted set as infinite (`0xf...f`), which does not parse as a mask.
    let allowed = |name| CpuSet::from_mask(machine.text(name)).unwrap_or_default();
    Ok(Topology {
        sockets: (0..)
            .zip(machine.all(&["Package", "Socket"]))
            .map(socket)
            .collect::<Result<_>>()?,
        numa_nodes: memory::numa_nodes(machine)?,
        l3_groups: caches
            .filter(|cache| cache.text("depth") == "3")
            .map(l3_group)
            .collect::<Result<_>>()?,
        cores: cores(machine)?,
        gpus: devices::gpus(machine)?,
        nics: devices::nics(machine)?,
        interfaces: devices::interfaces(machine),
        allowed: Allowed {
            cpus: allowed("allowed_cpuset"),
            mems: allowed("allowed_nodeset").iter().collect(),
        },
    })
}

/// A CPU that is in no Core object counts as a core of its own.
fn cores(machine: Object) -> Result<Vec<Core>> {
    let cores: Vec<_> = machine.all(&["Core"]).map(Object::cpus).collect::<Result<_>>()?;
    let rest = &machine.cpus()? - &cores.iter().collect();
    let singles = rest.iter().map(|cpu| CpuSet::from_iter([cpu]));
    Ok(cores.into_iter().chain(singles).map(|cpus| Core { cpus }).collect())
}
