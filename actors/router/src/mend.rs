//! Says why nothing can be picked, with the lines that would mend it.

use apiary_config::Billing;

use crate::gates::{Loss, Mend};
use crate::terms::misses;
use crate::{Availability, Candidate, Layer, Question};

/// How many of the nearest misses are named.
const NAMED: usize = 3;

/// `losses` has the nearest miss first.
pub(crate) fn explain(question: &Question, losses: &[(&Candidate, Loss)]) -> String {
    let role = &question.role;
    let Some((nearest, first)) = losses.first() else {
        return format!(
            "no model for the role {role}: no harness is installed\n\
             hint: install one and log in; `keeper runtimes list` says how"
        );
    };
    let last_left: Vec<_> = losses.iter().take_while(|(_, loss)| loss.layer == first.layer).collect();
    let mut why = format!("no model for the role {role}: none is left after {}", first.layer);
    for (candidate, loss) in last_left.iter().take(NAMED) {
        why += &format!("\n  {}: {}", candidate.label(), loss.why);
    }
    if last_left.len() > NAMED {
        why += &format!("\n  and {} more, which `keeper models pick {role}` lists", last_left.len() - NAMED);
    }
    // A candidate that fell earlier is worth mending only if it would not then fall at the need.
    let has_hope = |(candidate, loss): &&(&Candidate, Loss)| {
        let is_absent = matches!(candidate.availability, Availability::Absent { .. });
        let may_meet = || misses(&question.needs.require, candidate, question).iter().all(|miss| miss.line.is_some());
        loss.layer == first.layer || (!(is_absent && loss.layer == Layer::Binding) && may_meet())
    };
    let mending = || losses.iter().filter(has_hope).find_map(|(candidate, loss)| hint(question, candidate, &loss.mend));
    let hint =
        unknown_producer(question).filter(|_| first.layer == Layer::Needs).or_else(mending).unwrap_or_else(|| {
            format!("add a runtime that does what {} cannot to runtimes.toml, or change Playbook.json", nearest.label())
        });
    format!("{why}\nhint: {hint}")
}

/// No model of this role's can mend that.
fn unknown_producer(question: &Question) -> Option<String> {
    let other = question.needs.require.not_same_publisher_as.as_ref();
    let other = other.filter(|other| !question.producers.contains_key(*other))?;
    Some(format!(
        "the {other} must work on a model that has a `publisher` in runtimes.toml or catalogue.toml; \
         `keeper models pick {other}` shows its model"
    ))
}

fn hint(question: &Question, candidate: &Candidate, mend: &Mend) -> Option<String> {
    let (label, limits) = (candidate.label(), &question.limits);
    let in_models =
        |table: &str, line: String| format!("to use {label}, put this in models.toml:\n  [{table}]\n  {line}");
    let binding = |more: Option<&String>, effort: Option<String>| {
        let binding = question.binding.as_ref();
        let run: Vec<_> = question.run().iter().map(ToString::to_string).chain(more.cloned()).collect();
        let effort = effort.or_else(|| Some(binding?.effort?.to_string()));
        let parts = [
            (!run.is_empty()).then(|| format!("run = {run:?}")),
            effort.map(|effort| format!("effort = {effort:?}")),
            binding.and_then(|binding| binding.profile.as_ref()).map(|profile| format!("profile = {profile:?}")),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        in_models("bindings", format!("{:?} = {{ {} }}", question.key, parts.join(", ")))
    };
    Some(match mend {
        Mend::Bind => binding(Some(&label), None),
        Mend::Effort(effort) => binding(None, Some(effort.to_string())),
        Mend::Do(step) => step.clone(),
        Mend::AllowModel => {
            let all: Vec<_> = limits.models.iter().flatten().map(ToString::to_string).chain([label.clone()]).collect();
            in_models("allow", format!("models = {all:?}"))
        }
        Mend::AllowBilling => {
            let all: Vec<_> = limits.billing.iter().flatten().chain([&candidate.billing]).map(|b| b.name()).collect();
            let reach = (candidate.billing == Billing::Metered).then_some("  # for every role, bound or not");
            in_models("allow", format!("billing = {all:?}{}", reach.unwrap_or_default()))
        }
        Mend::Describe(lines) => format!(
            "if you know better, describe {label} in catalogue.toml:\n  [models.{:?}]\n  {}",
            candidate.model.as_ref()?,
            lines.replace('\n', "\n  ")
        ),
        Mend::Wait(_) => "wait, or add another runtime that meets the need".into(),
        Mend::Other => return None,
    })
}
