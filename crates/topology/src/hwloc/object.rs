//! Reads the attributes of hwloc's objects.

use rankwise_model::hardware::CpuSet;
use roxmltree::Node;

pub(super) type Result<T> = std::result::Result<T, String>;

/// An `<object>` element.
#[derive(Clone, Copy)]
pub(super) struct Object<'a>(pub Node<'a, 'a>);

impl<'a> Object<'a> {
    /// Returns the objects of these types at and below this one, in document order.
    pub fn all(self, types: &'a [&str]) -> impl Iterator<Item = Self> {
        let objects = self.0.descendants().filter(|node| node.has_tag_name("object")).map(Self);
        objects.filter(|object| types.contains(&object.text("type")))
    }

    pub fn text(self, attribute: &str) -> &'a str {
        self.0.attribute(attribute).unwrap_or_default()
    }

    pub fn info(self, name: &str) -> Option<&'a str> {
        let mut infos = self.0.children().filter(|child| child.has_tag_name("info"));
        let info = infos.find(|info| info.attribute("name") == Some(name))?;
        info.attribute("value").filter(|value| !value.is_empty())
    }

    pub fn number<T: std::str::FromStr>(self, attribute: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|_| self.invalid(attribute));
        self.0.attribute(attribute).map(parse).transpose()
    }

    pub fn cpus(self) -> Result<CpuSet> {
        let mask = |text| CpuSet::from_mask(text).ok();
        let cpus =
            self.0.attribute("cpuset").and_then(mask).ok_or_else(|| self.invalid("cpuset"))?;
        // Version 1 includes offline CPUs.
        let online = self.0.attribute("online_cpuset").and_then(mask);
        Ok(online.map(|online| &cpus & &online).unwrap_or(cpus))
    }

    pub fn invalid(self, attribute: &str) -> String {
        let line = self.0.document().text_pos_at(self.0.range().start).row;
        let value: String = self.text(attribute).chars().take(60).collect();
        format!(
            "line {line}: the {} object has an invalid {attribute}, '{value}'",
            self.text("type")
        )
    }
}
