//! What is known of a model. Every fact may be unknown, and an unknown fact is never taken for zero.
//!
//! A model's keys are open, since other tools add their own. Those named here must have a value that can be used.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Price;
use crate::document::Field;
use crate::{ConfigError, parse_count};

/// How hard a model thinks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Effort {
    pub const ALL: [Effort; 6] =
        [Effort::Minimal, Effort::Low, Effort::Medium, Effort::High, Effort::Xhigh, Effort::Max];

    pub fn name(self) -> &'static str {
        ["minimal", "low", "medium", "high", "xhigh", "max"][self as usize]
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Effort {
    type Err = String;

    fn from_str(word: &str) -> Result<Effort, String> {
        let found = Effort::ALL.into_iter().find(|effort| effort.name().eq_ignore_ascii_case(word.trim()));
        found.ok_or_else(|| format!("an effort is one of {}", Effort::ALL.map(Effort::name).join(", ")))
    }
}

/// A declared speed: one figure, or the least and the most.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub min: f64,
    pub max: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// In lower case, as are `family` and `capabilities`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publisher: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// Rising. Empty if the model has no levels of effort.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub efforts: Option<Vec<Effort>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Vec<String>>,
    /// Tokens of a prompt that it reads in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pp: Option<Spread>,
    /// Tokens that it writes in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tg: Option<Spread>,
    /// Seconds to its first token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttft: Option<Spread>,
    /// From 0 to 100: a first guess at how it ranks, which the board's evidence overrules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strength: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
}

impl Facts {
    /// These facts, and `other`'s where these are silent.
    pub fn or(self, other: &Facts) -> Facts {
        Facts {
            publisher: self.publisher.or_else(|| other.publisher.clone()),
            family: self.family.or_else(|| other.family.clone()),
            context_window: self.context_window.or(other.context_window),
            efforts: self.efforts.or_else(|| other.efforts.clone()),
            reasoning: self.reasoning.or(other.reasoning),
            capabilities: self.capabilities.or_else(|| other.capabilities.clone()),
            pp: self.pp.or(other.pp),
            tg: self.tg.or(other.tg),
            ttft: self.ttft.or(other.ttft),
            strength: self.strength.or(other.strength),
            price: self.price.or(other.price),
        }
    }

    pub(super) fn read(model: &Field<'_>) -> Result<Facts, ConfigError> {
        let mut facts = Facts::default();
        for field in model.inner() {
            match field.key {
                "publisher" => facts.publisher = word(&field, "\"anthropic\"")?,
                "family" => facts.family = word(&field, "\"qwen\"")?,
                "context_window_tokens" | "context_window" => facts.context_window = Some(count(&field)?),
                "efforts" => facts.efforts = Some(efforts(&field)?),
                "effort_support" if field.choice(&["none", "required", "optional"])? == "none" => {
                    facts.efforts = Some(Vec::new());
                }
                "reasoning" => facts.reasoning = Some(field.item.as_bool().ok_or_else(|| field.mistyped("true"))?),
                "capabilities" => {
                    let words = field.texts("[\"tool-use\", \"vision\"]")?;
                    facts.capabilities = Some(words.into_iter().map(|word| word.trim().to_lowercase()).collect());
                }
                "pp" => facts.pp = Some(spread(&field)?),
                "tg" => facts.tg = Some(spread(&field)?),
                "ttft" => facts.ttft = Some(spread(&field)?),
                "strength" => {
                    let strength = number(&field).filter(|strength| *strength <= 100.0);
                    facts.strength = Some(strength.ok_or_else(|| field.mistyped("60, from 0 to 100"))?.round() as u8);
                }
                "price" => facts.price = Some(price(&field)?),
                _ => {}
            }
        }
        Ok(facts)
    }
}

/// `None` if it is empty. A slip here would pass for another publisher, and so for independence.
fn word(field: &Field<'_>, example: &str) -> Result<Option<String>, ConfigError> {
    let text = field.text(example)?.to_lowercase();
    if !text.is_ascii() || text.ends_with(|c: char| !c.is_ascii_alphanumeric()) {
        return Err(field.error("it must be ASCII, and end in a letter or digit", format!("write it like {example}")));
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}

fn number(field: &Field<'_>) -> Option<f64> {
    let number = field.item.as_float().or(field.item.as_integer().map(|whole| whole as f64));
    // With few digits, it reads back exactly from the JSON of a decision.
    number.filter(|number| (0.0..1e9).contains(number)).map(|number| (number * 1e6).round() / 1e6)
}

fn count(field: &Field<'_>) -> Result<u64, ConfigError> {
    let whole = field.item.as_integer().and_then(|whole| whole.try_into().ok());
    whole.or_else(|| parse_count(field.item.as_str()?).ok()).ok_or_else(|| field.mistyped("200_000"))
}

fn efforts(field: &Field<'_>) -> Result<Vec<Effort>, ConfigError> {
    let parse = |word: &str| word.parse().map_err(|hint: String| field.error("this is not a list of efforts", hint));
    let mut efforts = field.texts("[\"low\", \"high\"]")?.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    efforts.sort();
    efforts.dedup();
    Ok(efforts)
}

/// The numbers of a table whose keys are among `parts`, in that order.
fn numbers<const N: usize>(
    table: &Field<'_>,
    parts: [&str; N],
    example: &str,
) -> Result<[Option<f64>; N], ConfigError> {
    let mut found = [None; N];
    for field in table.table(example)? {
        let at = parts.iter().position(|part| *part == field.key).ok_or_else(|| field.unknown(&parts))?;
        found[at] = Some(number(&field).ok_or_else(|| field.mistyped(example))?);
    }
    Ok(found)
}

fn spread(field: &Field<'_>) -> Result<Spread, ConfigError> {
    const EXAMPLE: &str = "40, or { min = 25, max = 60 }";
    if let Some(figure) = number(field) {
        return Ok(Spread { min: figure, max: figure });
    }
    match numbers(field, ["min", "max"], EXAMPLE)? {
        [Some(min), Some(max)] if min <= max => Ok(Spread { min, max }),
        _ => Err(field.error("it needs a `min`, and a `max` that is no less", format!("write it like {EXAMPLE}"))),
    }
}

/// Cached tokens cost as much as others unless it says otherwise.
fn price(table: &Field<'_>) -> Result<Price, ConfigError> {
    const EXAMPLE: &str = "price = { input = 3, cached = 0.3, output = 15 }, in US dollars for a million tokens";
    match numbers(table, ["input", "cached", "output"], EXAMPLE)? {
        [Some(input), cached, Some(output)] => Ok(Price { input, cached: cached.unwrap_or(input), output }),
        _ => Err(table.error("it needs `input` and `output`", format!("write it like {EXAMPLE}"))),
    }
}
