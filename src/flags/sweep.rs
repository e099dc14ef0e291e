//! The value of `--sweep`.

use rankwise_jobs::keys::{Notation, Tree};

#[derive(Debug, Clone)]
pub(super) struct SweepFlag {
    name: String,
    values: Notation,
}

impl SweepFlag {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (name, written) =
            text.split_once('=').ok_or("write a name and its values, as in lr=0.1,0.01.")?;
        Ok(Self { name: name.to_owned(), values: Notation::of_flag(name, written)? })
    }

    /// Returns the key of `[sweep]` that the flag stands for.
    pub(super) fn entry(&self) -> (String, Tree) {
        (self.name.clone(), Tree::Flag(self.values.clone()))
    }
}
