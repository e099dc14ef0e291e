//! A first site file.

use serde::{Deserialize, Serialize};
use toml::Value;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Site {
    /// Those that are loaded, in their order.
    pub modules: Vec<String>,
    /// One with GPUs, if the default has none.
    pub partition: Option<String>,
    /// A compute node's own disk, if it is not where staging goes anyway.
    pub scratch: Option<String>,
}

impl Site {
    pub(super) fn absorb(&mut self, other: Self) {
        self.modules.extend(other.modules);
        self.partition = self.partition.take().or(other.partition);
        self.scratch = self.scratch.take().or(other.scratch);
    }

    /// What was not found is an example in a comment.
    pub fn draft(&self) -> String {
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
