//! Reads the tables of `models.toml`.

use std::fmt::Display;
use std::str::FromStr;

use super::{Answer, Binding, Limits, Mode, Models, Pattern, TERMS, in_full};
use crate::document::{Document, Field};
use crate::error::suggest;
use crate::{Billing, ConfigError};

const TABLES: [&str; 8] =
    ["bindings", "allow", "windows", "answers", "router", "review", "confirmation", "schema_version"];

pub(super) fn read(document: &Document) -> Result<Models, ConfigError> {
    let mut models = Models::default();
    for top in document.fields() {
        match top.key {
            "bindings" => {
                for field in by_role(&top, "\"*/developer\" = { run = \"codex/*\" }")? {
                    models.bindings.push(binding(&field, &mut models.idle)?);
                }
            }
            "allow" => allow(&top, &mut models.limits)?,
            "windows" => {
                for field in top.table("[windows] \"local/*\" = \"22:00-07:00\"")? {
                    let pattern = parse(&field, field.key)?;
                    models.limits.windows.push((pattern, list(&field, "\"22:00-07:00\"")?));
                }
            }
            "answers" => {
                let fields = by_role(&top, "\"*/reviewer\" = { relax = [\"publisher\"], until = 2030-01-31 }")?;
                models.answers = fields.iter().map(answer).collect::<Result<_, _>>()?;
            }
            "router" => models.mode = mode(&top)?,
            "review" | "confirmation" => models.idle.push(format!("[{}]", top.key)),
            _ => return Err(top.unknown(&TABLES)),
        }
    }
    Ok(models)
}

fn parse<T: FromStr<Err: Display>>(field: &Field<'_>, text: &str) -> Result<T, ConfigError> {
    text.parse().map_err(|hint: T::Err| field.error("this is not a value that it takes", hint.to_string()))
}

fn list<T: FromStr<Err: Display>>(field: &Field<'_>, example: &str) -> Result<Vec<T>, ConfigError> {
    field.texts(example)?.into_iter().map(|word| parse(field, word)).collect()
}

/// The place in `known` of each word of a list.
fn among(field: &Field<'_>, known: &[&str]) -> Result<Vec<usize>, ConfigError> {
    let find = |word: &str| {
        let at = known.iter().position(|name| name.eq_ignore_ascii_case(word.trim()));
        at.ok_or_else(|| field.error("it has a value that it does not take", suggest(word, known)))
    };
    field.texts(&format!("[\"{}\"]", known[0]))?.into_iter().map(find).collect()
}

/// The fields of a table whose keys name roles, no two alike.
fn by_role<'a>(table: &Field<'a>, example: &str) -> Result<Vec<Field<'a>>, ConfigError> {
    let fields = table.table(example)?;
    let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| "*/@".contains(c) || c.is_whitespace());
    let mut seen = std::collections::BTreeMap::new();
    for field in &fields {
        let key = in_full(field.key);
        let is_key = match key.split_once('/') {
            Some((playbook, role)) => [playbook, role].iter().all(|&part| part == "*" || is_name(part)),
            None => key.strip_prefix('@').is_some_and(is_name),
        };
        if !is_key {
            return Err(field.error("this names no role", "write \"playbook/role\", \"*/role\" or \"@capability\""));
        }
        if let Some(twin) = seen.insert(key, field.key) {
            return Err(field.error(format!("it means the same roles as `{twin}`"), "remove one of them"));
        }
    }
    Ok(fields)
}

fn binding(table: &Field<'_>, idle: &mut Vec<String>) -> Result<Binding, ConfigError> {
    const RUN: &str = "\"codex/*\", or a list in your order";
    let mut binding = Binding { key: table.key.into(), ..Binding::default() };
    for field in table.table("{ run = \"codex/*\", effort = \"high\" }")? {
        match field.key {
            "run" => {
                binding.run = list::<Pattern>(&field, RUN)?;
                if binding.run.is_empty() {
                    return Err(field.error("the list is empty", format!("write it like {RUN}")));
                }
            }
            "effort" => binding.effort = Some(parse(&field, field.text("\"high\" or \"medium..max\"")?)?),
            "profile" => binding.profile = Some(field.text("\"reviewer\"")?.into()),
            "fast_mode" => {
                if field.item.as_bool().ok_or_else(|| field.mistyped("false"))? {
                    idle.push(format!("`fast_mode` of \"{}\"", table.key));
                }
            }
            _ => return Err(field.unknown(&["run", "effort", "profile", "fast_mode"])),
        }
    }
    Ok(binding)
}

fn allow(table: &Field<'_>, limits: &mut Limits) -> Result<(), ConfigError> {
    for field in table.table("[allow] billing = [\"subscription\"]")? {
        match field.key {
            "models" => limits.models = Some(list(&field, "[\"claude/*\"]")?),
            "billing" => {
                let chosen = among(&field, &Billing::ALL.map(Billing::name))?;
                limits.billing = Some(chosen.into_iter().map(|at| Billing::ALL[at]).collect());
            }
            _ => return Err(field.unknown(&["models", "billing"])),
        }
    }
    Ok(())
}

fn answer(table: &Field<'_>) -> Result<Answer, ConfigError> {
    const EXAMPLE: &str = "{ relax = [\"publisher\"], until = 2030-01-31 }, or until = \"open\"";
    let (mut relax, mut projects, mut ends) = (None, None, None);
    for field in table.table(EXAMPLE)? {
        match field.key {
            "relax" => relax = Some(among(&field, &TERMS)?.into_iter().map(|at| TERMS[at]).collect()),
            "projects" => projects = Some(field.texts("[\"shop\"]")?.into_iter().map(Into::into).collect()),
            "until" => ends = Some(end(&field)?),
            _ => return Err(field.unknown(&["relax", "projects", "until"])),
        }
    }
    let (Some(relax), Some(ends)) = (relax, ends) else {
        return Err(table.error("it needs `relax` and `until`", format!("write it like {EXAMPLE}")));
    };
    Ok(Answer { key: table.key.into(), relax, projects, ends })
}

/// The end of the day that it names, in UTC.
fn end(field: &Field<'_>) -> Result<Option<i64>, ConfigError> {
    const EXAMPLE: &str = "2030-01-31, or \"open\"";
    let text = match field.item.as_datetime() {
        Some(date) => date.to_string(),
        None => field.text(EXAMPLE)?.to_lowercase(),
    };
    if text == "open" {
        return Ok(None);
    }
    let start = format!("{text}T00:00:00Z").parse::<jiff::Timestamp>();
    let start = start.map_err(|_| field.error("this is not a date", format!("write it like {EXAMPLE}")))?;
    Ok(Some(start.as_millisecond() + 24 * 60 * 60 * 1000))
}

fn mode(table: &Field<'_>) -> Result<Mode, ConfigError> {
    let mut mode = Mode::default();
    for field in table.table("[router] mode = \"select\"")? {
        if field.key != "mode" {
            return Err(field.unknown(&["mode"]));
        }
        mode = match field.choice(&["off", "shadow", "recommend", "select"])? {
            "off" => Mode::Off,
            "shadow" => Mode::Shadow,
            "select" => Mode::Select,
            _ => Mode::Recommend,
        };
    }
    Ok(mode)
}
