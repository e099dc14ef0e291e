//! `rankwise generate`: completions and man pages, from the same definition as `--help`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(rankwise generate --completions bash)
  rankwise generate --man ~/.local/share/man/man1")]
#[group(required = true, multiple = false)]
pub struct Args {
    /// Print the completions for this shell
    #[arg(long, value_name = "SHELL", ignore_case = true)]
    completions: Option<Shell>,

    /// Write a man page for each command into this directory
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

pub fn run(args: &Args, cli: clap::Command) -> anyhow::Result<Exit> {
    // clap_complete would offer the hidden sub-commands too.
    let mut public = clap::Command::new("rankwise")
        .version(env!("CARGO_PKG_VERSION"))
        .propagate_version(args.man.is_some())
        .about(cli.get_about().cloned().unwrap_or_default())
        .after_help(cli.get_after_help().cloned().unwrap_or_default())
        .subcommands(cli.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
    if let Some(shell) = args.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut public, "rankwise", &mut script);
        output::print(&String::from_utf8(script)?)?;
    }
    if let Some(folder) = &args.man {
        public = public.disable_help_subcommand(true);
        public.build();
        fs::create_dir_all(folder)
            .and_then(|()| write_man_pages(&public, folder))
            .with_context(|| format!("cannot write the man pages into {}", folder.display()))?;
    }
    Ok(Exit::Success)
}

fn write_man_pages(command: &clap::Command, folder: &Path) -> io::Result<()> {
    let man = Man::new(command.clone());
    let mut page = Vec::new();
    man.render(&mut page)?;
    // As running text, a long example would be broken into lines that cannot be pasted.
    let page = String::from_utf8_lossy(&page).replace(".SH EXTRA\nExamples:", ".SH EXAMPLES\n.nf");
    fs::write(folder.join(man.get_filename()), page)?;
    for subcommand in command.get_subcommands() {
        write_man_pages(subcommand, folder)?;
    }
    Ok(())
}
