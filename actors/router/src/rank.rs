//! Fit for the work: the order among candidates that passed every gate.
//!
//! With no verdicts, every model is taken to be likely enough, so work starts cheap. Two rejections with no acceptance
//! make any model unlikely, and one does not.

use std::cmp::Ordering;

use apiary_config::Billing;
use apiary_config::runtimes::Effort;
use apiary_playbook::OnUnmet;

use crate::gates::Fit;
use crate::terms::misses;
use crate::{Availability, Candidate, Question, Tally};

/// The least chance of passing at which a model is worth starting on.
const LIKELY: f64 = 0.5;
/// How many verdicts the guess from a model's strength is worth.
const GUESS: f64 = 3.0;
/// The rejections of an item after which it moves to a stronger model, and to the strongest.
const CLIMB: usize = 2;
const SUMMIT: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strategy {
    /// The operator's order, then strength.
    Plain,
    /// The operator's order, then evidence and cost.
    Ordered,
    Free,
}

/// What is compared, in order, as its reason for winning and for losing. The less is the better.
const CRITERIA: [(&str, &str); 10] = [
    ("it comes closest to the need", "it is further from the need"),
    ("this item was rejected on a weaker model", "this item's rejections call for a stronger model"),
    ("it did this item's last try", "another model did this item's last try, and gets a second"),
    ("it is likely enough to pass, which a cheaper or earlier one is not", "it has failed too often at this class"),
    ("it is the first of your binding that can run", "it comes later in your binding"),
    ("it best meets what the role prefers", "it meets less of what the role prefers"),
    ("it is the strongest", "it is not as strong"),
    ("it is the cheapest that is likely enough to pass", "it is expected to cost more"),
    ("it is as good as any, and needs no payment or start", "it is no better, and is metered or cold"),
    ("it is the first of its equals", "it is no better, and is listed later"),
];

pub(crate) struct Ranked<'a> {
    pub(crate) fit: &'a Fit<'a>,
    pub(crate) effort: Option<Effort>,
    pub(crate) reason: String,
}

/// Best first.
pub(crate) fn rank<'a>(question: &Question, fits: &'a [Fit<'a>], strategy: Strategy) -> Vec<Ranked<'a>> {
    let learns = strategy != Strategy::Plain;
    let rejections = if learns { &question.rejections[..] } else { &[] };
    let maker = |run| question.candidates.iter().find(|candidate| candidate.made(run));
    let failed = rejections.iter().filter_map(maker).map(strength).fold(f64::MIN, f64::max);
    let estimates = Estimates::new(question);
    let tallies: Vec<_> = fits.iter().map(|fit| estimates.tally(fit).filter(|_| learns)).collect();
    let chances: Vec<f64> =
        fits.iter().zip(&tallies).map(|(fit, tally)| if learns { chance(fit, *tally) } else { 1.0 }).collect();
    // A model that has failed is not left for a weaker one, which only has not failed yet.
    let unlikely = fits.iter().zip(&chances).filter(|(_, chance)| **chance < LIKELY);
    let too_weak = unlikely.map(|(fit, _)| strength(fit.candidate)).fold(f64::MIN, f64::max);

    let score = |(at, fit): (usize, &Fit)| {
        let (candidate, strength) = (fit.candidate, strength(fit.candidate));
        let tries = rejections.iter().filter(|run| candidate.made(run)).count();
        let climb = match rejections.len() {
            ..CLIMB => 0.0,
            CLIMB..SUMMIT if strength > failed => 0.0,
            // Where strengths are equal or unknown, another model is still worth a try.
            _ => 1000.0 - strength + tries as f64 / 1000.0,
        };
        let has_equal = strength == too_weak && candidate.facts.strength.is_none();
        let is_likely =
            chances[at] >= LIKELY && (strength > too_weak || has_equal || tallies[at].is_some_and(is_proven));
        let by_strength =
            !learns || !question.judged || (fit.shortfall > 0 && question.needs.on_unmet == OnUnmet::Degrade);
        let is_cold = candidate.availability == Availability::Ensurable;
        [
            fit.shortfall as f64,
            climb,
            f64::from(rejections.len() < CLIMB && tries == 0),
            if is_likely { 0.0 } else { 1000.0 - strength },
            if strategy == Strategy::Free { 0.0 } else { fit.entry as f64 },
            misses(&question.needs.prefer, candidate, question).len() as f64,
            if by_strength { -strength } else { 0.0 },
            price(candidate) * if learns { estimates.tokens(tallies[at]) / chances[at] } else { 1.0 },
            f64::from(u8::from(candidate.billing == Billing::Metered) + u8::from(is_cold)),
            (fit.entry * fits.len() + at) as f64,
        ]
    };
    let mut scored: Vec<_> = fits.iter().enumerate().map(|(at, fit)| (score((at, fit)), at)).collect();
    let difference = |a: &[f64; 10], b: &[f64; 10]| (0..CRITERIA.len()).find(|&at| a[at].total_cmp(&b[at]).is_ne());
    scored.sort_by(|(a, _), (b, _)| difference(a, b).map_or(Ordering::Equal, |at| a[at].total_cmp(&b[at])));

    let Some((best, _)) = scored.first() else { return Vec::new() };
    let deciding = scored.iter().filter_map(|(score, _)| difference(best, score)).min();
    let ranked = |(score, at): &([f64; 10], usize)| {
        let (fit, tally) = (&fits[*at], tallies[*at]);
        let reason = match (difference(best, score), deciding) {
            (Some(at), _) => CRITERIA[at].1,
            (None, Some(at)) => CRITERIA[at].0,
            (None, None) => "nothing else can run",
        };
        let reason = match tally.filter(|tally| verdicts(tally) > 0.0) {
            Some(tally) => {
                let [passed, all] = [accepted(tally), verdicts(tally)];
                format!("{reason} (passed {passed:.1} of {all:.1} recent tries at {})", question.class)
            }
            None => reason.into(),
        };
        // With no stronger model to go to, the same one thinks harder.
        let strains = rejections.len() >= CLIMB && strength(fit.candidate) <= failed;
        Ranked { fit, effort: fit.efforts.map(|range| if strains { range.high } else { range.low }), reason }
    };
    scored.iter().map(ranked).collect()
}

/// US dollars for a million tokens, of which an agent reads nine for each that it writes.
fn listed_price(candidate: &Candidate) -> Option<f64> {
    candidate.facts.price.map(|price| 0.9 * price.input + 0.1 * price.output)
}

/// Where one of price and strength is unknown it is guessed from the other, and where both are, it is middling.
fn strength(candidate: &Candidate) -> f64 {
    let from_price = || listed_price(candidate).map_or(50.0, |price| (100.0 * price / (price + 1.0)).round());
    candidate.facts.strength.map_or_else(from_price, f64::from)
}

/// A missing price is not free, unless the model is local.
fn price(candidate: &Candidate) -> f64 {
    listed_price(candidate).unwrap_or_else(|| {
        let strength = strength(candidate);
        // Among local models, the weaker is still the lighter.
        strength / (101.0 - strength.min(100.0)) * if candidate.billing == Billing::Local { 1e-6 } else { 1.0 }
    })
}

fn accepted(tally: &Tally) -> f64 {
    f64::from(tally.accepted) / 1000.0
}

fn verdicts(tally: &Tally) -> f64 {
    accepted(tally) + f64::from(tally.rejected) / 1000.0
}

fn chance(fit: &Fit, tally: Option<&Tally>) -> f64 {
    let guess = 0.68 + 0.15 * strength(fit.candidate).min(100.0) / 100.0;
    tally.map_or(guess, |tally| (guess * GUESS + accepted(tally)) / (GUESS + verdicts(tally)))
}

/// Whether its own record, and not the guess, says that it is likely enough.
fn is_proven(tally: &Tally) -> bool {
    verdicts(tally) >= GUESS && accepted(tally) >= LIKELY * verdicts(tally)
}

struct Estimates<'a> {
    evidence: &'a [Tally],
    /// Of one try at this class, on any model.
    usual_tokens: f64,
}

impl<'a> Estimates<'a> {
    fn new(question: &'a Question) -> Estimates<'a> {
        let evidence = &question.evidence;
        let tokens: f64 = evidence.iter().map(|tally| tally.tokens as f64 * verdicts(tally)).sum();
        Estimates { evidence, usual_tokens: (tokens / evidence.iter().map(verdicts).sum::<f64>()).max(1.0) }
    }

    /// A score at one effort does not apply to another.
    fn tally(&self, fit: &Fit) -> Option<&'a Tally> {
        let effort = fit.efforts.map(|range| range.low.name());
        self.evidence.iter().find(|tally| fit.candidate.made(&tally.run) && tally.run.effort.as_deref() == effort)
    }

    /// A low figure is believed at once, since using the model corrects it. A high one would never be corrected.
    fn tokens(&self, tally: Option<&Tally>) -> f64 {
        let usual = self.usual_tokens;
        let blend = |tally: &Tally| (usual + tally.tokens as f64 * verdicts(tally)) / (1.0 + verdicts(tally));
        tally.filter(|tally| tally.tokens > 0).map_or(usual, |tally| blend(tally).min(tally.tokens as f64))
    }
}
