//! hwloc's XML, versions 1 to 3.

mod devices;
mod memory;

use rankwise_model::hardware::{Allowed, Core, CpuSet, L3Group, Socket, Topology};
use roxmltree::{Document, Node, ParsingOptions};

type Result<T> = std::result::Result<T, String>;

pub(crate) fn parse(text: &str) -> Result<Topology> {
    let options = ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = Document::parse_with_options(text, options)
        .map_err(|problem| format!("damaged XML: {problem}"))?;
    let root = document.root_element();
    let machine = root.children().find(|child| child.has_tag_name("object"));
    let Some(machine) = machine.filter(|_| root.has_tag_name("topology")).map(Object) else {
        return Err("this XML is not a topology; write it with `lstopo FILE.xml`".to_owned());
    };
    if let Some(version) = root.attribute("version").filter(|v| !v.starts_with(['1', '2', '3'])) {
        return Err(format!("hwloc's format {version} is unknown; 1 to 3 can be read"));
    }

    let socket = |(position, object): (u32, Object)| {
        Ok(Socket { id: object.number("os_index")?.unwrap_or(position), cpus: object.cpus()? })
    };
    let l3_group =
        |object: Object| Ok(L3Group { cpus: object.cpus()?, bytes: object.number("cache_size")? });
    let caches = machine.all(&["L3Cache", "Cache"]);
    // An unrestricted set can be written as endless, which is no mask.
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

/// Where a file has no cores, each CPU counts as one.
fn cores(machine: Object) -> Result<Vec<Core>> {
    let cores: Vec<_> = machine.all(&["Core"]).map(Object::cpus).collect::<Result<_>>()?;
    let rest = &machine.cpus()? - &cores.iter().collect();
    let singles = rest.iter().map(|cpu| CpuSet::from_iter([cpu]));
    Ok(cores.into_iter().chain(singles).map(|cpus| Core { cpus }).collect())
}

/// An `<object>` element.
#[derive(Clone, Copy)]
struct Object<'a>(Node<'a, 'a>);

impl<'a> Object<'a> {
    /// Those of these types at and below this one, in the file's order.
    fn all(self, types: &'a [&str]) -> impl Iterator<Item = Self> {
        let objects = self.0.descendants().filter(|node| node.has_tag_name("object")).map(Self);
        objects.filter(|object| types.contains(&object.text("type")))
    }

    fn text(self, attribute: &str) -> &'a str {
        self.0.attribute(attribute).unwrap_or_default()
    }

    fn info(self, name: &str) -> Option<&'a str> {
        let mut infos = self.0.children().filter(|child| child.has_tag_name("info"));
        let info = infos.find(|info| info.attribute("name") == Some(name))?;
        info.attribute("value").filter(|value| !value.is_empty())
    }

    fn number<T: std::str::FromStr>(self, attribute: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|_| self.bad(attribute));
        self.0.attribute(attribute).map(parse).transpose()
    }

    fn cpus(self) -> Result<CpuSet> {
        let mask = |text| CpuSet::from_mask(text).ok();
        let cpus = self.0.attribute("cpuset").and_then(mask).ok_or_else(|| self.bad("cpuset"))?;
        // Version 1 includes offline CPUs.
        let online = self.0.attribute("online_cpuset").and_then(mask);
        Ok(online.map(|online| &cpus & &online).unwrap_or(cpus))
    }

    fn bad(self, attribute: &str) -> String {
        let line = self.0.document().text_pos_at(self.0.range().start).row;
        let value: String = self.text(attribute).chars().take(60).collect();
        format!("line {line}: the {} has a bad {attribute}, '{value}'", self.text("type"))
    }
}
