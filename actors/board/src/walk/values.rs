//! Values for a dream's fields and estimates, chosen so that guards pass.

use std::collections::BTreeMap;

use apiary_playbook::{Condition, FieldType, Scale, Test, Type, Writer};
use apiary_protocol::actions::BoardSet;
use fastrand::Rng;
use jiff::ToSpan;
use serde_json::{Value, json};

use crate::record::{No, Record};
use crate::{Board, Command};

/// The fields to write so that these tests pass and those `wanted` are set, or `None` if that cannot be done.
/// A value that someone chose is never overwritten.
pub(super) fn fields<'a>(
    rng: &mut Rng,
    board: &Board,
    kind: &Type,
    record: Option<&Record>,
    tests: &[&'a Test],
    wanted: impl Iterator<Item = &'a String>,
) -> Option<BTreeMap<String, Value>> {
    let mut asked: BTreeMap<&String, Vec<&Condition>> = wanted.map(|name| (name, Vec::new())).collect();
    for test in tests {
        match test {
            Test::FieldsPresent { fields } => fields.iter().for_each(|name| _ = asked.entry(name).or_default()),
            Test::Field { name, condition } => asked.entry(name).or_default().push(condition),
            _ => {}
        }
    }
    let mut fields = BTreeMap::new();
    for (name, conditions) in asked {
        let (field, now) = (kind.fields.get(name)?, record.and_then(|record| record.field(name)));
        let passes = |value: &Value| conditions.iter().all(|condition| field.passes(Some(value), condition));
        if now.is_some_and(passes) {
            continue;
        }
        if field.writer == Writer::Kernel || (now.is_some() && now != field.default.as_ref()) {
            return None;
        }
        let near = conditions.iter().flat_map(|condition| candidates(condition));
        let all = sample(rng, board, &field.kind).into_iter().chain(near);
        fields.insert(name.clone(), all.filter_map(|value| field.parse(&value).ok()).find(passes)?);
    }
    Some(fields)
}

fn sample(rng: &mut Rng, board: &Board, kind: &FieldType) -> Option<Value> {
    Some(match kind {
        FieldType::String | FieldType::Text => format!("sample {}", rng.u8(1..100)).into(),
        FieldType::Integer | FieldType::Number => rng.u8(1..10).into(),
        // Of any size, so that both sides of a threshold are seen.
        FieldType::Money { .. } => (rng.u32(1..10) * 10u32.pow(rng.u32(..4))).into(),
        FieldType::Boolean => rng.bool().into(),
        FieldType::Date => format!("2030-01-{:02}", rng.u8(1..29)).into(),
        FieldType::Datetime => format!("2030-01-{:02}T12:00:00Z", rng.u8(1..29)).into(),
        FieldType::Duration => format!("PT{}H", rng.u8(1..9)).into(),
        FieldType::Enum { values } => rng.choice(values)?.clone().into(),
        FieldType::Ref { to } => board.id(board.ledger.all().rev().find(|&n| *board.get(n).kind == **to)?).into(),
        FieldType::List { of } => (0..rng.u8(1..3)).map(|_| sample(rng, board, of)).collect::<Option<_>>()?,
    })
}

/// The values that a condition names, and those just beside them.
fn candidates(condition: &Condition) -> Vec<Value> {
    let value = match condition {
        Condition::In(values) => return values.clone(),
        Condition::Is(v) | Condition::Lt(v) | Condition::Lte(v) | Condition::Gt(v) | Condition::Gte(v) => v,
    };
    let text = value.as_str().unwrap_or_default();
    let beside = |step: i64| {
        let number = value.as_f64().map(|number| json!(((number + step as f64) * 1e6).round() / 1e6));
        let instant = || Some(text.parse::<jiff::Timestamp>().ok()?.checked_add(step.hours()).ok()?.to_string());
        let date = || Some(text.parse::<jiff::civil::Date>().ok()?.checked_add(step.days()).ok()?.to_string());
        let span = || {
            let seconds = text.parse::<apiary_playbook::Span>().ok()?.duration().as_secs();
            Some(format!("PT{}S", seconds.checked_add_signed(step)?))
        };
        number.or_else(|| instant().or_else(date).or_else(span).map(Value::from))
    };
    [Some(value.clone()), beside(1), beside(-1)].into_iter().flatten().collect()
}

/// Gives the first of these items that lacks estimates small ones, which fit any capacity that can be fitted.
pub(super) fn estimates(board: &Board, items: &[No], dimensions: &[String]) -> Command {
    let lacking = items.iter().copied().find(|&n| board.unestimated(n, dimensions).next().is_some());
    let small = |n, name: &String| {
        let scale = board.rules.types.get(&*board.get(n).kind).and_then(|kind| kind.estimates.get(name));
        (name.clone(), if scale == Some(&Scale::Tshirt) { json!("XS") } else { json!(1) })
    };
    let estimates = lacking.into_iter().flat_map(|n| board.unestimated(n, dimensions).map(move |name| small(n, name)));
    Command::Set(BoardSet { item: lacking.map(|n| board.id(n)), estimates: estimates.collect(), ..BoardSet::default() })
}
