//! Rows of values that change together.

use std::collections::HashMap;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Value;
use crate::value::Values;

/// There may be a million rows, so the cells of all rows are packed into one list. In a record, the
/// cases are a list of tables.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Cases {
    /// The number of rows that have each name.
    names: IndexMap<String, usize>,
    /// The position of each cell's name in `names`.
    columns: Vec<u32>,
    values: Values,
    /// The position of each row's first cell.
    starts: Vec<u32>,
    /// The file and line of each name's first empty cell, if the cases were just read from CSV.
    empty_cells: HashMap<String, String>,
}

impl Cases {
    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub(crate) fn push(&mut self, row: impl IntoIterator<Item = (String, Value)>) {
        self.starts.push(self.columns.len() as u32);
        for (name, value) in row {
            let entry = self.names.entry(name);
            self.columns.push(entry.index() as u32);
            *entry.or_default() += 1;
            self.values.push(&value);
        }
    }

    /// Returns the cells of one row, in the order of the file. A row past the last has none.
    pub(crate) fn row(&self, row: usize) -> impl DoubleEndedIterator<Item = (&str, Value)> {
        let start = |row| self.starts.get(row).map_or(self.columns.len(), |&at: &u32| at as usize);
        (start(row)..start(row + 1)).map(|cell| {
            let column = self.names.get_index(self.columns[cell] as usize);
            let (name, _) = column.expect("every cell has a name");
            (name.as_str(), self.values.at(cell))
        })
    }

    /// Returns the names that any row has.
    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    pub(crate) fn is_in_any_row(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    pub(crate) fn is_in_every_row(&self, name: &str) -> bool {
        self.names.get(name) == Some(&self.len())
    }

    /// Returns the cells of all rows.
    pub(crate) fn cells(&self) -> impl Iterator<Item = (&str, Value)> {
        (0..self.len()).flat_map(|row| self.row(row))
    }

    pub(crate) fn note_empty_cell(&mut self, name: &str, location: impl FnOnce() -> String) {
        self.names.entry(name.to_owned()).or_default();
        self.empty_cells.entry(name.to_owned()).or_insert_with(location);
    }

    /// Tells the user where the first row is that lacks this name.
    pub(crate) fn first_row_without(&self, name: &str) -> Option<String> {
        self.empty_cells.get(name).cloned().or_else(|| {
            let row = (0..self.len()).find(|&row| self.row(row).all(|(own, _)| own != name))?;
            Some(format!("row {} of the cases", row + 1))
        })
    }
}

impl Serialize for Cases {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len()).map(|row| self.row(row).collect::<IndexMap<_, _>>()))
    }
}

impl<'de> Deserialize<'de> for Cases {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Cases {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of cases")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut rows: A) -> Result<Self, A::Error> {
        while let Some(row) = rows.next_element::<IndexMap<String, Value>>()? {
            self.push(row);
        }
        Ok(self)
    }
}
