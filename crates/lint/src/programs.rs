//! What a command's name tells of the part that it plays in a job.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::shell::{Command, Word};

/// These prepare or tidy up, and never start another program from their arguments.
const HOUSEKEEPING: &str = "\
    (( . : [ [[ activate alias apt-get awk basename bc break case cat cd chgrp chmod cmake \
    continue cp curl cut date dcgmi deactivate declare df diff dirname du echo eval exit export \
    expr false find for free getopts git grep gunzip gzip head hostname id ifconfig ip kill \
    killall ldd let lfs ln local ls lscpu mail make mapfile mkdir mktemp ml module mv nproc \
    nvidia-smi paste pgrep pip pip3 pkill popd printenv printf ps pushd pwd read readarray \
    readlink readonly realpath return rm rmdir rocm-smi rsync sacct sbcast scancel scontrol scp \
    sed seff seq set shift shopt sinfo sleep sort source spack squeue sstat stat sync tail tar \
    tee test touch tr trap true type typeset ulimit umask uname uniq unset unzip wait wc wget \
    which whoami zip";

/// These run the command in their arguments, on this node and once.
const WRAPPERS: [&str; 8] =
    ["time", "exec", "env", "nohup", "nice", "stdbuf", "command", "timeout"];

pub(crate) const VISIBLE_GPU_VARIABLES: [&str; 3] =
    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];

/// Tells whether the command may be a part of the job's real work.
pub fn is_work(command: &Command) -> bool {
    does_work(&command.words)
}

pub(crate) fn does_work(words: &[Word]) -> bool {
    static NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| HOUSEKEEPING.split_whitespace().collect());
    let [program, arguments @ ..] = program_of(words) else { return false };
    match program.value.file_name() {
        Some("conda" | "mamba" | "micromamba") => {
            arguments.first().and_then(Word::text) == Some("run")
        }
        name => !name.is_some_and(|name| NAMES.contains(name)),
    }
}

/// Returns the words from the program's name on, without wrappers such as `time` and `env A=1`.
pub(crate) fn program_of(words: &[Word]) -> &[Word] {
    let is_wrapper = |word: &Word| word.value.file_name().is_some_and(|it| WRAPPERS.contains(&it));
    if !words.first().is_some_and(is_wrapper) {
        return words;
    }
    let belongs_to_wrapper = |word: &&Word| {
        let start = word.value.known_start();
        is_wrapper(word)
            || start.contains('=')
            || start.starts_with(|it: char| it == '-' || it.is_ascii_digit())
    };
    &words[words.iter().take_while(belongs_to_wrapper).count()..]
}

/// Tells whether the command runs code that may set any variable, as `source` and `module` do.
pub(crate) fn may_set_any_variable(command: &Command) -> bool {
    const NAMES: [&str; 9] =
        ["source", ".", "eval", "module", "ml", "conda", "mamba", "micromamba", "spack"];
    let has_unknown_argument =
        || command.arguments().iter().any(|word| word.value.known_start().is_empty());
    command.is_one_of(&NAMES) || command.is_one_of(&["export", "declare"]) && has_unknown_argument()
}

/// Tells whether the command runs a file of the user's own in the batch shell, as opposed to one that
/// sets up a login shell or a Python environment.
pub(crate) fn sources_own_code(command: &Command) -> bool {
    const USUAL: [&str; 4] = ["activate", "conda", "bashrc", "/etc/"];
    command.is_one_of(&["source", ".", "eval"]) && !USUAL.iter().any(|text| command.mentions(text))
}

pub(crate) fn is_python(word: &Word) -> bool {
    word.value.file_name().is_some_and(|name| name.starts_with("python") || name.ends_with(".py"))
}

/// Tells whether the word names a shell or a shell script, either of which may start anything.
pub(crate) fn is_shell_script(word: &Word) -> bool {
    let is_script =
        |name: &str| [".sh", ".bash", ".csh", ".slurm"].iter().any(|end| name.ends_with(end));
    word.is_shell() || word.value.file_name().is_some_and(is_script)
}

/// Tells whether a login shell, a site or a module usually sets the variable.
pub(crate) fn is_usually_inherited(name: &str) -> bool {
    const NAMES: &str = "\
        CPATH CUDA_VISIBLE_DEVICES HOME HOST HOSTNAME IFS LANG LD_LIBRARY_PATH LD_PRELOAD \
        LIBRARY_PATH LINENO LOGNAME MANPATH OLDPWD OMP_NUM_THREADS PATH PROJECT PS1 PWD \
        PYTHONPATH RANDOM ROCR_VISIBLE_DEVICES SCRATCH SECONDS SHELL STORE TEMP TMP TMPDIR UID \
        USER WORK WORKDIR";
    NAMES.split_whitespace().any(|known| known == name)
}
