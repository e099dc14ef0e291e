//! Finds the programs and scripts that a command names, also behind wrappers and in `bash -c`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rankwise_jobs::launcher::launcher_named;
use rankwise_jobs::shell;
use rankwise_model::env::Env;

use super::hashes::{ELF_MAGIC, starts_with};
use super::options::{names_input, names_output};
use super::sources::{is_program_text, is_script};

/// The real program follows these wrappers, after their own options. The last are shell keywords.
const WRAPPERS: &[&str] = &[
    "env", "exec", "time", "timeout", "nice", "nohup", "stdbuf", "taskset", "numactl", "srun",
    "mpirun", "mpiexec", "aprun", "uv", "if", "then", "else", "do", "while", "until", "{", "!",
];
/// What a command runs after one of these is yet to be built, so it cannot be hashed beforehand.
const BUILD_TOOLS: &[&str] = &["make", "cmake", "ninja", "cargo"];
const SHELL_SEPARATORS: [&str; 3] = [";", "&", "|"];
const REDIRECTIONS: [&str; 2] = ["<", ">"];
/// An input that is larger than this, and has no deck's name, is data.
const MAX_DECK_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct SearchPaths<'a> {
    pub programs: Option<&'a str>,
    pub python_modules: Option<&'a str>,
}

#[derive(Debug, Default)]
pub(crate) struct NamedFiles {
    /// The files that are executed, interpreters included.
    pub programs: Vec<PathBuf>,
    /// The files that an interpreter or a launcher is given to run.
    pub scripts: Vec<PathBuf>,
    /// The input decks and configuration files. One that only has such a name may not exist.
    pub settings: Vec<PathBuf>,
    /// The settings that the first program is told to read. No part of the command runs before it,
    /// so they cannot be the command's own output.
    pub first_inputs: Vec<PathBuf>,
    /// Files that the command writes. What is in them now is left from an earlier task.
    pub outputs: Vec<PathBuf>,
    /// The command starts ranks of its own.
    pub has_launcher: bool,
}

impl NamedFiles {
    pub(super) fn of(arguments: &[String], workdir: &Path, paths: SearchPaths, env: &Env) -> Self {
        let mut scan = Scan {
            workdir: workdir.to_owned(),
            paths,
            env,
            found: Self::default(),
            has_run_program: false,
            has_built: false,
        };
        scan.command(arguments);
        let mut found = scan.found;
        for files in
            [&mut found.programs, &mut found.scripts, &mut found.settings, &mut found.first_inputs]
        {
            files.retain(|file| !found.outputs.contains(file));
        }
        found
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Interpreter {
    Shell,
    Python,
    Other,
}

impl Interpreter {
    fn named(name: &str) -> Option<Self> {
        match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "sh" | "bash" | "dash" | "zsh" | "ksh" | "csh" | "tcsh" | "source" => Some(Self::Shell),
            "python" | "pypy" | "torchrun" => Some(Self::Python),
            "Rscript" | "julia" | "perl" | "ruby" | "lua" | "node" => Some(Self::Other),
            _ => None,
        }
    }
}

struct Scan<'a> {
    workdir: PathBuf,
    paths: SearchPaths<'a>,
    env: &'a Env,
    found: NamedFiles,
    /// An earlier part of a shell line has run a program, which may have written any file.
    has_run_program: bool,
    has_built: bool,
}

impl Scan<'_> {
    /// Scans a program with its arguments, and any wrappers before it.
    fn command(&mut self, argv: &[String]) {
        let mut is_wrapped = false;
        for (position, argument) in argv.iter().enumerate() {
            let name = argument.rsplit('/').next().unwrap_or(argument);
            let arguments = &argv[position + 1..];
            self.found.has_launcher |= launcher_named(name).is_some();
            self.has_built |= BUILD_TOOLS.contains(&name);
            if self.has_built {
                return;
            }
            if WRAPPERS.contains(&name) {
                is_wrapped = true;
                continue;
            }
            if is_option(argument) || is_assignment(argument) {
                continue;
            }
            let program = self.find_program(argument);
            let interpreter = Interpreter::named(name);
            if is_wrapped && program.is_none() && interpreter.is_none() {
                // This is an argument of the wrapper, like the 4 of `mpirun -n 4`.
                self.add_if_code(argument);
                continue;
            }
            self.found.programs.extend(program);
            match (name, arguments) {
                ("cd", [folder, ..]) => self.workdir = self.resolve(folder),
                ("cp" | "mv", [.., target]) => self.add_output(target),
                ("sed", [options @ .., target])
                    if options.iter().any(|option| is_in_place_option(option)) =>
                {
                    self.add_output(target);
                }
                ("tee", _) => {
                    for target in arguments.iter().filter(|argument| !is_option(argument)) {
                        self.add_output(target);
                    }
                }
                _ => self.arguments(arguments, interpreter),
            }
            return;
        }
    }

    /// Scans a program's arguments. `interpreter` is the program's kind until its script has been
    /// seen.
    fn arguments(&mut self, argv: &[String], mut interpreter: Option<Interpreter>) {
        let mut previous = "";
        for argument in argv {
            if interpreter.is_none()
                && let Some((name, value)) = self.named_value(argument)
            {
                self.value_of(name, value);
                previous = "";
                continue;
            }
            match (interpreter, previous) {
                _ if is_option(argument) => {}
                (Some(Interpreter::Shell), _) if is_command_option(previous) => {
                    return self.shell_line(argument);
                }
                (Some(Interpreter::Python), "-m") => {
                    self.found.scripts.extend(self.find_module(argument));
                    interpreter = None;
                }
                (Some(Interpreter::Python), "-c") | (Some(Interpreter::Other), "-e") => {
                    interpreter = None;
                }
                (Some(_), _) if self.resolve(argument).is_file() => {
                    self.found.scripts.push(self.resolve(argument));
                    interpreter = None;
                }
                // Only an option's value may come before the script.
                (Some(_), _) if !is_option(previous) => interpreter = None,
                (Some(_), _) => self.add_if_code(argument),
                (None, _) => self.value_of(previous, argument),
            }
            previous = argument;
        }
    }

    /// Splits `--config=FILE` or `config=FILE`, but not the name of a file such as `lr=0.1/a.cfg`.
    fn named_value<'w>(&self, argument: &'w str) -> Option<(&'w str, &'w str)> {
        if !is_assignment(argument) || self.resolve(argument).exists() {
            return None;
        }
        argument.split_once('=')
    }

    /// Scans an argument of a program. `option` is the word before it.
    fn value_of(&mut self, option: &str, argument: &str) {
        if names_output(option) {
            self.add_output(argument);
        } else if names_input(option) {
            self.add_input(argument);
        } else {
            self.add_if_code(argument);
        }
    }

    fn add_output(&mut self, argument: &str) {
        self.found.outputs.push(self.resolve(argument));
    }

    fn add_input(&mut self, argument: &str) {
        let file = self.resolve(argument);
        let is_small =
            file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_DECK_BYTES);
        if !self.has_run_program {
            self.found.first_inputs.push(file.clone());
        }
        if is_small && !is_program_text(&file) {
            self.found.settings.push(file);
        } else if is_small {
            self.found.scripts.push(file);
        } else {
            self.add_if_code(argument);
        }
    }

    fn shell_line(&mut self, line: &str) {
        // Operators need no spaces around them, and a comment ends only at a line break.
        let mut spaced = line.replace("\\\n", " ").replace('\n', "\n;");
        for operator in SHELL_SEPARATORS.into_iter().chain(REDIRECTIONS) {
            spaced = spaced.replace(operator, &format!(" {operator} "));
        }
        let mut argv = shell_words::split(&spaced).unwrap_or_default();
        for argument in &mut argv {
            *argument = argument.trim_matches(['(', ')']).to_owned();
        }
        for command in argv.split(|argument| SHELL_SEPARATORS.contains(&argument.as_str())) {
            let programs_before = self.found.programs.len();
            let command = self.take_redirections(command);
            self.command(&command);
            self.has_run_program |= self.has_built || self.found.programs.len() > programs_before;
        }
    }

    /// Scans the files that a shell command reads with `<` and writes with `>`, and returns its
    /// other words.
    fn take_redirections(&mut self, argv: &[String]) -> Vec<String> {
        let mut others = Vec::<String>::new();
        let mut previous = "";
        for argument in argv {
            match (previous, argument.as_str()) {
                // This is the file descriptor of `2>`.
                ("1" | "2", ">") => _ = others.pop(),
                (_, "<" | ">") => {}
                ("<", _) => self.add_input(argument),
                (">", _) => self.add_output(argument),
                _ => others.push(argument.clone()),
            }
            previous = argument;
        }
        others
    }

    /// Adds an argument if it names code, since its program may be a launcher like `deepspeed` or
    /// `nsys`.
    fn add_if_code(&mut self, argument: &str) {
        let file = self.resolve(argument);
        if is_script(&file) && !is_program_text(&file) && !is_executable(&file) {
            self.found.settings.push(file);
        } else if is_script(&file) && file.is_file()
            || is_executable(&file) && starts_with(&file, b"#!")
        {
            self.found.scripts.push(file);
        } else if is_executable(&file) && starts_with(&file, ELF_MAGIC) {
            self.found.programs.push(file);
        }
    }

    fn find_program(&self, argument: &str) -> Option<PathBuf> {
        let file = if argument.contains('/') {
            self.resolve(argument)
        } else {
            self.resolve_path(&shell::find_on(self.paths.programs, argument)?)
        };
        is_executable(&file).then_some(file)
    }

    /// Finds the file that `python -m` runs, unless the module is an installed one.
    fn find_module(&self, module: &str) -> Option<PathBuf> {
        let path = module.replace('.', "/");
        let folders = self.paths.python_modules.unwrap_or_default().split(':');
        let files = ["."].into_iter().chain(folders).flat_map(|folder| {
            ["/__main__.py", ".py"].map(|end| Path::new(folder).join(format!("{path}{end}")))
        });
        files.map(|file| self.resolve_path(&file)).find(|file| file.is_file())
    }

    /// Resolves a path, which may hold variables that a shell or the rank has yet to expand.
    fn resolve(&self, argument: &str) -> PathBuf {
        let literal = self.resolve_path(Path::new(argument));
        match shell::expand(argument, self.env) {
            Ok(expanded) if expanded != argument && !literal.exists() => {
                self.resolve_path(Path::new(&expanded))
            }
            _ => literal,
        }
    }

    fn resolve_path(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in self.workdir.join(path).components() {
            match part {
                Component::CurDir => {}
                // As in `mkdir build; cd build; ../app`, where the folder is yet to be made.
                Component::ParentDir if !resolved.exists() => _ = resolved.pop(),
                _ => resolved.push(part),
            }
        }
        resolved
    }
}

fn is_option(argument: &str) -> bool {
    argument.starts_with('-')
}

/// Recognizes a shell's `-c`, alone or with other letters as in `-lc`.
fn is_command_option(argument: &str) -> bool {
    is_option(argument) && !argument.starts_with("--") && argument.contains('c')
}

fn is_assignment(argument: &str) -> bool {
    argument.split_once('=').is_some_and(|(name, _)| !name.contains('/'))
}

/// Recognizes the option with which `sed` edits a file in place.
fn is_in_place_option(argument: &str) -> bool {
    argument.starts_with("-i") || argument.starts_with("--in-place")
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};

    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_command_names_its_code_and_neither_its_data_nor_its_outputs() {
        let project = tempfile::tempdir().unwrap();
        let files = "bin/python bin/bash bin/launch app train.py run pkg/mod.py pkg/__main__.py \
                     lib/far.py sub/train.py gen.py data.csv in.melt in.run deck config.yaml";
        for name in files.split_whitespace() {
            let file = project.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, "#!/bin/sh\n").unwrap();
            if name.starts_with("bin/") || name == "app" {
                fs::set_permissions(&file, Permissions::from_mode(0o755)).unwrap();
            }
        }
        fs::File::create(project.path().join("big.dat"))
            .unwrap()
            .set_len(MAX_DECK_BYTES + 1)
            .unwrap();
        let bin = project.path().join("bin");
        let paths = SearchPaths { programs: bin.to_str(), python_modules: Some("lib") };
        let env = [("SUB", "sub")].into_iter().collect();
        for (command, expected) in [
            ("python -u train.py data.csv --out gen.py", "bin/python train.py"),
            ("python -W ignore -m pkg.mod data.csv", "bin/python pkg/mod.py"),
            ("python -m pkg", "bin/python pkg/__main__.py"),
            ("python -m far", "bin/python lib/far.py"),
            ("python -m torch.distributed.run --nnodes 2 train.py", "bin/python train.py"),
            ("python -c 'print(1)' data.csv", "bin/python"),
            ("python /in/an/image.py data.csv", "bin/python"),
            ("python $SUB/train.py", "bin/python sub/train.py"),
            ("bash run data.csv", "bin/bash run"),
            ("env X=1 timeout 5 ./app data.csv", "app"),
            ("mpirun -n 4 python train.py", "bin/python train.py"),
            ("launch --gpus 2 train.py", "bin/launch train.py"),
            (
                "bash -lc 'X=1 ./app>data.csv;(cd sub&&python train.py)'",
                "bin/bash app bin/python sub/train.py",
            ),
            ("bash -c 'sed s/a/b/ run > gen.py; python gen.py'", "bin/bash bin/python"),
            ("bash -c 'mkdir new; cd new; ../app'", "bin/bash app"),
            ("./app -in in.melt -log in.run --save config.yaml", "app in.melt"),
            ("./app --config=config.yaml --output=in.run -i deck", "app config.yaml deck"),
            (
                "python train.py model=config.yaml --save-best in.melt",
                "bin/python train.py config.yaml in.melt",
            ),
            ("./app --input big.dat -i 5", "app"),
            ("bash -c './app <deck 2>in.run'", "bin/bash app deck"),
            (
                "bash -c 'sed s/a/b/ in.melt | tee -a in.run; ./app -in in.run'",
                "bin/bash app in.melt",
            ),
            ("bash -c 'sed -i s/a/b/ in.run; ./app -in in.run'", "bin/bash app"),
            ("bash -c 'make N=4 && ./app'", "bin/bash"),
            ("bash -c 'cc -DN=4 a.c -o app && ./app'", "bin/bash"),
        ] {
            let argv = shell_words::split(command).unwrap();
            let named = NamedFiles::of(&argv, project.path(), paths, &env);
            let files = named.programs.iter().chain(&named.scripts).chain(&named.settings);
            let mut names = files.map(|file| file.strip_prefix(project.path()).unwrap().display());
            assert_eq!(names.join(" "), expected, "{command}");
        }
    }
}
