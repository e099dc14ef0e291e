//! The help of `rankwise` itself, which lists the commands in groups. clap has only one list.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Run jobs", &["init", "lint", "run", "submit", "shell", "cancel", "resume"]),
    ("Follow them", &["list", "status", "logs", "top", "stacks", "report", "clean"]),
    ("Place and watch ranks", &["topo", "plan", "bind", "where", "watch"]),
    ("Measure hardware", &["bench", "hpl", "check"]),
    ("Set up", &["doctor", "generate"]),
];

pub fn with_grouped_commands(cli: Command) -> Command {
    let (header, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (group, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{group}:{header:#}");
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            let _ = writeln!(template, "  {literal}{name:10}{literal:#}{about}");
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    cli.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use itertools::Itertools;

    use super::*;

    #[test]
    fn every_public_command_is_in_one_group() {
        let cli = crate::Cli::command();
        let public = cli.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name);
        let grouped = GROUPS.iter().flat_map(|(_, names)| *names).copied();
        assert_eq!(public.sorted().collect_vec(), grouped.sorted().collect_vec());
    }
}
