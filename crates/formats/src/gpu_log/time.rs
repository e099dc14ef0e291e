//! The times of a log's rows. Logs name no time zone, so their times are read as UTC.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

/// Parses a row's date and time.
///
/// Without a date that starts with its year, the day is the one that brings the time nearest to
/// `previous`. That carries a log over midnight, and keeps a late row on its day.
pub(super) fn parse(date: &str, time: &str, previous: Timestamp) -> Option<Timestamp> {
    let time = time.replace(',', ".");
    let time = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"]
        .iter()
        .find_map(|format| Time::strptime(format, time.trim()).ok())?;
    if let Ok(date) = date.replace('/', "-").parse::<Date>() {
        return Offset::UTC.to_timestamp(date.to_datetime(time)).ok();
    }
    let step = time.duration_since(Offset::UTC.to_datetime(previous).time());
    let day = SignedDuration::from_hours(24);
    let nearest = [step - day, step, step + day].into_iter().min_by_key(|step| step.abs())?;
    previous.checked_add(nearest).ok()
}
