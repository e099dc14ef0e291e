//! Reads the cases from a CSV file, as people type it or a spreadsheet saves it.

mod cells;
mod rows;

use std::collections::HashSet;

use itertools::Itertools;

use self::cells::Comma;
use self::rows::{Row, Table};
use super::error::{JobError, Result};
use super::layer::Key;
use super::parameter_names;
use super::text_file::read_text;
use crate::cases::Cases;
use crate::sweep::too_many_tasks;
use crate::text::is_dotted_name;
use crate::{MAX_TASKS, Resources, Value};

const MAX_COLUMNS: usize = 1000;
const MAX_LINE_KIB: usize = 128;
/// The record has each cell together with its column's name, and every task reads it.
const MAX_RECORDED_MIB: usize = 256;
const SPREADSHEET_EXTENSIONS: [&str; 4] = ["xlsx", "xls", "ods", "numbers"];

struct Column {
    /// A column without a name has no parameter.
    name: Option<String>,
    /// An empty cell is the empty text, and not a value that is missing.
    may_be_empty: bool,
}

/// Reads the file that is `written` at `key`. `is_used` tells whether the command has a placeholder.
pub(super) fn read(key: &Key, written: &str, is_used: &dyn Fn(&str) -> bool) -> Result<Cases> {
    let path = key.path_to(written);
    if path.extension().is_some_and(|own| SPREADSHEET_EXTENSIONS.iter().any(|other| own == *other))
    {
        return Err(key.error(format!("{written} is a workbook. Save its sheet as CSV (UTF-8).")));
    }
    let text = read_text(&path).map_err(|error| {
        key.error(format!("the cases cannot be read from {}: {error}.", path.display()))
    })?;
    let text = text.replace('\r', "\n");
    let file = path.display().to_string();
    if let Some(position) = text.lines().position(|line| line.len() > MAX_LINE_KIB << 10) {
        let message = format!("a line can have at most {MAX_LINE_KIB} KiB. Shorten it.");
        return Err(JobError::new(format!("{file}:{}", position + 1), message));
    }
    let cases = parse(&file, Table::find(&text), is_used)?;
    if cases.is_empty() {
        return Err(JobError::new(
            file,
            "there are no cases, so there would be no task. Write the parameters' names on the \
             first line, and a case on each line below.",
        ));
    }
    Ok(cases)
}

fn parse(file: &str, table: Table, is_used: &dyn Fn(&str) -> bool) -> Result<Cases> {
    let location = |row: &Row| format!("{file}:{}", row.line());
    let mut cases = Cases::default();
    let Some(header) = table.rows().next() else { return Ok(cases) };
    // Files that were joined with `cat` repeat their header. In a single column, it may be a value.
    let rows = || {
        table
            .rows()
            .skip(1)
            .filter(|row| header.cells.len() == 1 || !row.cells.iter().eq(&header.cells))
    };
    let names = names(&header, is_used).map_err(|why| JobError::new(location(&header), why))?;

    let mut has_text = vec![false; names.len()];
    let mut comma = if table.delimiter == b',' { Comma::Text } else { Comma::Ambiguous };
    for (count, row) in rows().enumerate() {
        if count == MAX_TASKS as usize {
            let message = too_many_tasks(format_args!("over {MAX_TASKS}"));
            return Err(JobError::new(location(&row), message));
        }
        for (cell, has_text) in row.cells.iter().zip(&mut has_text) {
            *has_text = *has_text || !cell.is_empty() && !cells::is_number(cell);
            if cells::proves_decimal_comma(cell) {
                comma = Comma::DecimalMark;
            }
        }
    }
    let column = |(name, has_text): (Option<String>, bool)| Column {
        may_be_empty: has_text && !name.as_deref().is_some_and(Resources::is_key),
        name,
    };
    let columns = names.into_iter().zip(has_text).map(column).collect_vec();

    let mut bytes = 0;
    for row in rows() {
        let refuse = |why| JobError::new(location(&row), why);
        let values = values(&row, &columns, comma).map_err(refuse)?;
        bytes +=
            values.iter().map(|(name, value)| name.len() + value.as_str().len()).sum::<usize>();
        if bytes > MAX_RECORDED_MIB << 20 {
            return Err(refuse(format!(
                "the cells, each with its column's name, take more than {MAX_RECORDED_MIB} MiB. \
                 Remove the columns that the job does not use."
            )));
        }
        for (column, cell) in columns.iter().zip(&row.cells) {
            if let Some(name) = column.name.as_ref().filter(|_| column.lacks_value(cell)) {
                cases.note_empty_cell(name, || location(&row));
            }
        }
        cases.push(values);
    }
    Ok(cases)
}

impl Column {
    fn lacks_value(&self, cell: &str) -> bool {
        cell.is_empty() && !self.may_be_empty
    }
}

/// Returns the name of each column, up to the last that has one.
fn names(
    header: &Row,
    is_used: &dyn Fn(&str) -> bool,
) -> std::result::Result<Vec<Option<String>>, String> {
    let width =
        header.cells.iter().positions(|cell| !cell.is_empty()).last().map_or(0, |at| at + 1);
    if width > MAX_COLUMNS {
        return Err(format!("the cases can have at most {MAX_COLUMNS} columns."));
    }
    check_quotes(header)?;
    let mut seen = HashSet::new();
    let name = |heading: &str| {
        if heading.is_empty() {
            return Ok(None);
        }
        if cells::is_number(heading) {
            return Err(format!(
                "{heading} is a value, but the first line must have the parameters' names. Add a \
                 line such as lr,batch above it."
            ));
        }
        let name = name_of(heading, is_used);
        parameter_names::check(&name)?;
        if !seen.insert(name.clone()) {
            return Err(format!("two columns are named {name}. Rename one."));
        }
        Ok(Some(name))
    };
    header.cells.iter().take(width).map(name).collect()
}

/// Turns `Batch size (MB)` into `Batch_size_MB`. A resource, or a name that the command uses in
/// lower case, is recognised in any case.
fn name_of(heading: &str, is_used: &dyn Fn(&str) -> bool) -> String {
    let words = heading.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
    let name = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()).join("_");
    let lower_case = name.to_lowercase();
    if lower_case != name
        && !is_used(&name)
        && (Resources::is_key(&lower_case) || is_used(&lower_case))
    {
        lower_case
    } else if is_dotted_name(&name) {
        name
    } else {
        heading.to_owned()
    }
}

fn values(
    row: &Row,
    columns: &[Column],
    comma: Comma,
) -> std::result::Result<Vec<(String, Value)>, String> {
    check_quotes(row)?;
    if row.text.starts_with('#') && !row.text.starts_with("#N/A") {
        return Err("this line may be a comment or a case. Put a space after the # of a comment, \
                    and single quotes around a value."
            .to_owned());
    }
    let first = row.cells.iter().find(|cell| !cell.is_empty()).unwrap_or_default();
    if row.is_last && ["total", "totals", "grand total"].contains(&&*first.to_lowercase()) {
        return Err(format!(
            "this line seems to be a sum, not a case. Remove it, or write '{first}' with single \
             quotes."
        ));
    }
    let (found, expected) = (row.cells.len(), columns.len());
    if found < expected || row.cells.iter().skip(expected).any(|cell| !cell.is_empty()) {
        let fix = if found < expected {
            "Add the missing values, or start a comment with # and a space."
        } else {
            "Put double quotes around a value with a comma, and write 0.5 for 0,5."
        };
        return Err(format!("the header has {expected} columns, but this line has {found}. {fix}"));
    }
    let mut values = Vec::new();
    for (position, (column, cell)) in columns.iter().zip(&row.cells).enumerate() {
        match &column.name {
            _ if column.lacks_value(cell) => {}
            Some(name) => {
                // pandas writes the whole numbers of a column with empty cells as 4.0.
                let count = cell.strip_suffix(".0").filter(|_| Resources::is_key(name));
                let value = cells::value(count.unwrap_or(cell), comma)?;
                Resources::default().set(name, value.as_str())?;
                values.push((name.clone(), value));
            }
            // pandas and R number the rows in a first column without a name.
            None if cell.is_empty() || position == 0 && cell.parse::<u64>().is_ok() => {}
            None => {
                let number = position + 1;
                return Err(format!(
                    "column {number} has values but no name. Add one to the header."
                ));
            }
        }
    }
    Ok(values)
}

fn check_quotes(row: &Row) -> std::result::Result<(), String> {
    if row.has_open_quote() {
        return Err("a double quote on this line is not closed. Add the closing quote.".to_owned());
    }
    Ok(())
}
