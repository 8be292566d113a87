//! Durations and schedules. Instants are milliseconds since 1970, and nothing here reads a clock.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::When;

/// An ISO 8601 duration with whole parts. Days and longer follow the calendar; hours and shorter are elapsed time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(jiff::SpanFieldwise);

impl Span {
    /// The instant this long after `at`, or the end of time.
    pub fn after(&self, at: u64, zone: &TimeZone) -> u64 {
        let later = instant(at).and_then(|at| at.to_zoned_datetime(zone.clone()).checked_add(self.0.0).ok());
        later.map_or(u64::MAX, |later| millis(later.timestamp()))
    }

    /// Its length where no calendar is at hand: as from the start of 1970, in UTC.
    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.after(0, &TimeZone::UTC))
    }
}

impl FromStr for Span {
    type Err = String;

    /// Reads `PT15M`, and also `15m` or `2 days`.
    fn from_str(text: &str) -> Result<Span, String> {
        let text = text.trim();
        // `1,500s` is 1.5 seconds to some and 25 minutes to others; `1:30` is an hour and a half, or 90 seconds.
        if text.split(',').skip(1).any(|rest| !rest.starts_with(' ')) || text.matches(':').count() == 1 {
            return Err(format!("`{text}` could mean two durations; write it like PT90M or 1h 30m"));
        }
        let span: jiff::Span = text.to_lowercase().parse().map_err(|_| {
            format!("`{text}` is not a duration; write it like PT15M, P2D or P1W, or like 15m or 2 days")
        })?;
        if span.is_negative() || (span.get_milliseconds(), span.get_microseconds(), span.get_nanoseconds()) != (0, 0, 0)
        {
            return Err(format!("`{text}` is negative or has part of a second; use whole seconds or more"));
        }
        Ok(Span(span.fieldwise()))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0.0)
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Span, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> String {
        span.to_string()
    }
}

impl When {
    /// The first firing after `at`, which for `every` is the one before it. `None` if there is never another.
    pub fn next(&self, at: u64, zone: &TimeZone) -> Option<u64> {
        match self {
            When::Every(span) => Some(span.after(at, zone)).filter(|&next| next != u64::MAX),
            When::Cron(pattern) => {
                let from = instant(at - at % 1000)?.to_zoned_datetime(zone.clone());
                Some(millis(cron(pattern).ok()?.find_next_occurrence(&from, false).ok()?.timestamp()))
            }
        }
    }
}

pub(crate) fn cron(pattern: &str) -> Result<croner::Cron, String> {
    if !matches!(pattern.split_whitespace().count(), 5 | 6) {
        return Err("it needs five fields, or six with the seconds first".into());
    }
    pattern.parse().map_err(|error: croner::errors::CronError| error.to_string())
}

fn instant(at: u64) -> Option<Timestamp> {
    Timestamp::from_millisecond(at.try_into().ok()?).ok()
}

fn millis(at: Timestamp) -> u64 {
    at.as_millisecond().try_into().unwrap_or(0)
}
