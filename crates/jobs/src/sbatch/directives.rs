//! The `#SBATCH` lines of a script.

use rankwise_model::env::Env;

use super::getopt::{Argument, Getopt, OptionError, ValuePosition};
use super::option_table::OptionTable;
use super::options::{Options, Origin, Setting};
use super::words::{self, WordError, is_blank};

/// What sbatch reads from the head of a script.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directives {
    /// The options of each component of a heterogeneous job. Any other job has one component.
    components: Vec<Options>,
    /// sbatch refuses the script if there is one of these.
    pub errors: Vec<DirectiveError>,
    /// The first line that is neither blank nor a comment. sbatch reads no directive after it.
    pub first_command_line: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DirectiveError {
    pub line: u32,
    pub error: SyntaxError,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SyntaxError {
    UnmatchedQuote(char),
    /// A word starts with a colon, as if it separated the components of a heterogeneous job.
    Colon,
    /// A word is neither an option nor an option's value.
    StrayWord(String),
    Option(OptionError),
}

struct Word {
    text: String,
    line: u32,
}

impl Directives {
    pub fn parse(script: &str) -> Self {
        let mut directives =
            Self { components: Vec::new(), errors: Vec::new(), first_command_line: None };
        let mut words = Vec::new();
        for (line, text) in (1..).zip(script.split('\n')) {
            let Some(text) = Self::text_of(text) else {
                if text.trim_start_matches(is_blank).starts_with(|first| first != '#') {
                    directives.first_command_line = Some(line);
                    break;
                }
                continue;
            };
            if words::starts_component(text) {
                directives.add_component(&words);
                words.clear();
            }
            let split = words::split(text);
            words.extend(split.words.into_iter().map(|text| Word { text, line }));
            directives.errors.extend(split.error.map(|error| match error {
                WordError::UnmatchedQuote(quote) => {
                    DirectiveError { line, error: SyntaxError::UnmatchedQuote(quote) }
                }
                WordError::Colon => DirectiveError { line, error: SyntaxError::Colon },
            }));
        }
        directives.add_component(&words);
        directives.errors.sort_by_key(|error| error.line);
        directives
    }

    /// Returns what follows the marker, if sbatch takes the line for a directive wherever it reads it.
    pub fn text_of(line: &str) -> Option<&str> {
        line.strip_prefix("#SBATCH").or_else(|| line.strip_prefix("#SLURM"))
    }

    /// Lets the `SBATCH_*` variables of the submitting shell override the script.
    #[must_use]
    pub fn with_environment(mut self, env: &Env) -> Self {
        for options in &mut self.components {
            options.add_environment(env);
        }
        self
    }

    /// Lets the options on sbatch's command line replace those of the script and the variables.
    #[must_use]
    pub fn with_command_line(mut self, arguments: &[String]) -> Self {
        let words: Vec<_> = arguments.iter().map(|it| Word { text: it.clone(), line: 1 }).collect();
        self.add_component(&words);
        let given = self.components.pop().into_iter().flat_map(|options| options.settings);
        let settings = given.map(|setting| Setting { origin: Origin::CommandLine, ..setting });
        for setting in settings {
            self.components[0].settings.retain(|earlier| earlier.name != setting.name);
            self.components[0].settings.push(setting);
        }
        self
    }

    /// Turns the text of one directive into arguments for sbatch. Each option becomes one argument, so
    /// that none can take what follows for its value. Returns `None` if the text is no directive.
    pub fn arguments_of(text: &str) -> Option<Vec<String>> {
        let directives = Self::parse(&format!("#SBATCH {text}"));
        let is_valid =
            directives.errors.is_empty() && !directives.is_heterogeneous() && !text.contains('\n');
        let argument = |Setting { name, value, .. }: &Setting| match value {
            Some(value) => format!("--{name}={value}"),
            None => format!("--{name}"),
        };
        is_valid.then(|| directives.options().settings.iter().map(argument).collect())
    }

    /// Returns the job's options. For a heterogeneous job these are the first component's.
    pub fn options(&self) -> &Options {
        &self.components[0]
    }

    pub fn components(&self) -> &[Options] {
        &self.components
    }

    pub fn is_heterogeneous(&self) -> bool {
        self.components.len() > 1
    }

    /// The words of all lines go to one parser, so an option may find its value on the next line.
    fn add_component(&mut self, words: &[Word]) {
        let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
        let mut getopt = Getopt::new(OptionTable::Sbatch, &texts);
        let mut options = Options::default();
        while let Some((index, argument)) = getopt.next() {
            let line = words[index].line;
            let setting = |name: &str, value: Option<ValuePosition>, is_known| Setting {
                name: name.to_owned(),
                value: value.map(|at| texts[at.word][at.offset..].to_owned()),
                origin: Origin::Line(line),
                is_known,
            };
            match argument {
                Argument::Known { name, value } => {
                    options.settings.push(setting(name, value, true))
                }
                Argument::Unknown { name, mut value } => {
                    let is_value = |next: &Word| next.line == line && !next.text.starts_with('-');
                    if value.is_none() && words.get(index + 1).is_some_and(is_value) {
                        value = getopt.take_value();
                    }
                    options.settings.push(setting(name, value, false));
                }
                Argument::Invalid(error) => {
                    self.errors.push(DirectiveError { line, error: SyntaxError::Option(error) });
                }
                Argument::Operand => {
                    let error = SyntaxError::StrayWord(texts[index].to_owned());
                    self.errors.push(DirectiveError { line, error });
                }
            }
        }
        self.components.push(options);
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn settings(options: &Options) -> String {
        let show = |setting: &Setting| match &setting.value {
            Some(value) => format!("{}={value}", setting.name),
            None => setting.name.clone(),
        };
        options.settings.iter().map(show).join(" ")
    }

    #[test]
    fn every_spelling_of_an_option_gives_its_long_name() {
        for (lines, expected) in [
            ("-N2 -n 8 --time 10 --part=gpu", "nodes=2 ntasks=8 time=10 partition=gpu"),
            ("-HOc4 --tasks-per-node=2", "hold overcommit cpus-per-task=4 ntasks-per-node=2"),
            ("--exclusive --nice=5 -J=x --mem=", "exclusive nice=5 job-name==x mem="),
            ("--account\n#SBATCH --nodes=2", "account=--nodes=2"),
            (
                "--image ubuntu --module=gpu --x11\n#SBATCH-N1",
                "image=ubuntu module=gpu x11 nodes=1",
            ),
        ] {
            let directives = Directives::parse(&format!("#!/bin/sh\n#SBATCH {lines}\n"));
            assert_eq!(settings(directives.options()), expected);
            assert_eq!(directives.errors, [], "{lines}");
        }
    }

    #[test]
    fn directives_start_in_column_one_and_end_at_the_first_command() {
        let script =
            "#!/bin/sh\n #SBATCH -n1\n# SBATCH -n2\n#sbatch -n3\n\t\n#SBATCH -n4\ncd\n#SBATCH -n5";
        let directives = Directives::parse(script);
        assert_eq!(settings(directives.options()), "ntasks=4");
        assert_eq!(directives.options().get("ntasks").unwrap().origin, Origin::Line(6));
        assert_eq!(directives.first_command_line, Some(7));
    }

    #[test]
    fn the_reading_goes_on_after_an_error() {
        let script = "#SBATCH --exclusive user\n#SBATCH --ntask=2 -z --hold=1\n#SBATCH -N2 -t";
        let directives = Directives::parse(script);
        let errors = directives.errors.iter().map(|it| (it.line, &it.error)).collect_vec();
        assert!(matches!(
            errors[..],
            [
                (1, SyntaxError::StrayWord(_)),
                (2, SyntaxError::Option(OptionError::Ambiguous { .. })),
                (2, SyntaxError::Option(OptionError::UnknownLetter('z'))),
                (2, SyntaxError::Option(OptionError::UnexpectedValue("hold"))),
                (3, SyntaxError::Option(OptionError::MissingValue("time"))),
            ]
        ));
        assert_eq!(directives.options().value("nodes"), Some("2"));
    }

    #[test]
    fn the_last_setting_counts_and_variables_override_the_script() {
        let env = Env::from_iter([("SBATCH_PARTITION", "debug"), ("SBATCH_NODES", "9")]);
        let directives = Directives::parse("#SBATCH -p gpu -N1 -N2").with_environment(&env);
        let options = directives.options();
        assert_eq!(
            (options.value("partition"), options.value("nodes")),
            (Some("debug"), Some("2"))
        );
        assert_eq!(options.get("partition").unwrap().origin, Origin::Variable("SBATCH_PARTITION"));
    }

    #[test]
    fn hetjob_separates_components() {
        let directives = Directives::parse("#SBATCH -N1\n#SBATCH hetjob\n#SBATCH -N4 -c2");
        let components = directives.components().iter().map(settings).collect_vec();
        assert_eq!(components, ["nodes=1", "nodes=4 cpus-per-task=2"]);
    }
}
