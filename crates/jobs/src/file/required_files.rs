//! Looks for the files that a job's tasks will need, before any task is queued.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use super::error::Result;
use super::layer::Key;
use crate::{Job, Task, TaskDirs, Text};

/// Renders a path for one task, or returns `None` if it is not known before the task starts.
type Render<'a> = &'a dyn Fn(&Text) -> Option<String>;

#[derive(Default)]
pub(super) struct RequiredFiles<'a> {
    pub inputs: Vec<(Key<'a>, Text)>,
    pub image: Option<(Key<'a>, Text)>,
    pub binds: Vec<(Key<'a>, Text)>,
    pub workdir: Option<Key<'a>>,
    pub command: Option<Key<'a>>,
}

impl RequiredFiles<'_> {
    pub(super) fn check(&self, job: &Job) -> Result<()> {
        let texts = || {
            let files = self.inputs.iter().chain(&self.image).chain(&self.binds);
            files.map(|(_, text)| text).chain(job.program()).chain([&job.workdir])
        };
        let do_tasks_differ = texts().any(|text| job.differs_between_tasks(text));
        let tasks = if do_tasks_differ { job.task_count() } else { 1 };
        // There may be a million different sets of paths, so only their hashes are kept.
        let hasher = RandomState::new();
        let mut seen = HashSet::new();
        for task in (0..tasks).map(|index| job.task(index)) {
            let render = |text: &Text| {
                let is_in_run = text.placeholders().any(|(_, name)| name == "run");
                if is_in_run { None } else { task.try_render(text, &TaskDirs::default()) }
            };
            if seen.insert(hasher.hash_one(texts().map(render).collect::<Vec<_>>())) {
                self.check_inputs(job, &render)?;
                self.check_container(job, &render)?;
                self.check_command(&task, &render)?;
            }
        }
        Ok(())
    }

    fn check_inputs(&self, job: &Job, render: Render) -> Result<()> {
        let mut names: HashSet<_> = job.templates.keys().map(Into::into).collect();
        for (key, text) in &self.inputs {
            let Some(path) = render(text).map(|written| job.here.join(written)) else { continue };
            let real = path.canonicalize().map_err(|error| {
                let hint = if text.as_str().contains(['$', '*']) {
                    "Write the path out, since $VAR and * are not expanded."
                } else {
                    "Relative paths start at the job file's directory."
                };
                key.error(format!("the input {} cannot be staged: {error}. {hint}", path.display()))
            })?;
            let name = path.file_name().or(real.file_name()).map(PathBuf::from);
            let name = name.ok_or_else(|| {
                key.error("the whole file system cannot be an input. Name a directory in it.")
            })?;
            if !names.insert(name.clone()) {
                let name = name.display();
                return Err(key.error(format!(
                    "two inputs or templates would both be {{input}}/{name}. Rename one, or stage \
                     their parent directory."
                )));
            }
        }
        Ok(())
    }

    /// Checks the image, and the mounts beside the job file. Others may exist on the compute nodes
    /// alone.
    fn check_container(&self, job: &Job, render: Render) -> Result<()> {
        if let Some((key, text)) = &self.image
            && let Some(path) = render(text).map(|path| job.here.join(path))
            && let Err(error) = path.metadata()
        {
            return Err(
                key.error(format!("the image {} cannot be opened: {error}.", path.display()))
            );
        }
        for (key, text) in &self.binds {
            if let Some(path) = render(text).map(|path| job.here.join(path))
                && path.starts_with(&job.here)
                && let Err(error) = path.metadata()
            {
                return Err(key.error(format!("{} cannot be mounted: {error}.", path.display())));
            }
        }
        Ok(())
    }

    /// Checks the working directory, and a program with a relative path. Other programs may exist on
    /// the compute nodes alone.
    fn check_command(&self, task: &Task, render: Render) -> Result<()> {
        let job = task.job;
        let Some(workdir) = render(&job.workdir).map(|dir| job.here.join(dir)) else {
            return Ok(());
        };
        if let Some(key) = &self.workdir
            && !workdir.is_dir()
            && !job.makes_workdir()
        {
            return Err(key.error(format!(
                "{} is not a directory. Create it, or correct workdir.",
                workdir.display()
            )));
        }
        if let Some(key) = &self.command
            && let Some(program) = job.program().and_then(render)
            && let Some(program) = job.literal_argument(program)
            && program.contains('/')
            && !program.starts_with('/')
            && !workdir.join(&program).is_file()
        {
            return Err(key.error(format!(
                "there is no {program} in {}. Build it with setup, or write {{here}}/ before a \
                 path that starts at the job file.",
                workdir.components().as_path().display()
            )));
        }
        Ok(())
    }
}
