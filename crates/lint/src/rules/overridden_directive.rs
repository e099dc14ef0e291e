//! Directives that have no effect, because a later one or an `SBATCH_*` variable sets the same option.

use std::collections::HashMap;

use rankwise_jobs::sbatch::{Origin, Setting};
use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::wording::option;

/// Each use of these adds to the earlier ones.
const CUMULATIVE: [&str; 4] = ["mail-type", "gres-flags", "verbose", "export"];

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    for options in script.directives.components() {
        let mut latest: HashMap<&str, &Setting> = HashMap::new();
        for setting in options
            .settings
            .iter()
            .filter(|it| it.is_known && !CUMULATIVE.contains(&it.name.as_str()))
        {
            let Some(earlier) = latest.insert(&setting.name, setting) else { continue };
            if let Origin::Line(line) = earlier.origin
                && earlier.value != setting.value
            {
                let (winner, advice) = match setting.origin {
                    // Whoever types an option means to override the script.
                    Origin::CommandLine => continue,
                    Origin::Line(later) => {
                        (format!("line {later}"), "Remove one of the two.".to_owned())
                    }
                    Origin::Variable(name) => (
                        format!("your {name}"),
                        format!("To use the script's value, run: unset {name}"),
                    ),
                };
                let message = format!(
                    "{} has no effect, because {winner} sets {}",
                    option(earlier),
                    option(setting)
                );
                report.info(Code::OverriddenDirective, line, message, advice);
            }
        }
    }
}
