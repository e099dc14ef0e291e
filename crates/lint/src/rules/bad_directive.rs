//! Directives that sbatch refuses or misreads, and the blanks that a template leaves in them.

use rankwise_jobs::sbatch::{
    ArraySpec, DirectiveError, Directives, OptionError, Origin, Setting, SyntaxError, values,
};
use rankwise_model::finding::{Code, Severity};

use crate::context::Context;
use crate::report::Report;
use crate::script::Script;
use crate::shell::{is_footnote_mark, placeholders};
use crate::wording::{excerpt, option, write_directive};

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
        // `$(date +%F)` falls apart into stray words, but another rule names the cause.
        is_exempt.push(is_template || text.contains(['$', '`']));
    }
    let is_exempt = |line: u32| is_exempt.get(line as usize) == Some(&true);
    for setting in script.settings().filter(|it| it.is_known && !is_exempt(it.line_or_first())) {
        check_value(script, setting, report);
    }
    for DirectiveError { line, error } in
        script.directives.errors.iter().filter(|it| !is_exempt(it.line))
    {
        let (fault, advice) = explain(error);
        report.error(
            Code::BadDirective,
            *line,
            format!("sbatch refuses the script, because {fault}"),
            advice,
        );
    }
}

/// Recognizes `<account>`, `...`, `{{ nodes }}`, `[account]`, and a manual's footnote mark `(1)`.
fn has_placeholder(text: &str) -> bool {
    let is_in_brackets = |word: &str| {
        word.strip_prefix('[').is_some_and(|rest| rest.starts_with(char::is_alphabetic))
            && !word.contains(['*', '|', '&'])
    };
    placeholders(text).next().is_some()
        || ["...", "…", "{{", "=<", " <"].iter().any(|mark| text.contains(mark))
        || text
            .split([' ', '='])
            .any(|word| is_in_brackets(word) || word.starts_with('{') || is_footnote_mark(word))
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
    let is_option = value.starts_with('-')
        && value[1..].starts_with(|it: char| it == '-' || it.is_alphabetic());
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
    } else if example.is_some() && !value.contains(|it: char| it.is_ascii_digit()) {
        // Manuals write `--nodes=N` and `--time=HH:MM:SS`.
        report_placeholder(script, line, report);
    } else if let Some(example) = example {
        let message = format!("sbatch refuses the value in {}", option(setting));
        report.error(
            Code::BadDirective,
            line,
            message,
            format!("Write it like: #SBATCH --{name}={example}"),
        );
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
            value.starts_with(|it: char| it.is_ascii_digit())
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

fn explain(error: &SyntaxError) -> (String, String) {
    match error {
        SyntaxError::UnmatchedQuote(quote) => {
            (format!("the quote {quote} is not closed"), "Close it, or put a # before a remark.".to_owned())
        }
        SyntaxError::Colon => (
            "a word starts with a colon".to_owned(),
            "Separate the components of a heterogeneous job with the line: #SBATCH hetjob".to_owned(),
        ),
        SyntaxError::StrayWord(word) if word.starts_with(['–', '—', '−']) => (
            format!("{} starts with a typographic dash", excerpt(word)),
            format!("Write plain hyphens: --{}", excerpt(word.trim_start_matches(['–', '—', '−', '-']))),
        ),
        SyntaxError::StrayWord(word) => (
            format!("\"{}\" is neither an option nor a value", excerpt(word)),
            "Join a value to its option as in --name=value, quote one that has blanks, and put a # before a remark.".to_owned(),
        ),
        SyntaxError::Option(OptionError::UnknownLetter(letter)) => {
            (format!("it has no option -{letter}"), "A long option starts with two dashes, as in --time.".to_owned())
        }
        SyntaxError::Option(OptionError::Ambiguous { name, candidates }) => (
            format!("--{name} is the start of several options"),
            format!("Write one of: {}", excerpt(format!("--{}", candidates.join(", --")))),
        ),
        SyntaxError::Option(OptionError::MissingValue(name)) => {
            (format!("--{name} has no value"), write_directive(name, "VALUE"))
        }
        SyntaxError::Option(OptionError::UnexpectedValue(name)) => {
            (format!("--{name} takes no value"), format!("Write: #SBATCH --{name}"))
        }
    }
}
