//! Combines the site file, the job file and the flags: a later value replaces an earlier one, lists
//! are joined, and tables are merged key by key.

use indexmap::IndexMap;

use super::Layer;
use super::keys::{JobFile, Strings};
use super::layer::Key;

#[derive(Clone, Copy)]
pub(super) struct Layers<'a>(pub &'a [Layer]);

impl<'a> Layers<'a> {
    /// Returns a key's last value with its location. `field` must select the key that `path` names.
    pub(super) fn last<T>(
        self,
        path: &str,
        field: impl Fn(&'a JobFile) -> &'a Option<T>,
    ) -> Option<(Key<'a>, &'a T)> {
        self.0.iter().rev().find_map(|layer| Some((layer.key(path), field(&layer.keys).as_ref()?)))
    }

    pub(super) fn value<T: Clone + 'a>(
        self,
        field: impl Fn(&'a JobFile) -> &'a Option<T>,
    ) -> Option<T> {
        self.last("", field).map(|(_, value)| value.clone())
    }

    /// Returns the strings that all layers have under a key, each with its location.
    pub(super) fn joined(
        self,
        path: &'a str,
        field: impl Fn(&'a JobFile) -> &'a Option<Strings>,
    ) -> impl Iterator<Item = (Key<'a>, &'a str)> {
        self.0.iter().flat_map(move |layer| {
            let names = field(&layer.keys).iter().flat_map(Strings::items);
            names.enumerate().map(move |(at, name)| (layer.key(path).child(at), name.as_str()))
        })
    }

    pub(super) fn merged<T>(
        self,
        path: &str,
        field: impl Fn(&'a JobFile) -> &'a IndexMap<String, T>,
    ) -> IndexMap<&'a str, (Key<'a>, &'a T)> {
        let entries = self.0.iter().flat_map(|layer| {
            let entry = |(name, value): (&'a String, _)| {
                (name.as_str(), (layer.key(path).child(name), value))
            };
            field(&layer.keys).iter().map(entry)
        });
        entries.collect()
    }

    /// Returns the job file, or the command line if the job has no file.
    pub(super) fn main(self) -> &'a Layer {
        let with_command = self.0.iter().rfind(|layer| layer.keys.command.is_some());
        let last_file = || self.0.iter().rfind(|layer| layer.file.is_some());
        with_command.or_else(last_file).or(self.0.last()).expect("a job has a layer")
    }
}
