//! The name of a job that has neither a name nor a file: that of the script or program which does
//! its work.

use std::path::Path;

use crate::launcher::launcher_named;

/// These only start the command that follows their own options, as launchers do.
const WRAPPERS: &[&str] = &[
    "env",
    "exec",
    "time",
    "timeout",
    "nice",
    "nohup",
    "stdbuf",
    "taskset",
    "numactl",
    "uv",
    "poetry",
    "pixi",
    "conda",
    "mamba",
    "micromamba",
    "accelerate",
    "deepspeed",
];
const INTERPRETERS: &[&str] = &[
    "python", "pypy", "sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "Rscript", "julia",
    "perl", "ruby", "lua", "node",
];
/// The subcommands of wrappers, and the modules of Python that are launchers.
const LAUNCHING_WORDS: &[&str] =
    &["run", "launch", "torch.distributed.run", "torch.distributed.launch", "mpi4py"];
const SCRIPT_EXTENSIONS: &[&str] = &["py", "sh", "bash", "R", "jl", "pl", "rb", "lua", "js"];
/// These prepare for the work of a shell line.
const SHELL_PREPARATIONS: &[&str] = &["cd", "source", ".", "export", "set", "module", "mkdir"];

/// Returns `None` if the command has no word that could be a name.
pub fn of_command(argv: &[&str]) -> Option<String> {
    let (program, arguments) = argv.split_first()?;
    let name = file_name(program);
    let inner = if name == "rankwise" {
        let wrapped = arguments.splitn(2, |&argument| argument == "--").nth(1);
        wrapped.and_then(of_command).or(arguments.first().map(|&it| it.to_owned()))
    } else if starts_another(name) {
        started_by(name, arguments)
    } else {
        None
    };
    inner.or_else(|| stem(program))
}

/// Finds the work among the arguments of a wrapper or an interpreter. Which of their options take
/// a value is not known, so a word after an option counts only if it looks like a program, or if no
/// other is found.
fn started_by(starter: &str, arguments: &[&str]) -> Option<String> {
    let mut starter = starter;
    let mut fallback = None;
    let mut previous = "";
    for (position, &argument) in arguments.iter().enumerate() {
        let is_after_option =
            previous.starts_with('-') && !previous.contains('=') && previous != "--";
        let is_own_word = argument.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            || argument.contains('=')
            || LAUNCHING_WORDS.contains(&argument);
        let is_shell = is_interpreter(starter) && starter.ends_with("sh");
        if is_shell && is_code_option(previous) {
            return of_shell_line(argument).or_else(|| stem(starter));
        } else if is_interpreter(starter) && !is_shell && ["-c", "-e"].contains(&previous) {
            return stem(starter);
        } else if starts_another(file_name(argument)) {
            starter = file_name(argument);
            fallback = stem(starter);
        } else if is_own_word && !looks_like_program(argument) {
            // This is an option, a number or a variable.
        } else if previous == "-m" && (starter.starts_with("py") || starter == "torchrun") {
            return Some(argument.to_owned());
        } else if !is_after_option || looks_like_program(argument) {
            return of_command(&arguments[position..]);
        } else if fallback.is_none() {
            fallback = stem(argument);
        }
        previous = argument;
    }
    fallback
}

fn of_shell_line(line: &str) -> Option<String> {
    let commands =
        line.split([';', '&', '|', '\n']).map(|it| Vec::from_iter(it.split_whitespace()));
    let mut programs = commands.filter_map(|words| {
        let start = words.iter().position(|word| !word.contains('='))?;
        (!SHELL_PREPARATIONS.contains(&words[start])).then(|| words[start..].to_vec())
    });
    // Anything else than a script or a program of the user's says less than the shell's own name.
    let words = programs.find(|words| words.iter().any(|word| looks_like_program(word)))?;
    of_command(&words)
        .filter(|_| starts_another(file_name(words[0])) || looks_like_program(words[0]))
}

fn starts_another(name: &str) -> bool {
    WRAPPERS.contains(&name) || launcher_named(name).is_some() || is_interpreter(name)
}

fn is_interpreter(name: &str) -> bool {
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// Recognizes a shell's `-c`, alone or with other letters as in `-lc`.
fn is_code_option(argument: &str) -> bool {
    argument.starts_with('-') && !argument.starts_with("--") && argument.contains('c')
}

fn looks_like_program(word: &str) -> bool {
    let is_script = word.rsplit_once('.').is_some_and(|(_, end)| SCRIPT_EXTENSIONS.contains(&end));
    !word.contains('=') && (is_script || word.starts_with("./") || word == "rankwise")
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn stem(word: &str) -> Option<String> {
    let stem = Path::new(word).file_stem()?.to_str()?;
    Some(stem.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_named_after_what_does_its_work() {
        for (command, name) in [
            ("./build/app -n 3 a.py", "app"),
            ("python train.py --lr 1", "train"),
            ("/opt/venv/bin/python3.12 -u -X faulthandler src/2d_train.py", "2d_train"),
            ("python -m pkg.train conf.py", "pkg.train"),
            ("python -m torch.distributed.run --nproc-per-node 4 train.py", "train"),
            ("python -c 'import a.py'", "python"),
            ("python", "python"),
            ("env -u X A=b.py timeout 5m python train.py", "train"),
            ("torchrun --standalone --rdzv-backend c10d --nnodes=2 train.py", "train"),
            ("torchrun --standalone -m pkg.train", "pkg.train"),
            ("srun -p gpu -m block -c 4 lmp -in in.melt", "lmp"),
            ("srun --exclusive lmp -in in.melt", "lmp"),
            ("mpirun -np 4 --bind-to core ./app", "app"),
            ("uv run accelerate launch --config_file a.yaml train.py", "train"),
            ("bash -e run.sh x", "run"),
            ("bash -lc 'source env.sh; cd x && A=1 python train.py > log'", "train"),
            ("sh -c 'echo a.py; exit 1'", "sh"),
            ("rankwise bench gemm", "bench"),
            ("srun --exclusive rankwise bind --cores near -- python train.py", "train"),
        ] {
            let argv = shell_words::split(command).unwrap();
            let argv: Vec<_> = argv.iter().map(String::as_str).collect();
            assert_eq!(of_command(&argv).as_deref(), Some(name), "{command}");
        }
    }
}
