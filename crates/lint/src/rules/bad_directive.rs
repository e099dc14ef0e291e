//! Directives that sbatch refuses or misreads, and the blanks that a template leaves in them.

use rankwise_jobs::sbatch::{
    ArraySpec, DirectiveError, Directives, OptionError, OptionTable, Origin, Setting, SyntaxError,
    values,
};
use rankwise_model::finding::{Code, Severity};

use rankwise_model::job::{Memory, TimeLimit};

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{is_footnote_mark, placeholders};
use crate::wording::{clock_time, excerpt, write_directive};

/// These read like requests for CPUs, and abbreviate `--cores-per-socket` and `--threads-per-core`.
const MISLEADING: [&str; 2] = ["cores", "threads"];
const TYPOGRAPHIC_DASHES: [char; 3] = ['–', '—', '−'];
const NO_BREAK_SPACE: char = '\u{a0}';
const MAX_WORDS: usize = 32;

pub(super) fn check(script: &Script, _: &Context, report: &mut Report) {
    let head = script.directives.first_command_line.map_or(usize::MAX, |line| line as usize - 1);
    let mut is_exempt = vec![false];
    for (number, line) in (1..).zip(script.text.lines().take(head)) {
        let text =
            Directives::text_of(line).and_then(|text| text.split('#').next()).unwrap_or_default();
        let is_template = has_placeholder(text);
        if is_template {
            report_placeholder(script, number, report);
        }
        let lacks_dash = check_dashes(text, number, report);
        // `$(date +%F)` falls apart into stray words, but another rule names the cause.
        is_exempt.push(is_template || lacks_dash || text.contains(['$', '`']));
    }
    let is_exempt = |line: u32| is_exempt.get(line as usize) == Some(&true);
    for setting in script.settings().filter(|it| it.is_known && !is_exempt(it.line_or_first())) {
        check_value(script, setting, report);
    }
    for DirectiveError { line, error } in
        script.directives.errors.iter().filter(|it| !is_exempt(it.line))
    {
        let message = format!("sbatch refuses the script, because {}", fault(error));
        report.error(Code::BadDirective, *line, message, remedy(error));
    }
}

/// Recognizes `<account>`, `...`, `{{ nodes }}`, `%(nodes)d`, `[account]`, and a manual's footnote mark `(1)`.
fn has_placeholder(text: &str) -> bool {
    let is_in_brackets = |word: &str| {
        word.strip_prefix('[').is_some_and(|rest| rest.starts_with(char::is_alphabetic))
            && !word.contains(['*', '|', '&'])
    };
    placeholders(text).next().is_some()
        || ["...", "…", "{{", "=<", " <", "<%", "{%", "%(", "XXX", "[* "]
            .iter()
            .any(|mark| text.contains(mark))
        || text.split([' ', '=']).any(|word| {
            is_in_brackets(word)
                || word.starts_with('{')
                || word.contains("-{")
                || word.contains(":{")
                || is_footnote_mark(word)
        })
}

/// Reports a long option with one dash, such as `-output=log`, and tells whether there is one.
fn check_dashes(directive: &str, line: u32, report: &mut Report) -> bool {
    let Some(word) = directive.split_whitespace().next() else { return false };
    let Some(name) = word.strip_prefix('-').and_then(|rest| rest.split('=').next()) else {
        return false;
    };
    let is_long = OptionTable::Sbatch.names().any(|known| known == name);
    if is_long {
        let (letter, value) = word[1..].split_at(1);
        let message = format!(
            "with one dash, sbatch reads this as -{letter} followed by \"{}\"",
            excerpt(value)
        );
        // Any text is a valid name for a file.
        let severity =
            if ["o", "e", "i"].contains(&letter) { Severity::Warning } else { Severity::Error };
        report.add(
            severity,
            Code::BadDirective,
            line,
            message,
            format!("Write: #SBATCH -{}", excerpt(directive)),
        );
    }
    is_long
}

fn report_placeholder(script: &Script, line: u32, report: &mut Report) {
    let directive = script.line(line).split(" #").next().unwrap_or_default();
    let message = format!("`{}` is still as a template or a manual has it", excerpt(directive));
    report.info(
        Code::Placeholder,
        line,
        message,
        "Put in your own value before you submit the script.",
    );
}

fn check_value(script: &Script, setting: &Setting, report: &mut Report) {
    let (Setting { name, value: Some(value), .. }, Origin::Line(line)) = (setting, setting.origin)
    else {
        return;
    };
    let after_dashes = value.strip_prefix("--").or(value.strip_prefix('-'));
    let is_option = after_dashes.is_some_and(|name| name.starts_with(char::is_alphabetic));
    let example = example_if_invalid(name, value);
    if value == "=" {
        let message = format!("sbatch takes the = itself for the value of --{name}");
        report.error(
            Code::BadDirective,
            line,
            message,
            format!("Leave no blanks around it: --{name}=VALUE"),
        );
    } else if let Some(meant) = value.strip_prefix('=') {
        let message = format!(
            "sbatch keeps this = as a part of the value, so --{name} becomes \"{}\"",
            excerpt(value)
        );
        let severity = if example.is_some() { Severity::Error } else { Severity::Warning };
        report.add(severity, Code::BadDirective, line, message, write_directive(name, meant));
    } else if is_option && !["comment", "wrap", "extra"].contains(&name.as_str()) {
        let message =
            format!("--{name} has no value, so it swallows the next option, {}", excerpt(value));
        report.warning(Code::BadDirective, line, message, write_directive(name, "VALUE"));
    } else if example.is_some() && stands_for_number(value) {
        report_placeholder(script, line, report);
    } else if let Some(example) = example {
        let message = format!(
            "sbatch refuses \"{}\" as the value of --{name}",
            excerpt(value.escape_default())
        );
        let advice = match corrected(name, value) {
            Some(value) => write_directive(name, value),
            None => format!("Write it like: #SBATCH --{name}={example}"),
        };
        report.error(Code::BadDirective, line, message, advice);
    } else if let Some(short) =
        MISLEADING.iter().find(|short| is_abbreviated(script, setting, short))
    {
        let message = format!(
            "sbatch takes --{short} for --{name}, which selects nodes and allocates no CPUs"
        );
        report.warning(Code::BadDirective, line, message, write_directive("cpus-per-task", value));
    }
}

/// Recognizes the `N`, `HH:MM:SS` and `1-N` of manuals, and the `%%HOURS%%` and `_LAST_` of templates.
fn stands_for_number(value: &str) -> bool {
    !value.contains(|it: char| it.is_ascii_digit())
        || value.contains("%%")
        || value.contains('_')
        || value.starts_with('@')
        || value.ends_with("-N")
        || value.ends_with("-X")
}

fn is_abbreviated(script: &Script, setting: &Setting, short: &str) -> bool {
    let mut words = script.line(setting.line_or_first()).split([' ', '=']).take(MAX_WORDS);
    setting.name.starts_with(short) && words.any(|word| word.strip_prefix("--") == Some(short))
}

/// Rewrites a value whose meaning is clear, such as `2h` or `1.5G`, as sbatch takes it.
fn corrected(name: &str, value: &str) -> Option<String> {
    match name {
        // Text from a web page often has no-break spaces.
        _ if value.trim() != value => Some(value.trim().to_owned()),
        "time" | "time-min" => Some(clock_time(value.parse::<TimeLimit>().ok()?.duration())),
        "mem" | "mem-per-cpu" | "mem-per-gpu" | "tmp" => {
            Some(value.parse::<Memory>().ok()?.to_string())
        }
        _ => None,
    }
}

/// Returns an example of a valid value, if this one is invalid.
fn example_if_invalid(name: &str, value: &str) -> Option<&'static str> {
    let (is_valid, example) = match name {
        "time" | "time-min" => (values::time(value).is_some(), "01:30:00"),
        "mem" | "mem-per-cpu" | "mem-per-gpu" | "tmp" => {
            (values::mebibytes(value).is_some(), "1500M")
        }
        "array" => (value.parse::<ArraySpec>().is_ok(), "0-15%4"),
        "signal" => (values::signal_request(value).is_some() || value.contains("RT"), "B:USR1@120"),
        "nodes" => (
            value.contains(|it: char| it.is_ascii_digit())
                && value.chars().all(|it| "0123456789-,:kKmM".contains(it)),
            "2",
        ),
        "ntasks" | "cpus-per-task" | "cpus-per-gpu" | "ntasks-per-node" | "ntasks-per-socket"
        | "ntasks-per-core" | "ntasks-per-gpu" | "threads-per-core" => {
            (value.parse::<u32>().is_ok(), "4")
        }
        _ => return None,
    };
    (!is_valid).then_some(example)
}

/// Returns why sbatch refuses the script, as the rest of a sentence.
fn fault(error: &SyntaxError) -> String {
    match error {
        SyntaxError::UnmatchedQuote(quote) => format!("the quote {quote} is not closed"),
        SyntaxError::Colon => "a word starts with a colon".to_owned(),
        SyntaxError::StrayWord(word) if word.starts_with(TYPOGRAPHIC_DASHES) => {
            format!("{} starts with a typographic dash", excerpt(word))
        }
        SyntaxError::StrayWord(word) if word.contains(NO_BREAK_SPACE) => {
            "this line has a no-break space, which looks like a blank and is none".to_owned()
        }
        SyntaxError::StrayWord(word) => {
            format!("\"{}\" is neither an option nor a value", excerpt(word))
        }
        SyntaxError::Option(error) => match error {
            OptionError::UnknownLetter(letter) => format!("it has no option -{letter}"),
            OptionError::Ambiguous { name, .. } => {
                format!("--{name} is the start of several options")
            }
            OptionError::MissingValue(name) => format!("--{name} has no value"),
            OptionError::UnexpectedValue(name) => format!("--{name} takes no value"),
        },
    }
}

fn remedy(error: &SyntaxError) -> String {
    match error {
        SyntaxError::UnmatchedQuote(_) => "Close it, or put a # before a remark.".to_owned(),
        SyntaxError::Colon => {
            "Separate the components of a job with the line: #SBATCH hetjob".to_owned()
        }
        SyntaxError::StrayWord(word) if word.starts_with(TYPOGRAPHIC_DASHES) => {
            let name = word.trim_start_matches(TYPOGRAPHIC_DASHES).trim_start_matches('-');
            format!("Write plain hyphens: --{}", excerpt(name))
        }
        SyntaxError::StrayWord(word) if word.contains(NO_BREAK_SPACE) => {
            r"Replace all of them with: sed -i 's/\xc2\xa0/ /g' SCRIPT".to_owned()
        }
        SyntaxError::StrayWord(_) => {
            "Join a value to its option as in --name=value, quote one that has blanks, and put a # \
             before a remark."
                .to_owned()
        }
        SyntaxError::Option(error) => match error {
            OptionError::UnknownLetter(_) => {
                "A long option starts with two dashes, as in --time.".to_owned()
            }
            OptionError::Ambiguous { candidates, .. } => {
                format!("Write one of: --{}", excerpt(candidates.join(", --")))
            }
            OptionError::MissingValue(name) => write_directive(name, "VALUE"),
            OptionError::UnexpectedValue(name) => format!("Write: #SBATCH --{name}"),
        },
    }
}
