//! What `doctor` prints.

use rankwise_model::check::Dependency;

use crate::table::Table;

/// Lists the dependencies. One that does not work gets a second line, with its impact and remedy.
pub fn doctor_table(dependencies: &[Dependency]) -> String {
    let mut rows = Vec::new();
    for Dependency { name, state, seen, off, remedy } in dependencies {
        rows.push([state.to_string(), name.clone(), seen.clone()]);
        if let (Some(off), Some(remedy)) = (off, remedy) {
            rows.push([String::new(), String::new(), format!("Needed for {off}. Try: {remedy}")]);
        }
    }
    Table::list(rows).to_text()
}
