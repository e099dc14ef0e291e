//! Reads the output of `qstat -f` and `pbsnodes`: a heading for each object, then its attributes.

use std::collections::HashMap;

/// A job, a node or a server, with its attributes.
#[derive(Debug, Default)]
pub(super) struct Object {
    pub name: String,
    attributes: HashMap<String, String>,
}

impl Object {
    pub(super) fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute).map(String::as_str)
    }

    pub(super) fn number(&self, attribute: &str) -> Option<u32> {
        self.get(attribute)?.parse().ok()
    }

    /// Returns the attributes whose names start with `prefix`, with that prefix removed.
    pub(super) fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        let all = self.attributes.iter();
        all.filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }
}

pub(super) fn parse_jobs(listing: &str) -> Vec<Object> {
    parse(listing, "Job Id: ")
}

/// Reads the objects whose names follow `heading`. Other lines can start in the first column too,
/// such as the `}` of an exported shell function.
pub(super) fn parse(listing: &str, heading: &str) -> Vec<Object> {
    let mut objects: Vec<Object> = Vec::new();
    // A long value continues after a tab, even in the middle of a word.
    for line in listing.replace("\n\t", "").lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with(' ') {
            if let Some(name) = line.strip_prefix(heading) {
                objects.push(Object { name: name.trim().to_owned(), ..Object::default() });
            }
        } else if let Some(object) = objects.last_mut()
            && let Some((name, value)) = line.split_once(" = ")
            // The job's environment is most of the text, and may hold tokens.
            && name.trim() != "Variable_List"
        {
            object.attributes.entry(name.trim().to_owned()).or_insert(value.trim().to_owned());
        }
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_over_several_lines_is_joined_and_starts_no_job() {
        let jobs = parse_jobs(
            "Job Id: 7[1].a\n    Variable_List = A=1,BASH_FUNC_module%%=() {  eval x\n},B=2\n\
             \x20   comment = not run\n\tning = x\n\nJob Id: 8.a\n    run_count = 8\n",
        );
        assert_eq!((&*jobs[0].name, jobs[0].get("comment")), ("7[1].a", Some("not running = x")));
        assert_eq!((&*jobs[1].name, jobs[1].number("run_count")), ("8.a", Some(8)));
    }
}
