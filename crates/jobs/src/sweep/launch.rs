//! The binding and the launcher's options, where they differ from task to task.

use serde::{Deserialize, Serialize};

use crate::Text;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct SweptLaunch {
    /// This renders as a [`Binding`].
    pub bind: Option<Text>,
    /// Flags of `rankwise bind` with their values, such as `--cpu-affinity={a}`.
    pub bind_options: Vec<Text>,
    /// If one of the launcher's options has a placeholder, all are here, so that they keep their order.
    pub launcher_options: Vec<Text>,
}

impl SweptLaunch {
    pub(crate) fn is_empty(&self) -> bool {
        self.texts().next().is_none()
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.bind.iter().chain(&self.bind_options).chain(&self.launcher_options)
    }
}

/// A binding that is written as one value.
pub(crate) enum Binding {
    Off,
    /// The flags of `rankwise bind`, each as `--name=value`.
    On(Vec<String>),
}

impl Binding {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let words = match text.trim() {
            "false" => return Ok(Self::Off),
            "true" | "" => Vec::new(),
            flags
                if flags.starts_with("--")
                    && let Ok(words) = shell_words::split(flags) =>
            {
                words
            }
            _ => {
                return Err(format!(
                    "bind cannot be {text:?}. Write true, false, or flags of rankwise bind, as in \
                     \"--cores near\" or \"--cpu-affinity 0-7:8-15\"."
                ));
            }
        };
        let mut flags = Vec::<String>::new();
        for word in words {
            match flags.last_mut() {
                Some(flag) if !flag.contains('=') && !word.starts_with("--") => {
                    *flag = format!("{flag}={word}");
                }
                _ => flags.push(word),
            }
        }
        Ok(Self::On(flags))
    }
}
