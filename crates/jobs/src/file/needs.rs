//! The files that a job's tasks will need, which can be looked for before any is queued.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use super::JobError;
use super::layer::Key;
use crate::job::OF_TASK;
use crate::{Job, Places, Task, Text};

#[derive(Default)]
pub(super) struct Needs<'a> {
    pub inputs: Vec<(Key<'a>, Text)>,
    pub image: Option<(Key<'a>, Text)>,
    pub binds: Vec<(Key<'a>, Text)>,
    pub workdir: Option<Key<'a>>,
    pub command: Option<Key<'a>>,
}

impl Needs<'_> {
    pub(super) fn check(&self, job: &Job) -> Result<(), JobError> {
        let texts = || {
            let files = self.inputs.iter().chain(&self.image).chain(&self.binds);
            files.map(|(_, text)| text).chain(job.program()).chain([&job.workdir])
        };
        let mentions = |text: &Text, is_it: &dyn Fn(&str) -> bool| {
            text.placeholders().any(|(_, name)| is_it(name))
        };
        let differs = |name: &str| OF_TASK.contains(&name) || job.sweep.is_in_every_task(name);
        let tasks = if texts().any(|text| mentions(text, &differs)) { job.task_count() } else { 1 };
        // There may be a million different sets of paths, so only their hashes are kept.
        let hasher = RandomState::new();
        let mut seen = HashSet::new();
        for task in (0..tasks).map(|index| job.task(index)) {
            let known = |text| {
                let is_of_run = mentions(text, &|name| name == "run");
                task.try_render(text, &Places::default()).filter(|_| !is_of_run)
            };
            if seen.insert(hasher.hash_one(texts().map(known).collect::<Vec<_>>())) {
                self.check_inputs(job, &known)?;
                self.check_container(job, &known)?;
                self.check_command(&task, &known)?;
            }
        }
        Ok(())
    }

    fn check_inputs<'t>(
        &'t self,
        job: &Job,
        known: &dyn Fn(&'t Text) -> Option<String>,
    ) -> Result<(), JobError> {
        let mut names: HashSet<_> = job.templates.keys().map(Into::into).collect();
        for (key, text) in &self.inputs {
            let Some(path) = known(text).map(|written| job.here.join(written)) else { continue };
            let real = path.canonicalize().map_err(|error| {
                let is_shell = text.as_str().contains(['$', '*']);
                let fix = if is_shell {
                    "$VAR and * are not expanded"
                } else {
                    "paths start at the job file"
                };
                key.problem(format!("the input {}: {error}; {fix}", path.display()))
            })?;
            let name = path.file_name().or(real.file_name()).map(PathBuf::from);
            let name =
                name.ok_or_else(|| key.problem("the whole file system cannot be an input"))?;
            if !names.insert(name.clone()) {
                let name = name.display();
                return Err(key.problem(format!(
                    "two things would be {{input}}/{name}; rename one, or stage their parent"
                )));
            }
        }
        Ok(())
    }

    /// A bind's directory may exist on the compute nodes alone, unless it is beside the job file.
    fn check_container<'t>(
        &'t self,
        job: &Job,
        known: &dyn Fn(&'t Text) -> Option<String>,
    ) -> Result<(), JobError> {
        let path = |(key, text): &'t (Key, Text)| Some((key, job.here.join(known(text)?)));
        let binds =
            self.binds.iter().filter_map(path).filter(|(_, path)| path.starts_with(&job.here));
        self.image.iter().filter_map(path).chain(binds).try_for_each(|(key, path)| {
            let missing = |error| key.problem(format!("{}: {error}", path.display()));
            path.metadata().map(drop).map_err(missing)
        })
    }

    /// Only what is beside the job file: other programs may exist on the compute nodes alone.
    fn check_command<'t>(
        &self,
        task: &Task<'t>,
        known: &dyn Fn(&'t Text) -> Option<String>,
    ) -> Result<(), JobError> {
        let job = task.job;
        let Some(workdir) = known(&job.workdir).map(|dir| job.here.join(dir)) else {
            return Ok(());
        };
        if let Some(key) =
            self.workdir.as_ref().filter(|_| !workdir.is_dir() && !job.makes_workdir())
        {
            return Err(key.problem(format!("{} is not a directory", workdir.display())));
        }
        if let Some(key) = &self.command
            && let Some(program) = job.program().and_then(known)
            && let Some(program) = job.literal_argument(program)
            && program.contains('/')
            && !program.starts_with('/')
            && !workdir.join(&program).is_file()
        {
            return Err(key.problem(format!(
                "there is no {program} in {}; build it with setup, or write {{here}}/ before it",
                workdir.components().as_path().display()
            )));
        }
        Ok(())
    }
}
