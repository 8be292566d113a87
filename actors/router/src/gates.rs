//! Allowed, compatible and available: what a candidate must be before it is ranked.

use apiary_config::Billing;
use apiary_config::models::{Efforts, Pattern, Window};
use apiary_config::runtimes::Effort;
use apiary_playbook::{Allowed, ModelRules, Terms};

use crate::terms::{INDEPENDENCE, misses};
use crate::{Availability, Candidate, Layer, Millis, Question};

/// The part of a need that may be given up.
#[derive(Clone, Copy)]
pub(crate) struct Demand<'a> {
    pub(crate) require: &'a Terms,
    pub(crate) waived: Waived<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Waived<'a> {
    These(&'a [String]),
    /// Every other term, and the floor of effort.
    AllButIndependence,
    All,
}

/// A candidate that passed.
pub(crate) struct Fit<'a> {
    pub(crate) candidate: &'a Candidate,
    /// The first entry of the binding that means it; 0 without one.
    pub(crate) entry: usize,
    /// The least and the most that it may be run at. `None` leaves it to the harness.
    pub(crate) efforts: Option<Efforts>,
    /// How many waived terms it does not meet.
    pub(crate) shortfall: usize,
}

pub(crate) struct Loss {
    pub(crate) layer: Layer,
    pub(crate) why: String,
    pub(crate) mend: Mend,
}

/// What would let a candidate pass.
pub(crate) enum Mend {
    Bind,
    Do(String),
    AllowModel,
    AllowBilling,
    /// With a line for its table of facts.
    Describe(String),
    Effort(Effort),
    Wait(Millis),
    /// Only another model, or a change to the project.
    Other,
}

fn lose<T>(layer: Layer, why: impl Into<String>, mend: Mend) -> Result<T, Loss> {
    Err(Loss { layer, why: why.into(), mend })
}

pub(crate) fn pass<'a>(question: &Question, candidate: &'a Candidate, demand: Demand) -> Result<Fit<'a>, Loss> {
    let run = question.run();
    let entry = run.iter().position(|entry| candidate.is_meant_by(entry));
    if entry.is_none() && !run.is_empty() {
        return lose(Layer::Binding, "your binding does not list it", Mend::Bind);
    }
    let is_named = run.iter().any(|entry| entry.runtime.is_some() && candidate.is_meant_by(entry));
    match &candidate.availability {
        Availability::Absent { why, mend } => return lose(Layer::Installed, why, Mend::Do(mend.clone())),
        Availability::Unchecked if !is_named => {
            return lose(Layer::Installed, "Apiary cannot tell whether it is logged in", Mend::Bind);
        }
        Availability::Unchecked | Availability::Ready | Availability::Ensurable | Availability::Limited(_) => {}
    }
    let allowances = project(question, candidate)?;
    operator(question, candidate, is_named)?;

    let mut missed = misses(demand.require, candidate, question);
    let shortfall = missed.len();
    missed.retain(|miss| match demand.waived {
        Waived::These(terms) => !terms.iter().any(|term| term == miss.term),
        Waived::AllButIndependence => miss.term == INDEPENDENCE,
        Waived::All => false,
    });
    if !missed.is_empty() {
        let why: Vec<_> = missed.iter().map(|miss| format!("{} (require.{})", miss.why, miss.term)).collect();
        let lines: Option<Vec<_>> = missed.into_iter().map(|miss| miss.line).collect();
        return lose(Layer::Needs, why.join("; "), lines.map_or(Mend::Other, |lines| Mend::Describe(lines.join("\n"))));
    }

    let (efforts, below_floor) = match efforts(question, candidate, &allowances, question.floor) {
        Err(_) if !matches!(demand.waived, Waived::These(_)) => {
            let most = efforts(question, candidate, &allowances, None)?;
            (most.map(|most| Efforts { low: most.high, ..most }), true)
        }
        found => (found?, false),
    };
    time(question, candidate, &allowances)?;
    Ok(Fit { candidate, entry: entry.unwrap_or(0), efforts, shortfall: shortfall + usize::from(below_floor) })
}

/// The entries of the project's allow lists that decide for it.
fn project<'a>(question: &'a Question, candidate: &Candidate) -> Result<Vec<&'a Allowed>, Loss> {
    let (data, runtime, model) = (&question.data, &candidate.runtime, candidate.model.as_deref());
    let refuse = |why: String| lose(Layer::Project, why, Mend::Other);
    if data.local_only && candidate.billing != Billing::Local {
        return refuse("the project allows only local models".into());
    }
    let billing = candidate.billing.name();
    if data.billing.as_ref().is_some_and(|kinds| !kinds.iter().any(|kind| kind.eq_ignore_ascii_case(billing))) {
        return refuse(format!("the project does not allow {billing} billing"));
    }
    match &candidate.facts.publisher {
        None if !data.deny_publishers.is_empty() => {
            let why = "the project denies some publishers, and its own is not known";
            return lose(Layer::Project, why, Mend::Describe("publisher = \"...\"".into()));
        }
        Some(publisher) if data.deny_publishers.iter().any(|name| name.eq_ignore_ascii_case(publisher)) => {
            return refuse(format!("the project denies its publisher, {publisher}"));
        }
        _ => {}
    }
    let mut deciding = Vec::new();
    for ModelRules { allow, deny } in [&data.models].into_iter().chain(data.role_models.get(&question.role)) {
        // A pattern that cannot be read denies all, and allows nothing.
        let denies = |text: &&String| text.parse().map_or(true, |denied: Pattern| denied.may_cover(runtime, model));
        if let Some(pattern) = deny.iter().find(denies) {
            return refuse(format!("the project denies {pattern}"));
        }
        let Some(allow) = allow else { continue };
        let covering = allow.iter().rev().filter_map(|allowed| {
            let pattern = allowed.model.parse().ok().filter(|pattern: &Pattern| pattern.covers(runtime, model))?;
            Some((pattern.specificity(), allowed))
        });
        match covering.max_by_key(|(specificity, _)| *specificity) {
            Some((_, allowed)) => deciding.push(allowed),
            None => return refuse("it is not on the project's list of allowed models".into()),
        }
    }
    Ok(deciding)
}

fn operator(question: &Question, candidate: &Candidate, is_named: bool) -> Result<(), Loss> {
    let (limits, billing) = (&question.limits, candidate.billing);
    let covers = |pattern: &Pattern| pattern.covers(&candidate.runtime, candidate.model.as_deref());
    if limits.models.as_ref().is_some_and(|allowed| !allowed.iter().any(covers)) {
        return lose(Layer::Operator, "it is not in your [allow] models", Mend::AllowModel);
    }
    if limits.billing.as_ref().is_some_and(|allowed| !allowed.contains(&billing)) {
        return lose(Layer::Operator, format!("{billing} is not in your [allow] billing"), Mend::AllowBilling);
    }
    // A list that it has passed has its billing.
    let is_admitted = is_named || limits.billing.is_some();
    if billing == Billing::Metered && !is_admitted {
        return lose(Layer::Operator, "it is metered, and neither a binding nor [allow] billing admits it", Mend::Bind);
    }
    Ok(())
}

fn efforts(
    question: &Question,
    candidate: &Candidate,
    allowances: &[&Allowed],
    floor: Option<Effort>,
) -> Result<Option<Efforts>, Loss> {
    let accepted = candidate.facts.efforts.as_deref();
    let projects = allowances.iter().filter_map(|allowed| allowed.effort);
    let mut ranges: Vec<_> = projects.map(|(low, high)| Efforts { low, high }).collect();
    ranges.extend(floor.map(|low| Efforts { low, high: Effort::Max }));
    let own = question.binding.as_ref().and_then(|binding| binding.effort);
    if accepted.is_some_and(<[_]>::is_empty) || (ranges.is_empty() && own.is_none()) {
        return Ok(None);
    }
    let inside = |range: &Efforts, effort: Effort| (range.low..=range.high).contains(&effort);
    let possible = accepted.unwrap_or(&Effort::ALL).iter().copied();
    let possible = possible.filter(|&effort| ranges.iter().all(|range| inside(range, effort)));
    let chosen = possible.clone().filter(|&effort| own.is_none_or(|own| inside(&own, effort)));
    if let (Some(low), Some(high)) = (chosen.clone().min(), chosen.max()) {
        // Of a model whose levels are unknown, no more is asked than must be.
        return Ok(Some(Efforts { low, high: if accepted.is_some() { high } else { low } }));
    }
    let mut wanted: Vec<_> = ranges.iter().map(|range| format!("the project's {range}")).collect();
    wanted.extend(own.map(|own| format!("your binding's {own}")));
    let why = format!("no effort that it accepts is within {}", wanted.join(" and "));
    lose(Layer::Effort, why, possible.min().map_or(Mend::Other, Mend::Effort))
}

fn time(question: &Question, candidate: &Candidate, allowances: &[&Allowed]) -> Result<(), Loss> {
    const MINUTE: Millis = 60_000;
    let ours = question.limits.windows.iter().rev();
    let ours = ours.filter(|(pattern, _)| pattern.may_cover(&candidate.runtime, candidate.model.as_deref()));
    let mut sets: Vec<Vec<Window>> =
        Vec::from_iter(ours.max_by_key(|(pattern, _)| pattern.specificity()).map(|(_, windows)| windows.clone()));
    let theirs = allowances.iter().filter(|allowed| !allowed.windows.is_empty());
    sets.extend(theirs.map(|allowed| allowed.windows.iter().map(|&(start, end)| Window(start, end)).collect()));

    let from = match candidate.availability {
        Availability::Limited(until) => until.max(question.now),
        _ => question.now,
    };
    let is_open = |at: &Millis| {
        let minute = (at / MINUTE % Millis::from(Window::DAY)) as u16;
        sets.iter().all(|set| set.iter().any(|window| window.holds(minute)))
    };
    // A stretch of time that is in every set begins where one of the windows does.
    let day = Millis::from(Window::DAY) * MINUTE;
    let starts = sets.iter().flatten().map(|window| {
        let wait = (Millis::from(window.0) * MINUTE + day - from % day) % day;
        from.saturating_add(wait)
    });
    match starts.chain([from]).filter(is_open).min() {
        Some(at) if at == question.now => Ok(()),
        Some(at) if at == from => lose(Layer::Time, "its account is at a usage limit", Mend::Wait(at)),
        Some(at) => {
            let minute = at % day / MINUTE;
            let why = format!("its window opens at {:02}:{:02} UTC", minute / 60, minute % 60);
            lose(Layer::Time, why, Mend::Wait(at))
        }
        None => lose(Layer::Time, "your windows and the project's leave it no time of day", Mend::Other),
    }
}
