//! An arrow in an `echo`, which sends the line to a file instead of the log.

use rankwise_model::finding::Code;

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::shell::RedirectionKind;
use crate::wording::excerpt;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    for command in script.commands().iter().filter(|command| command.is("echo")) {
        let ends_in_shaft = |text: &str| {
            text.chars().all(|it| "-=".contains(it)) && command.source.contains(&format!("{text}>"))
        };
        let shafts = command
            .arguments()
            .iter()
            .filter_map(|word| word.text())
            .filter(|text| (1..4).contains(&text.len()));
        if let Some(redirection) =
            command.redirections.iter().find(|it| it.kind == RedirectionKind::Output)
            && let Some(shaft) = shafts.take(100).find(|text| ends_in_shaft(text))
        {
            let message = format!(
                "the > in {shaft}> redirects, so the line goes to a file named {} and not to the \
                 log",
                excerpt(&redirection.target)
            );
            report.warning(
                Code::StrayRedirection,
                command.line,
                message,
                format!("Quote the arrow: \"{shaft}>\""),
            );
        }
    }
}
