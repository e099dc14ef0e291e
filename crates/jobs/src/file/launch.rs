//! Resolves `bind` and `launcher-options`, which may differ from task to task.
//!
//! Either they have placeholders, or a parameter is named like them. As with resources, such a
//! parameter wins over the key.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::command_line;
use super::error::Result;
use super::keys::{BindSetting, Either};
use super::layer::Key;
use super::layers::Layers;
use super::resolver::Resolver;
use super::scope::Scope;
use crate::launcher::LauncherSetting;
use crate::sweep::SweptLaunch;
use crate::{Job, Task, TaskDirs, Text};

/// Says what is wrong with flags for `bind`, whose parser is not in this crate.
pub(super) type CheckBind = dyn Fn(&[String]) -> std::result::Result<(), String>;

pub(super) struct Launch {
    /// The flags of `bind` that all tasks have, or `None` if binding is turned off.
    pub bind: Option<Vec<String>>,
    pub launcher_options: Vec<String>,
    pub swept: SweptLaunch,
}

/// The binding, as far as the layers so far have set it.
#[derive(Default)]
struct BindKeys {
    whole: Option<Text>,
    fixed: IndexMap<&'static str, String>,
    swept: IndexMap<&'static str, Text>,
}

impl Resolver<'_> {
    pub(super) fn launch(&self, check: &CheckBind) -> Result<Launch> {
        let mut options = Vec::new();
        let written = self.strings_to_split("launcher-options", |keys| &keys.launcher_options)?;
        for (key, text) in written {
            for word in command_line::split(text).map_err(|why| key.error(why))? {
                options.push(self.text(&key, &word, Scope::Task)?);
            }
        }
        let fixed: Option<Vec<_>> = options.iter().map(|text| self.fixed(text)).collect();
        let mut launch = Launch {
            bind: None,
            swept: SweptLaunch {
                launcher_options: if fixed.is_some() { Vec::new() } else { options },
                ..SweptLaunch::default()
            },
            launcher_options: fixed.unwrap_or_default(),
        };
        if let Some(BindKeys { whole, fixed, swept }) = self.bind(check)? {
            launch.bind = Some(fixed.into_values().collect());
            launch.swept.bind = whole;
            launch.swept.bind_options = swept.into_values().collect();
        }
        Ok(launch)
    }

    /// Renders a text that has no placeholders.
    fn fixed(&self, text: &Text) -> Option<String> {
        text.render(|_| None).filter(|_| self.sweep.placeholders_in(text).next().is_none())
    }

    /// Returns `None` if binding is turned off.
    fn bind(&self, check: &CheckBind) -> Result<Option<BindKeys>> {
        let mut bind = Some(BindKeys::default());
        for layer in self.layers.0 {
            let key = layer.key("bind");
            match &layer.keys.bind {
                Some(Either::Short(BindSetting::Switch(false))) => bind = None,
                Some(Either::Short(BindSetting::Switch(true))) => _ = bind.get_or_insert_default(),
                Some(Either::Short(BindSetting::Text(written))) => {
                    bind.get_or_insert_default().whole =
                        Some(self.text(&key, written, Scope::Task)?);
                }
                Some(Either::Long(options)) => {
                    let bind = bind.get_or_insert_default();
                    for (name, value) in options.given() {
                        self.add_bind_option(bind, &key.child(name), name, value, check)?;
                    }
                }
                None => {}
            }
        }
        Ok(bind)
    }

    fn add_bind_option(
        &self,
        bind: &mut BindKeys,
        key: &Key,
        name: &'static str,
        value: &str,
        check: &CheckBind,
    ) -> Result<()> {
        let text = self.text(key, &format!("--{name}={value}"), Scope::Task)?;
        let Some(mut flag) = self.fixed(&text) else {
            bind.swept.insert(name, text);
            return Ok(());
        };
        let file = key.path_to(value);
        if name == "config" && file.is_file() {
            flag = format!("--{name}={}", file.display());
        }
        check(std::slice::from_ref(&flag)).map_err(|why| key.error(why))?;
        bind.swept.shift_remove(name);
        bind.fixed.insert(name, flag);
        Ok(())
    }
}

/// Lets the parameters `bind`, `bind.OPTION` and `launcher-options` set what they are named after,
/// and checks what each task gets.
pub(super) fn apply_sweep(job: &mut Job, layers: Layers, check: &CheckBind) -> Result<()> {
    let mut bind_key = layers.last("bind", |keys| &keys.bind).map(|(key, _)| key);
    let mut options_key =
        layers.last("launcher-options", |keys| &keys.launcher_options).map(|(key, _)| key);
    for name in job.parameter_names().map(str::to_owned).collect_vec() {
        let key = || key_of_parameter(layers, &name);
        let placeholder = || {
            let text = Text::new(format!("{{{name}}}"));
            let checked = Scope::Task.check(&text, &job.sweep);
            checked.map(|()| text).map_err(|error| key().error(error.message))
        };
        let is_in_keys = job.swept_launch.texts().any(|text| job.has_placeholder(text, &name));
        if is_in_keys {
            continue;
        } else if name == "launcher-options" {
            let placeholder = placeholder()?;
            let fixed = job.launcher_options.drain(..).map(|word| Text::new(Text::escape(&word)));
            job.swept_launch.launcher_options.extend(fixed.chain([placeholder]));
            options_key = Some(key());
            continue;
        } else if let Some(option) = name.strip_prefix("bind.") {
            let flag = Text::new(format!("--{option}={}", placeholder()?));
            job.swept_launch.bind_options.push(flag);
        } else if name == "bind" && !is_programs_own(job, &name) {
            job.swept_launch.bind = Some(placeholder()?);
        } else {
            continue;
        }
        if job.bind.is_none() && bind_key.is_some_and(|key| key.layer.file.is_none()) {
            return Err(key().error(format!(
                "{name} sets the binding of each task, so --no-bind would have no effect. Remove \
                 one of the two."
            )));
        }
        job.bind.get_or_insert_default();
        bind_key = Some(key());
    }
    if let Some(key) = bind_key {
        check_bindings(job, check).map_err(|why| key.error(why))?;
    }
    if let Some(key) = options_key {
        check_launcher_options(job).map_err(|why| key.error(why))?;
    }
    Ok(())
}

fn key_of_parameter<'a>(layers: Layers<'a>, name: &str) -> Key<'a> {
    let first_part = name.split('.').next().unwrap_or(name);
    let in_sweep = layers.0.iter().rev().find_map(|layer| {
        let written = [name, first_part].into_iter().find(|it| layer.keys.sweep.contains_key(*it));
        Some(layer.key("sweep").child(written?))
    });
    let in_cases = || Some(layers.last("cases", |keys| &keys.cases)?.0);
    in_sweep.or_else(in_cases).unwrap_or(layers.main().key("sweep"))
}

/// Recognizes a parameter that only happens to be called `bind`, as in `mpirun --bind-to {bind}`.
fn is_programs_own(job: &Job, name: &str) -> bool {
    let mut values = job.sweep.values().filter(|(own, _)| *own == name);
    job.mentions(name) && !values.any(|(_, value)| value.is_option())
}

fn check_bindings(job: &Job, check: &CheckBind) -> std::result::Result<(), String> {
    let texts = job.swept_launch.bind.iter().chain(&job.swept_launch.bind_options).collect_vec();
    if !texts.is_empty() && job.launcher == LauncherSetting::None {
        return Err("this command starts its own ranks, which rankwise does not bind. Remove the \
                    launcher from the command and set ranks, or sweep the launcher's own options."
            .to_owned());
    }
    check_each(job, &texts, |task| check(&task.try_bind_flags()?.unwrap_or_default()))
}

fn check_launcher_options(job: &Job) -> std::result::Result<(), String> {
    let texts = job.swept_launch.launcher_options.iter().collect_vec();
    let has_no_launcher = [LauncherSetting::None, LauncherSetting::Direct].contains(&job.launcher);
    if has_no_launcher && texts.iter().any(|text| job.differs_between_tasks(text)) {
        return Err("rankwise starts no launcher for this job, so all tasks would run alike. Put \
                    the placeholder into the command, or set launcher = \"auto\"."
            .to_owned());
    }
    check_each(job, &texts, |task| task.try_launcher_options(&TaskDirs::default()).map(drop))
}

/// Checks one task for each way in which the `texts` are rendered.
fn check_each(
    job: &Job,
    texts: &[&Text],
    check: impl Fn(&Task) -> std::result::Result<(), String>,
) -> std::result::Result<(), String> {
    if texts.is_empty() {
        return Ok(());
    }
    let mut seen = HashSet::new();
    for task in job.distinct_tasks() {
        let rendered = texts.iter().map(|text| task.render(text, &TaskDirs::default())).join(" ");
        if !seen.contains(&rendered) {
            check(&task).map_err(|why| format!("in task {}, {why}", task.index))?;
            seen.insert(rendered);
        }
    }
    Ok(())
}
