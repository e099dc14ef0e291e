//! A job's `sweep`, `cases` and `repeats`, and the placeholders that they give it.

use std::fmt::Display;
use std::num::NonZeroU32;

use indexmap::IndexMap;
use itertools::Itertools;

use super::excerpts::{CONTINUED_AXIS, LongList};
use super::keys::{Either, Scalar};
use super::layer::Key;
use super::layers::Layers;
use super::{JobError, nearest};
use crate::cases::Cases;
use crate::job::{OF_ATTEMPT, OF_RUN, OF_TASK};
use crate::sweep::{Axis, Sweep};
use crate::text::is_name;
use crate::value::Values;
use crate::{MAX_TASKS, Resources, Text, Value};

pub(super) fn sweep(layers: Layers) -> Result<Sweep, JobError> {
    let repeats = layers.last("repeats", |keys| &keys.repeats);
    let mut sweep = Sweep {
        repeats: repeats.as_ref().map_or(1, |(_, count)| NonZeroU32::get(**count)),
        cases: cases(layers)?,
        axes: IndexMap::new(),
    };
    let mut largest = (sweep.len(), repeats.map_or(layers.main().key("cases"), |(key, _)| key));
    let mut axes = layers.merged("sweep", |keys| &keys.sweep).into_iter();
    while sweep.len() <= MAX_TASKS.into()
        && let Some((name, (key, written))) = axes.next()
    {
        check_name(&key, name)?;
        if sweep.cases.is_in_any_row(name) {
            return Err(key.problem(format!("'{name}' is in the sweep and in the cases; keep one")));
        }
        let axis = axis(&key, name, written)?;
        if axis.len() > largest.0 {
            largest = (axis.len(), key);
        }
        sweep.axes.insert(name.to_owned(), axis);
    }
    if sweep.len() > MAX_TASKS.into() {
        let at_least = if axes.len() > 0 || sweep.len() == u64::MAX { "at least " } else { "" };
        return Err(largest.1.problem(too_many_tasks(format_args!("{at_least}{}", sweep.len()))));
    }
    Ok(sweep)
}

pub(super) fn too_many_tasks(count: impl Display) -> String {
    format!(
        "that makes {count} tasks, and a job can have {MAX_TASKS}; split it, or let each task do more"
    )
}

fn cases(layers: Layers) -> Result<Cases, JobError> {
    let mut cases = Cases::default();
    let Some((key, rows)) = layers.last("cases", |keys| &keys.cases) else { return Ok(cases) };
    if rows.is_empty() {
        return Err(key.problem("cases has no rows, so there would be no task"));
    }
    add_rows(&mut cases, &key, rows)?;
    for part in key.layer.continuations(LongList::Cases) {
        let part = part?;
        add_rows(&mut cases, &part.key("cases"), part.keys.cases.as_deref().unwrap_or_default())?;
        key.check_count(cases.names(), "different names in the cases")?;
    }
    Ok(cases)
}

fn add_rows(
    cases: &mut Cases,
    key: &Key,
    rows: &[IndexMap<String, Scalar>],
) -> Result<(), JobError> {
    for (at, row) in rows.iter().enumerate() {
        let key = key.child(at);
        let cell = |(name, scalar): (&String, _)| {
            let key = key.child(name);
            check_name(&key, name)?;
            Ok((name.clone(), value(&key, name, scalar)?))
        };
        cases.push(row.iter().map(cell).collect::<Result<Vec<_>, JobError>>()?);
    }
    Ok(())
}

fn axis(key: &Key, name: &str, written: &Either<Scalar, Vec<Scalar>>) -> Result<Axis, JobError> {
    match written {
        Either::Short(Scalar::Value(Value::Text(ranges))) => {
            key.check_count(ranges.split(','), "ranges in one string; write a list")?;
            let axis = Axis::parse_ranges(ranges).map_err(|why| key.problem(why))?;
            if Resources::has_one_named(name) {
                let mut positions = 0..axis.len().min(MAX_TASKS.into());
                positions.try_for_each(|at| check_resource(key, name, &axis.at(at)))?;
            }
            Ok(axis)
        }
        Either::Long(none) if none.is_empty() => {
            Err(key.problem(format!("'{name}' has no values, so there would be no task")))
        }
        _ => {
            let mut values = Values::default();
            add_values(&mut values, key, name, written)?;
            for part in key.layer.continuations(LongList::Axis(name.to_owned())) {
                let part = part?;
                let key = part.key("sweep").child(CONTINUED_AXIS);
                add_values(&mut values, &key, name, &part.keys.sweep[CONTINUED_AXIS])?;
            }
            Ok(Axis::List(values))
        }
    }
}

fn add_values(
    values: &mut Values,
    key: &Key,
    name: &str,
    written: &Either<Scalar, Vec<Scalar>>,
) -> Result<(), JobError> {
    for (at, scalar) in written.items().iter().enumerate() {
        values.push(&value(&key.child(at), name, scalar)?);
    }
    Ok(())
}

fn value(key: &Key, name: &str, scalar: &Scalar) -> Result<Value, JobError> {
    let value = key.value(scalar)?;
    check_resource(key, name, &value).map(|()| value)
}

fn check_resource(key: &Key, name: &str, value: &Value) -> Result<(), JobError> {
    Resources::default().set(name, value.as_str()).map(drop).map_err(|why| key.problem(why))
}

fn check_name(key: &Key, name: &str) -> Result<(), JobError> {
    if !is_name(name) {
        Err(key.problem(format!("{name:?} cannot be a placeholder; use letters, digits, _ and -")))
    } else if Scope::Attempt.built_in().any(|own| own == name) && name != "ranks" {
        Err(key.problem(format!("rankwise sets {{{name}}} itself; give the key another name")))
    } else if ["repeats", "at-once"].contains(&name) {
        Err(key
            .problem(format!("'{name}' belongs at the top of the file, above the first [table]")))
    } else {
        Ok(())
    }
}

/// When a text is rendered, which settles what it can mention.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Scope {
    Run,
    Task,
    Attempt,
}

impl Scope {
    fn built_in(self) -> impl Iterator<Item = &'static str> {
        let task = OF_TASK.into_iter().filter(move |_| self >= Self::Task);
        OF_RUN
            .into_iter()
            .chain(task)
            .chain(OF_ATTEMPT.into_iter().filter(move |_| self == Self::Attempt))
    }

    /// The first placeholder that would have no value: its byte, and what to say.
    pub(super) fn check(self, text: &Text, sweep: &Sweep) -> Result<(), (usize, String)> {
        let has = |scope: Self, name: &str| {
            scope.built_in().any(|own| own == name)
                || scope >= Self::Task && sweep.is_in_every_task(name)
        };
        let mut used = text.placeholders().unique_by(|&(_, name)| name);
        let Some((at, name)) = used.find(|(_, name)| !has(self, name)) else { return Ok(()) };
        let known = || sweep.names().chain(Self::Attempt.built_in().map(|name| name as &str));
        let message = if has(Self::Attempt, name) {
            let when =
                if self == Self::Run { "once, for all tasks" } else { "before the task starts" };
            format!("{{{name}}} has no value here, since this is used {when}")
        } else if sweep.cases.is_in_any_row(name)
            && let Some(row) = sweep.cases.first_row_without(name)
        {
            format!("{{{name}}} has no value in row {} of the cases", row + 1)
        } else if let Some(near) = nearest(name, known()) {
            format!(
                "unknown placeholder {{{name}}}; did you mean {{{near}}}? For the braces themselves, write {{{{{name}}}}}"
            )
        } else {
            let known = known().unique().join(", ");
            format!(
                "unknown placeholder {{{name}}}; there are {known}. For the braces themselves, write {{{{{name}}}}}"
            )
        };
        Err((at, message))
    }
}
