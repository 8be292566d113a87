//! The decision: the need as it stands, then what `on_unmet` says.

use std::cmp::Reverse;

use apiary_config::models::Mode;
use apiary_config::{Billing, Price};
use apiary_playbook::OnUnmet;

use crate::decision::address;
use crate::gates::{Demand, Fit, Loss, Mend, Waived, pass};
use crate::mend::explain;
use crate::rank::{Ranked, Strategy, rank};
use crate::{Alternative, Candidate, Choice, Decision, Layer, Millis, Question, Unmet};

pub fn decide(question: Question) -> Decision {
    let mut decision = Decision {
        id: address(&question),
        selected: None,
        reason: String::new(),
        alternatives: Vec::new(),
        degraded: false,
        unmet: None,
        shadow: None,
        question: Question::default(),
    };
    answer(&question, &mut decision);
    Decision { question, ..decision }
}

/// The candidates, parted by one demand.
struct Sifted<'a> {
    fits: Vec<Fit<'a>>,
    /// The nearest miss first.
    losses: Vec<(&'a Candidate, Loss)>,
}

fn sift<'a>(question: &'a Question, demand: Demand) -> Sifted<'a> {
    let (mut fits, mut losses) = (Vec::new(), Vec::new());
    for candidate in &question.candidates {
        match pass(question, candidate, demand) {
            Ok(fit) => fits.push(fit),
            Err(loss) => losses.push((candidate, loss)),
        }
    }
    // The first is what a hint offers, which should not cost money if another need not.
    losses.sort_by_key(|(candidate, loss)| (Reverse(loss.layer), candidate.billing == Billing::Metered));
    Sifted { fits, losses }
}

impl Sifted<'_> {
    fn opens(&self) -> Option<Millis> {
        let waits = self.losses.iter().map(|(_, loss)| if let Mend::Wait(at) = loss.mend { Some(at) } else { None });
        waits.flatten().min()
    }

    fn alternatives(self) -> impl Iterator<Item = Alternative> {
        self.losses.into_iter().map(|(candidate, loss)| alternative(candidate, loss.layer, loss.why))
    }
}

fn alternative(candidate: &Candidate, layer: Layer, reason: String) -> Alternative {
    Alternative { runtime: candidate.runtime.clone(), model: candidate.model.clone(), layer, reason }
}

/// What is tried, in order, when nothing meets the need; each with what the reason says of it.
fn relaxations(question: &Question) -> Vec<(Demand<'_>, String)> {
    let needs = &question.needs;
    let waiving = |waived, note: &str| (Demand { require: &needs.require, waived }, note.to_owned());
    match needs.on_unmet {
        OnUnmet::Block => Vec::new(),
        OnUnmet::Fallback | OnUnmet::Degrade if !question.relaxations => Vec::new(),
        OnUnmet::Fallback => (needs.fallback.iter().zip(1..))
            .map(|(require, nth)| (Demand { require, waived: Waived::These(&[]) }, format!("fallback {nth} applies")))
            .collect(),
        OnUnmet::Degrade => vec![waiving(Waived::AllButIndependence, "the work is degraded")],
        OnUnmet::Ask => {
            let standing = waiving(Waived::These(&question.answered), "your standing answer applies");
            let granted = question.relaxed.then(|| waiving(Waived::All, "a person's exception applies"));
            [standing].into_iter().chain(granted).collect()
        }
    }
}

fn answer(question: &Question, decision: &mut Decision) {
    let needs = &question.needs;
    let strict = sift(question, Demand { require: &needs.require, waived: Waived::These(&[]) });
    if !strict.fits.is_empty() {
        return select(question, strict, decision);
    }
    let mut retry_at = strict.opens();
    for (demand, note) in relaxations(question) {
        let sifted = sift(question, demand);
        if !sifted.fits.is_empty() {
            select(question, sifted, decision);
            decision.reason = format!("nothing meets the need now, so {note}; {}", decision.reason);
            decision.degraded = needs.on_unmet == OnUnmet::Degrade;
            return;
        }
        retry_at = retry_at.into_iter().chain(sifted.opens()).min();
    }
    let mut ask = false;
    if needs.on_unmet == OnUnmet::Ask {
        let excepted = sift(question, Demand { require: &needs.require, waived: Waived::All });
        ask = !excepted.fits.is_empty();
        retry_at = retry_at.into_iter().chain(excepted.opens()).min();
    }
    let mut why = explain(question, &strict.losses);
    if matches!(needs.on_unmet, OnUnmet::Fallback | OnUnmet::Degrade) && !question.relaxations {
        why += "\n  The role's on_unmet counts only with \"policy\": { \"enable\": { \"relaxations\": true } }";
    }
    decision.reason = why.lines().next().unwrap_or_default().into();
    decision.unmet = Some(Unmet { ask, why, retry_at });
    decision.alternatives = strict.alternatives().collect();
}

fn select(question: &Question, sifted: Sifted, decision: &mut Decision) {
    let (strategy, shadows) = match question.mode {
        Mode::Off => (Strategy::Plain, false),
        Mode::Shadow => (Strategy::Plain, true),
        Mode::Recommend => (Strategy::Ordered, true),
        Mode::Select => (Strategy::Free, false),
    };
    let choice = |Ranked { fit: Fit { candidate, .. }, effort, .. }: &Ranked| Choice {
        runtime: candidate.runtime.clone(),
        model: candidate.model.clone(),
        effort: effort.map(|effort| effort.name().into()),
        profile: question.binding.as_ref().and_then(|binding| binding.profile.clone()),
        publisher: candidate.facts.publisher.clone(),
        price: (candidate.facts.price).or((candidate.billing == Billing::Local).then_some(Price {
            input: 0.0,
            cached: 0.0,
            output: 0.0,
        })),
    };
    let mut ranked = rank(question, &sifted.fits, strategy).into_iter();
    if let Some(best) = ranked.next() {
        (decision.selected, decision.reason) = (Some(choice(&best)), best.reason);
    }
    decision.alternatives.extend(ranked.map(|lost| alternative(lost.fit.candidate, Layer::Rank, lost.reason)));
    if shadows {
        decision.shadow = rank(question, &sifted.fits, Strategy::Free).first().map(choice);
    }
    decision.alternatives.extend(sifted.alternatives());
}
