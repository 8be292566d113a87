//! Whether a candidate meets the terms of a need. A fact that is unknown meets nothing.

use apiary_config::Billing;
use apiary_config::runtimes::Spread;
use apiary_playbook::{Range, Terms};

use crate::{Candidate, Producer, Question};

pub(crate) const INDEPENDENCE: &str = "not_same_publisher_as";

pub(crate) struct Miss {
    pub(crate) term: &'static str,
    pub(crate) why: String,
    /// The line of TOML that would supply the fact, if it is unknown.
    pub(crate) line: Option<String>,
}

fn unknown(term: &'static str, fact: &str, line: String) -> Miss {
    Miss { term, why: format!("its {fact} is not known"), line: Some(line) }
}

fn short(term: &'static str, why: String) -> Miss {
    Miss { term, why, line: None }
}

/// Each of the terms that it does not meet.
pub(crate) fn misses(terms: &Terms, candidate: &Candidate, question: &Question) -> Vec<Miss> {
    let facts = &candidate.facts;
    let window = facts.context_window.map(|tokens| Spread { min: tokens as f64, max: tokens as f64 });
    let is_local = candidate.billing == Billing::Local;
    let found = [
        one_of("publisher", terms.publisher.as_deref(), facts.publisher.as_deref()),
        one_of("family", terms.family.as_deref(), facts.family.as_deref()),
        capable(&terms.capabilities, facts.capabilities.as_deref()),
        terms.reasoning.and_then(|wanted| match facts.reasoning {
            None => Some(unknown("reasoning", "reasoning", format!("reasoning = {wanted}"))),
            Some(has) => (has != wanted).then(|| short("reasoning", format!("it has reasoning = {has}"))),
        }),
        terms.local.filter(|&wanted| wanted != is_local).map(|wanted| {
            short("local", format!("it is {}local, since its billing is {}", not(wanted), candidate.billing))
        }),
        terms.not_same_publisher_as.as_ref().and_then(|role| independent(role, candidate, question)),
        within("context_window", terms.context_window, window),
        within("pp", terms.pp, facts.pp),
        within("tg", terms.tg, facts.tg),
        within("ttft", terms.ttft, facts.ttft),
    ];
    found.into_iter().flatten().collect()
}

fn not(negated: bool) -> &'static str {
    if negated { "not " } else { "" }
}

fn one_of(term: &'static str, wanted: Option<&[String]>, has: Option<&str>) -> Option<Miss> {
    let wanted = wanted?;
    let Some(has) = has else { return Some(unknown(term, term, format!("{term} = \"...\""))) };
    let is_met = wanted.iter().any(|name| name.eq_ignore_ascii_case(has));
    (!is_met).then(|| short(term, format!("its {term} is {has}, which is not in {wanted:?}")))
}

fn capable(wanted: &[String], has: Option<&[String]>) -> Option<Miss> {
    let lacks = |name: &&String| !has.into_iter().flatten().any(|has| has.eq_ignore_ascii_case(name));
    let lacking = wanted.iter().find(lacks)?;
    Some(match has {
        None => unknown("capabilities", "list of capabilities", format!("capabilities = {wanted:?}")),
        Some(_) => short("capabilities", format!("it lacks {lacking}")),
    })
}

fn independent(role: &str, candidate: &Candidate, question: &Question) -> Option<Miss> {
    match (question.producers.get(role), &candidate.facts.publisher) {
        (Some(Producer::Human), _) => None,
        (None, _) => Some(short(INDEPENDENCE, format!("the publisher of the {role}'s model is not known"))),
        (Some(Producer::Model(_)), None) => Some(unknown(INDEPENDENCE, "publisher", "publisher = \"...\"".into())),
        (Some(Producer::Model(theirs)), Some(ours)) => theirs
            .eq_ignore_ascii_case(ours)
            .then(|| short(INDEPENDENCE, format!("its publisher, {ours}, is also the {role}'s"))),
    }
}

/// A spread is judged by its worse end.
fn within(term: &'static str, wanted: Option<Range>, has: Option<Spread>) -> Option<Miss> {
    let Range { min, max } = wanted?;
    let Some(has) = has else { return Some(unknown(term, term, format!("{term} = {}", min.or(max).unwrap_or(0.0)))) };
    let low = min.filter(|&min| has.min < min).map(|min| format!("its {term} is {}, below {min}", has.min));
    let high = || max.filter(|&max| has.max > max).map(|max| format!("its {term} is {}, above {max}", has.max));
    low.or_else(high).map(|why| short(term, why))
}
