//! What `doctor` prints.

use std::mem;

use rankwise_model::check::Dependency;

use crate::table::{plain_table, printable};

/// A line for each, and one more for each that is wanting.
pub fn pieces_table(pieces: &[Dependency]) -> String {
    let (mut rows, mut last_remedy) = (Vec::new(), None);
    for Dependency { name, state, seen, off, remedy } in pieces {
        rows.push([&state.to_string(), name, seen].map(|cell| printable(cell)));
        let repeats = mem::replace(&mut last_remedy, remedy.as_ref()) == remedy.as_ref();
        if let Some((off, remedy)) = off.as_ref().zip(remedy.as_ref()) {
            let remedy = if repeats { "the same" } else { remedy };
            rows.push(["", "", &format!("off: {off}. Try: {remedy}")].map(printable));
        }
    }
    plain_table(rows.into_iter().map(Vec::from), &[])
}
