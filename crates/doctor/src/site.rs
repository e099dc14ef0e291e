//! A first draft of the site file, from what the probes have found.

use serde::{Deserialize, Serialize};
use toml::Value;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SiteDraft {
    /// The loaded modules, in the order of loading.
    pub modules: Vec<String>,
    /// A partition with GPUs, if the default partition has none.
    pub partition: Option<String>,
    /// A compute node's local disk, unless staging uses it already.
    pub scratch: Option<String>,
}

impl SiteDraft {
    pub(crate) fn merge(&mut self, other: Self) {
        self.modules.extend(other.modules);
        self.partition = self.partition.take().or(other.partition);
        self.scratch = self.scratch.take().or(other.scratch);
    }

    /// Returns the file's text. A key that no probe has found appears as an example in a comment.
    pub fn to_toml(&self) -> String {
        let line = |key: &str, found: Option<Value>, example: &str| match found {
            Some(value) => format!("{key} = {value}\n"),
            None => format!("# {key} = {example}\n"),
        };
        let modules = Some(self.modules.clone()).filter(|modules| !modules.is_empty());
        [
            "# What every job needs on this cluster, in a job file's keys.\n".to_owned(),
            line("modules", modules.map(Value::from), r#"["cuda", "openmpi"]"#),
            line("resources.partition", self.partition.clone().map(Value::from), r#""gpu""#),
            line("resources.account", None, r#""phys123""#),
            line("stage.scratch", self.scratch.clone().map(Value::from), r#""/local/$USER""#),
        ]
        .concat()
    }
}
