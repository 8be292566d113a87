//! Patterns of models, ranges of effort and windows of the day, as the operator and a project both write them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::runtimes::Effort;

/// `runtime/model`, where either may be `*`; or a bare `runtime`, which in a binding is its default model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Pattern {
    /// `None` is any.
    pub runtime: Option<String>,
    pub model: Option<String>,
    pub bare: bool,
}

impl Pattern {
    /// `model` is `None` where the harness chooses, which only a pattern for any model covers.
    pub fn covers(&self, runtime: &str, model: Option<&str>) -> bool {
        let is = |ours: &Option<String>, theirs: Option<&str>| {
            ours.as_ref().is_none_or(|ours| theirs.is_some_and(|theirs| ours.eq_ignore_ascii_case(theirs)))
        };
        is(&self.runtime, Some(runtime)) && is(&self.model, model)
    }

    /// As `covers`, for a pattern that restricts: a model that the harness chooses could be the one named.
    pub fn may_cover(&self, runtime: &str, model: Option<&str>) -> bool {
        self.covers(runtime, model.or(self.model.as_deref()))
    }

    /// Falls from `runtime/model` through `runtime/*` and `*/model` to `*/*`.
    pub fn specificity(&self) -> u8 {
        2 * u8::from(self.runtime.is_some()) + u8::from(self.model.is_some())
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Pattern, &'static str> {
        let part = |part: &str| match part.trim() {
            "*" => Ok(None),
            name if name.is_empty() || name.contains(['*', ',']) || name.contains(char::is_control) => {
                Err("write \"runtime/model\", \"runtime/*\" or \"*/model\", and several as a list: [\"a/b\", \"c/d\"]")
            }
            name => Ok(Some(name.to_owned())),
        };
        // A model's own name may have slashes.
        let (runtime, model) = text.split_once('/').unwrap_or((text, "*"));
        let runtime = part(runtime)?;
        Ok(Pattern { bare: runtime.is_some() && !text.contains('/'), runtime, model: part(model)? })
    }
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Pattern, &'static str> {
        text.parse()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [runtime, model] = [&self.runtime, &self.model].map(|part| part.as_deref().unwrap_or("*"));
        if self.bare { f.write_str(runtime) } else { write!(f, "{runtime}/{model}") }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.to_string()
    }
}

/// Both ends are included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Efforts {
    pub low: Effort,
    pub high: Effort,
}

impl FromStr for Efforts {
    type Err = String;

    fn from_str(text: &str) -> Result<Efforts, String> {
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        let (low, high) = (low.parse()?, high.parse()?);
        if low <= high { Ok(Efforts { low, high }) } else { Err(format!("put the lower first: \"{high}..{low}\"")) }
    }
}

impl fmt::Display for Efforts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Efforts { low, high } = self;
        if low == high { write!(f, "{low}") } else { write!(f, "{low}..{high}") }
    }
}

/// Minutes of the day in UTC. The end is excluded, and may come before the start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window(pub u16, pub u16);

impl Window {
    pub const DAY: u16 = 24 * 60;

    pub fn holds(self, minute: u16) -> bool {
        let Window(start, end) = self;
        if start <= end { (start..end).contains(&minute) } else { minute >= start || minute < end }
    }
}

impl FromStr for Window {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Window, &'static str> {
        let minute = |time: &str| {
            let (hours, minutes) = time.trim().split_once(':').filter(|(_, minutes)| minutes.len() == 2)?;
            let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok().filter(|&m| m < 60)?);
            Some(u16::from(hours) * 60 + u16::from(minutes)).filter(|&minute| minute <= Window::DAY)
        };
        let ends = text.split_once(['-', '–']).and_then(|(start, end)| Some((minute(start)?, minute(end)?)));
        let window = ends.map(|(start, end)| Window(start % Window::DAY, end)).filter(|window| window.0 != window.1);
        window.ok_or("write two different times in UTC, on a clock of 24 hours: \"22:00-07:00\"")
    }
}
