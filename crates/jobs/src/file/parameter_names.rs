//! The names that a parameter may have.

use super::scope::Scope;
use crate::text::is_dotted_name;

pub(super) fn check(name: &str) -> Result<(), String> {
    if !is_dotted_name(name) {
        Err(format!(
            "{name:?} cannot be the name of a placeholder. Start with a letter, and use only \
             letters, digits, _, - and dots."
        ))
    } else if Scope::Attempt.built_in().any(|own| own == name) && name != "ranks" {
        Err(format!("rankwise sets {{{name}}} itself. Give this key another name."))
    } else if ["repeats", "at-once"].contains(&name) {
        Err(format!(
            "'{name}' cannot differ between tasks. Put it at the top of the file, above the first \
             [table]."
        ))
    } else {
        Ok(())
    }
}
