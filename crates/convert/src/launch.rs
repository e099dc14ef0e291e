//! Translates the command that does the script's work, with the launcher before it.

use itertools::Itertools;
use rankwise_lint::launch::{Launch, LaunchOption, Launcher};
use rankwise_lint::shell::{Command, RedirectionKind, Word};
use rankwise_lint::{Script, Shape};

use crate::directives::OWN_BINDING;
use crate::draft::{Draft, Obstacle};
use crate::words::{ALWAYS_SET, Speller, Spelling};

const SRUN_SIZES: [&str; 7] = [
    "nodes",
    "ntasks",
    "ntasks-per-node",
    "cpus-per-task",
    "gpus-per-task",
    "gpus-per-node",
    "gres",
];
/// rankwise's own srun has the effect of these.
const SRUN_DEFAULTS: [&str; 5] = ["kill-on-bad-exit", "wait", "unbuffered", "exact", "exclusive"];
const MPIRUN_SIZES: [&str; 7] = ["n", "np", "c", "N", "npernode", "ppn", "perhost"];
const BINDING: [&str; 8] =
    ["cpu-bind", "gpu-bind", "mem-bind", "distribution", "bind-to", "map-by", "rank-by", "hint"];
const TORCHRUN_SIZES: [&str; 4] = ["nnodes", "nnode", "nproc-per-node", "nproc"];
const RENDEZVOUS: [&str; 7] = [
    "standalone",
    "node-rank",
    "master-addr",
    "master-port",
    "rdzv-id",
    "rdzv-backend",
    "rdzv-endpoint",
];

/// Where nothing gives a count, mpirun starts a rank on each CPU that the job happens to get.
pub(crate) fn note_counts_from_allocation(script: &Script, draft: &mut Draft) {
    let has_count = ["ntasks", "ntasks-per-node"].iter().any(|name| script.options().has(name));
    for launch in script.launches.iter().filter(|launch| launch.launcher == Launcher::Mpirun) {
        if !has_count && launch.option(&MPIRUN_SIZES).is_none() {
            let remark = "Here mpirun may start a rank on each core, and the job has one on each \
                          node. Set resources.ranks-per-node.";
            draft.untranslated(launch.line, remark);
        }
    }
}

/// Sets the command and how it is launched. Returns whether rankwise takes the place of torchrun.
pub(crate) fn translate(
    script: &Script,
    program: usize,
    speller: &Speller,
    draft: &mut Draft,
) -> Result<bool, Obstacle> {
    let command = &script.commands()[program];
    // In `A=3 app $A`, the shell passes the earlier value.
    let is_set_here = |name: &str| command.assignments.iter().any(|it| it.name == name);
    if command.reads.iter().any(|read| is_set_here(&read.name)) {
        return Err(Obstacle::at(command, "a variable on its program's line needs a shell"));
    }
    let launch = script.launches.iter().find(|launch| launch.command == program);
    let mut translated = draft.clone();
    let mut translator = Translator { script, speller, draft: &mut translated };
    let (start, words) = match launch.and_then(|launch| translator.launch(launch)) {
        Some(start_and_words) => {
            *draft = translated;
            start_and_words
        }
        None => {
            // The command keeps its launcher, or it runs once however many tasks the job has.
            if launch.is_some() || script.request.shape.has_several_tasks() {
                draft.set("launcher", "none");
            }
            (None, without_time(&command.words))
        }
    };
    let mut spelled = stdin_wrapper(command, speller, draft)?;
    spelled.extend(start.map(Spelling::of_text));
    for word in words {
        spelled.push(speller.word(word, command)?);
    }
    if script.commands()[..program].iter().any(|it| it.is_one_of(&["source", "."])) {
        let is_foreign = |name: &&str| {
            !name.starts_with("SLURM_")
                && !ALWAYS_SET.contains(name)
                && script.assignments_to(name).next().is_none()
        };
        for name in spelled.iter().flat_map(Spelling::variables).filter(is_foreign) {
            let remark = format!("If a sourced file sets {name}, it must now export it too.");
            draft.untranslated(command.line, remark);
        }
    }
    if command.scope.is_piped {
        draft.untranslated(
            command.last_line,
            "The output goes to the task's log, and not into the pipe.",
        );
    }
    draft.set("command", spelled.iter().map(Spelling::quoted).join(" "));
    Ok(start.is_some())
}

/// rankwise times every task.
fn without_time(words: &[Word]) -> &[Word] {
    match words {
        [first, rest @ ..]
            if matches!(first.text(), Some("time" | "exec"))
                && !rest.first().is_none_or(|next| next.value.known_start().starts_with('-')) =>
        {
            without_time(rest)
        }
        _ => words,
    }
}

/// Returns the words that give each rank the command's input file, and notes the other redirections.
fn stdin_wrapper(
    command: &Command,
    speller: &Speller,
    draft: &mut Draft,
) -> Result<Vec<Spelling>, Obstacle> {
    let mut words = Vec::new();
    for redirection in &command.redirections {
        let needs_shell = || Obstacle::at(command, "its program's input needs a shell");
        match redirection.kind {
            RedirectionKind::Input => {
                words = ["sh", "-c", r#"exec "$@" <"$0""#].map(Spelling::of_text).into();
                words.push(speller.value(&redirection.target).ok_or_else(needs_shell)?);
            }
            RedirectionKind::HereDocument => return Err(needs_shell()),
            RedirectionKind::Duplicate => {}
            _ => {
                let target = &redirection.target;
                let remark = format!("The output goes to the task's log, and not to {target}.");
                draft.untranslated(command.last_line, remark);
            }
        }
    }
    Ok(words)
}

struct Translator<'a> {
    script: &'a Script,
    speller: &'a Speller<'a>,
    draft: &'a mut Draft,
}

impl Translator<'_> {
    /// Returns a word to put before the program, and the program. Returns `None` if rankwise cannot
    /// take the launcher's place.
    fn launch<'l>(&mut self, launch: &'l Launch) -> Option<(Option<&'static str>, &'l [Word])> {
        let is_bare = launch.wrapper.iter().all(|it| matches!(it.text(), Some("time" | "exec")));
        if !launch.is_understood || !is_bare {
            return None;
        }
        match (launch.launcher, launch.inner.as_deref()) {
            (Launcher::Srun, None) => {
                self.srun_options(launch)?;
                self.set_shape(self.script.shape_of(launch), launch, &SRUN_SIZES)?;
            }
            (Launcher::Mpirun, None) => {
                self.draft.set("launcher", "mpirun");
                self.only_options(launch, &MPIRUN_SIZES, &BINDING, OWN_BINDING)?;
                self.set_shape(self.script.shape_of(launch), launch, &MPIRUN_SIZES)?;
            }
            (Launcher::Torchrun, None) => return self.torchrun(launch, Some(1)),
            (Launcher::Srun, Some(inner))
                if inner.launcher == Launcher::Torchrun && inner.command == launch.command =>
            {
                self.srun_options(launch)?;
                return self.torchrun(inner, self.script.shape_of(launch).nodes);
            }
            _ => return None,
        }
        Some((None, &launch.program))
    }

    fn srun_options(&mut self, launch: &Launch) -> Option<()> {
        for LaunchOption { name, value, line } in &launch.options {
            let text = || self.speller.value(value.as_ref()?)?.literal();
            match name.as_str() {
                name if SRUN_SIZES.contains(&name) || SRUN_DEFAULTS.contains(&name) => {}
                name if BINDING.contains(&name) => self.draft.replaced(*line, OWN_BINDING),
                "label" => {
                    self.draft.replaced(*line, "rankwise logs --label names each line's rank.")
                }
                "container-image" => {
                    self.draft.set("container.image", text()?);
                    self.draft.set("container.runtime", "pyxis");
                }
                "container-mounts" => {
                    for mount in text()?.split(',') {
                        self.draft.push("container.binds", mount.to_owned());
                    }
                }
                "mpi" | "network" | "cpu-freq" | "gpu-freq" => {
                    self.draft
                        .push("launcher-options", format!("--{name}={}", value.as_ref()?.text()?));
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// Fails unless each option is one of the `sizes`, or one that rankwise has `replaced`.
    fn only_options(
        &mut self,
        launch: &Launch,
        sizes: &[&str],
        replaced: &[&str],
        remark: &str,
    ) -> Option<()> {
        for option in launch.options.iter().filter(|it| !sizes.contains(&it.name.as_str())) {
            replaced.contains(&option.name.as_str()).then_some(())?;
            self.draft.replaced(option.line, remark);
        }
        Some(())
    }

    /// Gives the job the sizes of its only launch, if that has some of these `options`.
    fn set_shape(&mut self, shape: Shape, launch: &Launch, options: &[&str]) -> Option<()> {
        let job = self.script.request.shape;
        let Some(option) = launch.option(options) else { return Some(()) };
        let changes_gpus =
            ["gres", "gpus-per-node", "gpus-per-task"].iter().any(|it| launch.has(it))
                && shape.gpus_per_node != job.gpus_per_node;
        if changes_gpus {
            return None;
        }
        let tasks = shape.tasks?;
        if Some(tasks) != job.tasks || shape.nodes.is_some_and(|nodes| Some(nodes) != job.nodes) {
            self.draft.set("resources.ranks", tasks);
            let nodes = shape.nodes.or(job.nodes).map(|nodes| nodes.min(tasks));
            self.draft.set_or_remove("resources.nodes", nodes);
            self.draft.set_or_remove("resources.ranks-per-node", shape.tasks_per_node);
            self.draft.replaced(
                option.line,
                "The job asks for the size of this launch, and not for that in the directives.",
            );
        }
        if launch.has("cpus-per-task") {
            self.draft.set("resources.cores-per-rank", shape.cpus_per_task?);
        }
        Some(())
    }

    fn torchrun<'l>(
        &mut self,
        launch: &'l Launch,
        nodes: Option<u32>,
    ) -> Option<(Option<&'static str>, &'l [Word])> {
        // torch.distributed.launch would also pass --local-rank to the program.
        let is_old = self.script.commands()[launch.command].source.contains("distributed.launch");
        let remark = "rankwise starts a rank for each GPU as torchrun would, and finds the master.";
        if is_old || !launch.is_understood || !launch.wrapper.is_empty() {
            return None;
        }
        self.only_options(launch, &TORCHRUN_SIZES, &RENDEZVOUS, remark)?;
        let job = self.script.request.shape;
        let per_node = match launch.option(&TORCHRUN_SIZES[2..]).map(|it| it.value.as_ref()?.text())
        {
            None => 1,
            Some(Some("gpu" | "auto")) => job.gpus_per_node?,
            Some(_) => self.script.shape_of(launch).tasks_per_node?,
        };
        let draft = &mut *self.draft;
        draft.replaced(launch.line, remark);
        draft.set("launcher", "torch");
        draft.set("resources.nodes", nodes?);
        draft.set("resources.ranks-per-node", per_node);
        for key in ["ranks", "gpus-per-rank"] {
            draft.set_or_remove(&format!("resources.{key}"), None::<u32>);
        }
        match job.gpus_per_node {
            Some(gpus) => draft.set("resources.gpus-per-node", gpus),
            None if job.gpus_per_task.is_some() => return None,
            None if self.script.options().has("gpus") => return None,
            None => draft.set("resources.gpus-per-rank", 0),
        }
        let cpus =
            job.cpus_per_task.map(|cpus| cpus.saturating_mul(job.tasks_per_node.unwrap_or(1)));
        draft.set_or_remove("resources.cores-per-rank", cpus.map(|cpus| (cpus / per_node).max(1)));
        Some((Some("python"), &launch.program))
    }
}
