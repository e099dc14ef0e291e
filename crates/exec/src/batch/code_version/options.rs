//! Tells from an option's name whether its value is a file that the program reads or writes.

const INPUT_OPTIONS: &[&str] =
    &["i", "in", "inp", "input", "infile", "config", "conf", "cfg", "configuration"];
const OUTPUT_OPTIONS: &[&str] = &[
    "o", "out", "output", "outfile", "log", "logfile", "screen", "save", "write", "dump", "export",
    "result", "results",
];
/// `--log-file` means what `--log` does. Other longer names, like `--save-best`, may be switches.
const FILE_SUFFIXES: &[&str] = &["file", "path", "to", "as"];

pub(super) fn names_input(option: &str) -> bool {
    stem(option).is_some_and(|stem| INPUT_OPTIONS.contains(&stem))
}

pub(super) fn names_output(option: &str) -> bool {
    option.starts_with("--out") && !option.contains('=')
        || stem(option).is_some_and(|stem| OUTPUT_OPTIONS.contains(&stem))
}

/// Turns `--log-file` into `log`. Returns `None` for an argument that is not an option.
fn stem(option: &str) -> Option<&str> {
    let name = option.strip_prefix('-')?.trim_start_matches('-');
    match name.rsplit_once(['-', '_']) {
        Some((stem, suffix)) if FILE_SUFFIXES.contains(&suffix) => Some(stem),
        _ => Some(name),
    }
}
