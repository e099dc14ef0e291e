//! Decides which of the files that git tracks, or that a command names, are code.
//!
//! Many projects also track results, logs and notebooks. Those change while a sweep runs, and must
//! not make each task look like a new version.

use std::ffi::OsStr;
use std::path::Path;

const SCRIPT_EXTENSIONS: &[&str] = &[
    "py", "sh", "bash", "zsh", "csh", "ksh", "sbatch", "slurm", "pbs", "r", "jl", "m", "pl", "rb",
    "lua", "tcl", "js", "awk",
];
const SOURCE_EXTENSIONS: &[&str] = &[
    "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tpp", "cu", "cuh",
    "hip", "cl", "ptx", "s", "f", "for", "f77", "f90", "f95", "f03", "f08", "cuf", "pyx", "pxd",
    "pm", "rs", "go", "java", "scala", "chpl", "zig", "hs", "ml", "ts", "stan", "sql", "mk",
    "cmake", "smk", "nf",
];
/// Configuration files, and the input decks of simulation codes.
const SETTINGS_EXTENSIONS: &[&str] =
    &["ini", "cfg", "conf", "gin", "jsonnet", "in", "inp", "nml", "mdp", "lmp"];
/// In a repository these are nearly always settings, but a command may also name one for its results.
const YAML_EXTENSIONS: &[&str] = &["yaml", "yml"];
/// Results and job files have these too, so they count only with a word like "config" in their path.
const AMBIGUOUS_EXTENSIONS: &[&str] = &["json", "toml", "xml"];
/// What a program makes of a deck is often named after it, as `in.melt.log` is.
const RESULT_EXTENSIONS: &[&str] = &[
    "log",
    "out",
    "err",
    "output",
    "stdout",
    "stderr",
    "csv",
    "tsv",
    "dump",
    "lammpstrj",
    "xyz",
    "dcd",
    "restart",
    "rst",
    "h5",
    "nc",
    "png",
    "jpg",
    "pdf",
    "gz",
];
const CONFIGURATION_WORDS: &[&str] = &["conf", "confs", "cfg", "configuration", "configurations"];
const BUILD_FILES: &[&str] = &[
    "makefile",
    "cmakelists.txt",
    "meson.build",
    "snakefile",
    "pyproject.toml",
    "requirements.txt",
    "cargo.toml",
    "project.toml",
];

/// Returns whether a file that a command names tells the program what to do: a script, an input
/// deck or a configuration file.
pub(super) fn is_script(path: &Path) -> bool {
    let extension = extension(path);
    if [YAML_EXTENSIONS, AMBIGUOUS_EXTENSIONS].iter().any(|list| list.contains(&&*extension)) {
        // The path is absolute, and the folders further up say nothing about the file.
        path.iter().rev().take(2).any(mentions_configuration)
    } else {
        SCRIPT_EXTENSIONS.contains(&&*extension) || is_deck_or_settings(path)
    }
}

/// Returns whether a tracked file is code. `path` is relative to the root of the repository.
pub(crate) fn is_source(path: &Path, is_executable: bool) -> bool {
    let extension = extension(path);
    if is_program_text(path) {
        true
    } else if AMBIGUOUS_EXTENSIONS.contains(&extension.as_str()) {
        mentions_configuration(path.as_os_str())
    } else if YAML_EXTENSIONS.contains(&extension.as_str()) {
        mentions_configuration(path.as_os_str()) || !mentions_results(path.as_os_str())
    } else {
        is_deck_or_settings(path) || is_executable && extension.is_empty()
    }
}

/// Returns whether a file is a script, source code or a build file. Unlike settings files and
/// decks, these are hardly ever a program's output.
pub(super) fn is_program_text(path: &Path) -> bool {
    let extension = extension(path);
    BUILD_FILES.contains(&name(path).as_str())
        || [SCRIPT_EXTENSIONS, SOURCE_EXTENSIONS].iter().any(|list| list.contains(&&*extension))
}

fn is_deck_or_settings(path: &Path) -> bool {
    let name = name(path);
    let extension = extension(path);
    // LAMMPS calls its decks `in.NAME`, and its logs `log.NAME`.
    let is_result = RESULT_EXTENSIONS.contains(&&*extension) || name.starts_with("log.in.");
    !is_result && (SETTINGS_EXTENSIONS.contains(&&*extension) || name.starts_with("in."))
}

/// Returns true for `conf/` and `trainConfig.json`, but not for `confusion.json` or `conformers/`.
fn mentions_configuration(path: &OsStr) -> bool {
    has_word(path, |word| {
        CONFIGURATION_WORDS.contains(&word) || word.ends_with("config") || word.ends_with("configs")
    })
}

fn mentions_results(path: &OsStr) -> bool {
    has_word(path, |word| ["result", "results"].contains(&word))
}

fn has_word(path: &OsStr, is_wanted: impl Fn(&str) -> bool) -> bool {
    path.to_string_lossy().to_lowercase().split(|c: char| !c.is_alphabetic()).any(is_wanted)
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_settings_are_sources_and_results_are_not() {
        for path in ["a/b.py", "k.CU", "s.F90", "CMakeLists.txt", "configs/a.json", "in.lj"] {
            assert!(is_source(Path::new(path), false), "{path}");
        }
        for path in ["r.csv", "r.json", "log.txt", "a.ipynb", "README.md", "job.toml", "OUTCAR"] {
            assert!(!is_source(Path::new(path), false), "{path}");
        }
        assert!(is_source(Path::new("bin/train"), true) && !is_source(Path::new("r.csv"), true));
    }

    #[test]
    fn a_command_is_steered_by_its_decks_and_settings_and_not_by_its_results() {
        for path in ["/p/a.py", "/p/in.lj", "/p/h2o.inp", "/p/config.json", "/p/configs/a.yaml"] {
            assert!(is_script(Path::new(path)), "{path}");
        }
        for path in ["/p/results.yaml", "/conference/p/r.json", "/p/log.lammps", "/p/a.csv"] {
            assert!(!is_script(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn a_result_is_no_code_although_its_name_resembles_a_deck_or_a_configuration() {
        let kinds = |path| (is_source(Path::new(path), false), is_script(Path::new(path)));
        for path in
            ["in.melt.log", "in.lj.out", "confusion.json", "conformers/a.xml", "results.yaml"]
        {
            assert_eq!(kinds(path), (false, false), "{path}");
        }
        for path in ["melt.lmp", "trainConfig.json", "run_conf2.toml", "conf/results.yaml"] {
            assert_eq!(kinds(path), (true, true), "{path}");
        }
    }
}
