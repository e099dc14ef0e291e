//! Resolves a job's `sweep`, `cases` and `repeats`.

use std::num::NonZeroU32;

use indexmap::IndexMap;

use super::error::Result;
use super::excerpts::{CONTINUED_AXIS, LongList};
use super::keys::{Either, Scalar};
use super::layer::Key;
use super::layers::Layers;
use super::scope::Scope;
use crate::cases::Cases;
use crate::sweep::{Axis, Sweep, too_many_tasks};
use crate::text::is_name;
use crate::value::Values;
use crate::{MAX_TASKS, Resources, Value};

pub(super) fn sweep(layers: Layers) -> Result<Sweep> {
    let repeats = layers.last("repeats", |keys| &keys.repeats);
    let mut sweep = Sweep {
        repeats: repeats.as_ref().map_or(1, |(_, count)| NonZeroU32::get(**count)),
        cases: cases(layers)?,
        axes: IndexMap::new(),
    };
    // If there are too many tasks, the error points at the largest factor.
    let mut largest_factor = sweep.len();
    let mut largest_key = repeats.map_or(layers.main().key("cases"), |(key, _)| key);
    let mut axes = layers.merged("sweep", |keys| &keys.sweep).into_iter();
    while sweep.len() <= MAX_TASKS.into()
        && let Some((name, (key, written))) = axes.next()
    {
        check_name(&key, name)?;
        if sweep.cases.is_in_any_row(name) {
            return Err(key
                .error(format!("'{name}' is both in the sweep and in the cases. Keep only one.")));
        }
        let axis = axis(&key, name, written)?;
        if axis.len() > largest_factor {
            largest_factor = axis.len();
            largest_key = key;
        }
        sweep.axes.insert(name.to_owned(), axis);
    }
    if sweep.len() > MAX_TASKS.into() {
        let at_least = if axes.len() > 0 || sweep.len() == u64::MAX { "at least " } else { "" };
        return Err(largest_key.error(too_many_tasks(format_args!("{at_least}{}", sweep.len()))));
    }
    Ok(sweep)
}

fn cases(layers: Layers) -> Result<Cases> {
    let mut cases = Cases::default();
    let Some((key, rows)) = layers.last("cases", |keys| &keys.cases) else { return Ok(cases) };
    if rows.is_empty() {
        return Err(key
            .error("cases has no rows, so there would be no task. Add a row, or remove the key."));
    }
    add_rows(&mut cases, &key, rows)?;
    for part in key.layer.continuations(LongList::Cases) {
        let part = part?;
        add_rows(&mut cases, &part.key("cases"), part.keys.cases.as_deref().unwrap_or_default())?;
        key.check_count(cases.names(), "different names", "Use the same names in all rows.")?;
    }
    Ok(cases)
}

fn add_rows(cases: &mut Cases, key: &Key, rows: &[IndexMap<String, Scalar>]) -> Result<()> {
    for (at, row) in rows.iter().enumerate() {
        let key = key.child(at);
        let cell = |(name, scalar): (&String, _)| {
            let key = key.child(name);
            check_name(&key, name)?;
            Ok((name.clone(), value(&key, name, scalar)?))
        };
        cases.push(row.iter().map(cell).collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

fn axis(key: &Key, name: &str, written: &Either<Scalar, Vec<Scalar>>) -> Result<Axis> {
    match written {
        Either::Short(Scalar::Value(Value::Text(ranges))) => {
            key.check_count(ranges.split(','), "ranges in one string", "Write a list of values.")?;
            let axis = Axis::parse_ranges(ranges).map_err(|why| key.error(why))?;
            if Resources::is_key(name) {
                for at in 0..axis.len().min(MAX_TASKS.into()) {
                    check_resource(key, name, &axis.at(at))?;
                }
            }
            Ok(axis)
        }
        Either::Long(none) if none.is_empty() => Err(key.error(format!(
            "'{name}' has no values, so there would be no task. Add a value, or remove the key."
        ))),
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
) -> Result<()> {
    for (at, scalar) in written.items().iter().enumerate() {
        values.push(&value(&key.child(at), name, scalar)?);
    }
    Ok(())
}

fn value(key: &Key, name: &str, scalar: &Scalar) -> Result<Value> {
    let value = key.value(scalar)?;
    check_resource(key, name, &value).map(|()| value)
}

fn check_resource(key: &Key, name: &str, value: &Value) -> Result<()> {
    Resources::default().set(name, value.as_str()).map_err(|why| key.error(why))
}

fn check_name(key: &Key, name: &str) -> Result<()> {
    if !is_name(name) {
        Err(key.error(format!(
            "{name:?} cannot be the name of a placeholder. Start with a letter, and use only \
             letters, digits, _ and -."
        )))
    } else if Scope::Attempt.built_in().any(|own| own == name) && name != "ranks" {
        Err(key.error(format!("rankwise sets {{{name}}} itself. Give this key another name.")))
    } else if ["repeats", "at-once"].contains(&name) {
        Err(key.error(format!(
            "'{name}' cannot differ between tasks. Put it at the top of the file, above the first \
             [table]."
        )))
    } else {
        Ok(())
    }
}
