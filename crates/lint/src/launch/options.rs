//! Tells the launchers apart, and reads the options of each.

use rankwise_jobs::launcher::LauncherSyntax;
use rankwise_jobs::sbatch::{Argument, Getopt, OptionTable, ValuePosition};

use crate::programs::is_python;
use crate::shell::{Value, Word};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Launcher {
    Srun,
    /// mpirun or mpiexec, of any MPI.
    Mpirun,
    /// torchrun, or `python -m torch.distributed.run` or `.launch`.
    Torchrun,
    #[strum(serialize = "accelerate launch")]
    Accelerate,
    Deepspeed,
    /// A launcher whose options are not read, such as TACC's ibrun.
    #[strum(serialize = "the launcher")]
    Other,
}

#[derive(Debug, Clone)]
pub struct LaunchOption {
    /// The name without its leading dashes. srun's are the long ones, and those of torchrun and its
    /// kin have dashes for underscores.
    pub name: String,
    pub value: Option<Value>,
    pub line: u32,
}

pub(super) struct ParsedOptions {
    pub options: Vec<LaunchOption>,
    /// The number of words that the options take up.
    pub length: usize,
    pub is_understood: bool,
}

/// The options that well-known SPANK plugins add to sbatch and srun, and that take a value.
pub(crate) const PLUGIN_OPTIONS: [&str; 11] = [
    "container-image",
    "container-mounts",
    "container-workdir",
    "container-name",
    "container-env",
    "container-save",
    "environment",
    "uenv",
    "view",
    "image",
    "module",
];

impl Launcher {
    /// Returns the launcher that the words start with, and the number of words in its name.
    pub(super) fn at_start_of(words: &[Word]) -> Option<(Self, usize)> {
        let text = |index: usize| words.get(index).and_then(Word::text);
        let first = words.first()?;
        if is_python(first) {
            let module = (1..=2).find(|&index| text(index) == Some("-m"))? + 1;
            return match text(module)? {
                "torch.distributed.run" | "torch.distributed.launch" => {
                    Some((Self::Torchrun, module + 1))
                }
                "accelerate.commands.launch" => Some((Self::Accelerate, module + 1)),
                _ => None,
            };
        }
        Some(match first.value.file_name()? {
            "srun" => (Self::Srun, 1),
            "mpirun" | "mpiexec" | "mpiexec.hydra" | "orterun" => (Self::Mpirun, 1),
            "torchrun" => (Self::Torchrun, 1),
            "accelerate" if text(1) == Some("launch") => (Self::Accelerate, 2),
            "deepspeed" if words.len() > 1 => (Self::Deepspeed, 1),
            "ibrun" | "aprun" | "ccc_mprun" | "mpprun" | "mpiexec_mpt" | "horovodrun"
            | "charmrun" => (Self::Other, 1),
            _ => return None,
        })
    }

    /// Tells whether it starts only the ranks of its own node, so that each node needs one of it.
    pub fn is_for_one_node(self) -> bool {
        matches!(self, Self::Torchrun | Self::Accelerate | Self::Deepspeed)
    }

    pub(super) fn parse(self, words: &[Word]) -> ParsedOptions {
        let texts: Vec<String> = words.iter().map(|word| word.value.to_string()).collect();
        let mut parsed = match self {
            Self::Srun => srun_options(words, &texts),
            Self::Mpirun => options_by_length(words, |at| {
                let syntaxes = [LauncherSyntax::OPEN_MPI, LauncherSyntax::HYDRA];
                syntaxes.iter().find_map(|syntax| syntax.length_of_option(&texts[at..], true))
            }),
            Self::Other => options_by_length(words, |_| None),
            _ => python_options(words),
        };
        // A word of which nothing is known may hold more options, and a colon starts another program.
        let is_program = |word: &Word| !word.value.known_text().trim().is_empty();
        parsed.is_understood &= words.get(parsed.length).is_some_and(is_program)
            && !texts.iter().any(|text| text == ":")
            && self != Self::Other;
        parsed
    }
}

fn srun_options(words: &[Word], texts: &[String]) -> ParsedOptions {
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let mut getopt = Getopt::new(OptionTable::Srun, &texts);
    let mut options = Vec::new();
    while let Some((index, argument)) = getopt.next() {
        let is_before_option = texts.get(index + 1).is_some_and(|next| next.starts_with('-'));
        let (name, value) = match argument {
            Argument::Known { name, value } => (name, value),
            Argument::Unknown { name, value } if value.is_some() || is_before_option => {
                (name, value)
            }
            Argument::Unknown { name, .. } if PLUGIN_OPTIONS.contains(&name) => {
                (name, getopt.take_value())
            }
            other => {
                return ParsedOptions {
                    options,
                    length: index,
                    is_understood: other == Argument::Operand,
                };
            }
        };
        let value =
            value.map(|ValuePosition { word, offset }| words[word].value.without_start(offset));
        options.push(LaunchOption { name: name.to_owned(), value, line: words[index].line });
    }
    ParsedOptions { options, length: words.len(), is_understood: false }
}

/// Reads options as Python's argparse does. Most take a value, and the program is a Python file or module.
fn python_options(words: &[Word]) -> ParsedOptions {
    const FLAGS: [&str; 11] = [
        "m",
        "module",
        "standalone",
        "no-python",
        "run-path",
        "use-env",
        "multi-gpu",
        "use-fsdp",
        "use-deepspeed",
        "same-network",
        "no-local-rank",
    ];
    let mut parsed = options_by_length(words, |at| {
        let option = words[at].value.known_start();
        let is_flag = FLAGS.contains(&option.trim_start_matches('-').replace('_', "-").as_str());
        let is_value = |next: &Word| !next.value.known_start().starts_with('-') && !is_python(next);
        let takes_next =
            !is_flag && !option.contains('=') && words.get(at + 1).is_some_and(is_value);
        Some(1 + usize::from(takes_next))
    });
    for option in &mut parsed.options {
        option.name = option.name.replace('_', "-");
    }
    parsed
}

/// `length_at` tells how many words the option at an index takes up, if it knows the option.
fn options_by_length(words: &[Word], length_at: impl Fn(usize) -> Option<usize>) -> ParsedOptions {
    let mut options = Vec::new();
    let mut at = 0;
    while let Some(word) = words.get(at).filter(|word| word.value.known_start().starts_with('-')) {
        let Some(taken) = length_at(at).and_then(|length| words.get(at..at + length)) else {
            return ParsedOptions { options, length: at, is_understood: false };
        };
        let start = word.value.known_start();
        let (name, value) = match start.split_once('=') {
            Some((name, _)) => (name, Some(word.value.without_start(name.len() + "=".len()))),
            None => (start, taken.get(1).map(|value| value.value.clone())),
        };
        options.push(LaunchOption {
            name: name.trim_start_matches('-').to_owned(),
            value,
            line: word.line,
        });
        at += taken.len();
    }
    ParsedOptions { options, length: at, is_understood: true }
}
