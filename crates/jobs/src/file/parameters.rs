//! Resolves a job's `sweep`, `samples`, `cases` and `repeats`.

use std::num::NonZeroU32;

use indexmap::IndexMap;

use super::error::Result;
use super::excerpts::{CONTINUED_AXIS, LongList};
use super::keys::{Either, Scalar};
use super::layer::Key;
use super::layers::Layers;
use super::tree::{Leaf, Tree, leaves};
use super::{cases_file, parameter_names};
use crate::cases::Cases;
use crate::sweep::{Axis, Distribution, Notation, Source, Sweep, too_many_tasks};
use crate::value::Values;
use crate::{MAX_TASKS, Resources, Value};

/// The drawn values are kept in the record, which every task reads.
const MAX_DRAWN_MIB: usize = 64;

/// A key of the sweep that is drawn at random.
struct RandomKey<'a> {
    name: String,
    key: Key<'a>,
    distribution: Distribution,
}

pub(super) fn sweep(layers: Layers) -> Result<Sweep> {
    let repeats = layers.last("repeats", |keys| &keys.repeats);
    let samples = layers.last("samples", |keys| &keys.samples);
    let mut sweep = Sweep {
        repeats: repeats.as_ref().map_or(1, |(_, count)| count.get()),
        cases: cases(layers)?,
        samples: Cases::default(),
        axes: IndexMap::new(),
    };
    let sample_count = samples.as_ref().map_or(1, |(_, count)| count.get().into());
    let task_count = |sweep: &Sweep| sweep.len().saturating_mul(sample_count);
    // If there are too many tasks, the error points at the largest factor.
    let mut largest_factor = task_count(&sweep);
    let mut largest_key =
        samples.clone().or(repeats).map_or(layers.main().key("cases"), |(key, _)| key);
    let mut random_keys = Vec::new();
    let mut written = merged_sweep(layers)?.into_values();
    while task_count(&sweep) <= MAX_TASKS.into()
        && let Some(Leaf { name, key, tree }) = written.next()
    {
        parameter_names::check(&name).map_err(|why| key.error(why))?;
        if sweep.cases.is_in_any_row(&name) {
            return Err(key
                .error(format!("'{name}' is both in the sweep and in the cases. Keep only one.")));
        }
        let axis = match source(&key, &name, tree)? {
            Source::Grid(axis) => axis,
            Source::Random(distribution) if samples.is_some() => {
                random_keys.push(RandomKey { name, key, distribution });
                continue;
            }
            // As in Hydra, every choice is tried unless there is a number of samples.
            Source::Random(Distribution::Choice(values)) => Axis::List(values.iter().collect()),
            Source::Random(_) => {
                return Err(key.error(format!(
                    "{name} is drawn at random, but the number of samples is not set. Put samples \
                     = 20 at the top of the job file, or pass --samples 20."
                )));
            }
        };
        if Resources::is_key(&name) {
            for at in 0..axis.len().min(MAX_TASKS.into()) {
                check_resource(&key, &name, &axis.at(at))?;
            }
        }
        if axis.len() > largest_factor {
            largest_factor = axis.len();
            largest_key = key;
        }
        sweep.axes.insert(name, axis);
    }
    let count = task_count(&sweep);
    if count > MAX_TASKS.into() {
        let at_least = if written.len() > 0 || count == u64::MAX { "at least " } else { "" };
        return Err(largest_key.error(too_many_tasks(format_args!("{at_least}{count}"))));
    }
    if let Some((key, &count)) = samples {
        let seed = layers.value(|keys| &keys.sweep_seed).unwrap_or(0);
        sweep.samples = draw(&key, count, seed, &random_keys)?;
    }
    Ok(sweep)
}

/// Returns the keys of all layers' sweeps by their dotted names. A later layer's key wins.
fn merged_sweep(layers: Layers<'_>) -> Result<IndexMap<String, Leaf<'_, '_>>> {
    let mut merged = IndexMap::new();
    for layer in layers.0 {
        let leaves = leaves(&layer.key("sweep"), &layer.keys.sweep)?;
        merged.extend(leaves.into_iter().map(|leaf| (leaf.name.clone(), leaf)));
    }
    Ok(merged)
}

fn draw(key: &Key, count: NonZeroU32, seed: u64, random_keys: &[RandomKey]) -> Result<Cases> {
    if random_keys.is_empty() {
        return Err(key.error(
            "samples is set, but no key of the sweep is drawn at random. Write one as in lr = \
             \"loguniform(1e-5, 1e-2)\", or use repeats to run each task several times.",
        ));
    }
    let mut samples = Cases::default();
    let mut bytes = 0;
    for sample in 0..count.get() {
        let mut row = Vec::new();
        for RandomKey { name, key, distribution } in random_keys {
            let value = distribution.draw(seed, name, sample);
            check_resource(key, name, &value)?;
            bytes += name.len() + value.as_str().len();
            row.push((name.clone(), value));
        }
        if bytes > MAX_DRAWN_MIB << 20 {
            return Err(key.error(format!(
                "the samples' names and values would take more than {MAX_DRAWN_MIB} MiB. Draw \
                 fewer samples."
            )));
        }
        samples.push(row);
    }
    Ok(samples)
}

fn cases(layers: Layers) -> Result<Cases> {
    let mut cases = Cases::default();
    let (key, rows) = match layers.last("cases", |keys| &keys.cases) {
        None => return Ok(cases),
        Some((key, Either::Short(file))) => {
            return cases_file::read(&key, file, &|name| command_has_placeholder(layers, name));
        }
        Some((key, Either::Long(rows))) => (key, rows),
    };
    if rows.is_empty() {
        return Err(key
            .error("cases has no rows, so there would be no task. Add a row, or remove the key."));
    }
    add_rows(&mut cases, &key, rows)?;
    for part in key.layer.continuations(LongList::Cases) {
        let part = part?;
        if let Some(Either::Long(rows)) = &part.keys.cases {
            add_rows(&mut cases, &part.key("cases"), rows)?;
        }
        key.check_count(cases.names(), "different names", "Use the same names in all rows.")?;
    }
    Ok(cases)
}

fn command_has_placeholder(layers: Layers, name: &str) -> bool {
    let placeholder = format!("{{{name}}}");
    match layers.last("command", |keys| &keys.command) {
        Some((_, Either::Short(line))) => line.contains(&placeholder),
        Some((_, Either::Long(words))) => words.iter().any(
            |word| matches!(word, Scalar::Value(word) if word.as_str().contains(&placeholder)),
        ),
        None => false,
    }
}

fn add_rows(cases: &mut Cases, key: &Key, rows: &[IndexMap<String, Tree>]) -> Result<()> {
    let cell = |Leaf { name, key, tree }| {
        parameter_names::check(&name).map_err(|why| key.error(why))?;
        let value = value(&key, &name, tree)?;
        Ok((name, value))
    };
    for (at, row) in rows.iter().enumerate() {
        cases.push(leaves(&key.child(at), row)?.into_iter().map(cell).collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

fn source(key: &Key, name: &str, written: &Tree) -> Result<Source> {
    match written {
        Tree::Flag(Notation(source)) => Ok(source.clone()),
        Tree::Scalar(scalar @ Scalar::Value(Value::Text(text))) => {
            key.value(scalar)?;
            key.check_count(text.split(','), "ranges in one string", "Write a list of values.")?;
            Ok(Notation::of_string(text).map_err(|why| key.error(why))?.0)
        }
        Tree::List(none) if none.is_empty() => Err(key.error(format!(
            "'{name}' has no values, so there would be no task. Add a value, or remove the key."
        ))),
        Tree::List(items) => {
            let mut values = Values::default();
            add_values(&mut values, key, name, items)?;
            for part in key.layer.continuations(LongList::Axis(name.to_owned())) {
                let part = part?;
                if let Tree::List(items) = &part.keys.sweep[CONTINUED_AXIS] {
                    add_values(&mut values, &part.key("sweep").child(CONTINUED_AXIS), name, items)?;
                }
            }
            Ok(Source::Grid(Axis::List(values)))
        }
        one => Ok(Source::Grid(Axis::List([&one.value(key)?].into_iter().collect()))),
    }
}

fn add_values(values: &mut Values, key: &Key, name: &str, items: &[Tree]) -> Result<()> {
    for (at, item) in items.iter().enumerate() {
        values.push(&value(&key.child(at), name, item)?);
    }
    Ok(())
}

fn value(key: &Key, name: &str, written: &Tree) -> Result<Value> {
    let value = written.value(key)?;
    check_resource(key, name, &value).map(|()| value)
}

fn check_resource(key: &Key, name: &str, value: &Value) -> Result<()> {
    Resources::default().set(name, value.as_str()).map_err(|why| key.error(why))
}
