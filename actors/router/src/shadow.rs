//! What the router's own choices would have cost.
//!
//! It is an estimate: the other model is taken to use the same tokens and to need no more rework.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Choice;

/// `input` includes `cached`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shadowed {
    pub shifts: Vec<Shift>,
    /// Both are over the runs for which both models have a price.
    pub usd: f64,
    pub shadow_usd: f64,
    pub unpriced_runs: u64,
}

/// The runs on one model for which the router would have chosen one other, or the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub ran: String,
    pub shadow: String,
    pub runs: u64,
    /// `None` unless both models have a price.
    pub usd: Option<f64>,
    pub shadow_usd: Option<f64>,
}

/// Sums runs, each given by its decision's `selected` and `shadow`, and the tokens that it used.
pub fn shadowed<'a>(runs: impl IntoIterator<Item = (&'a Choice, &'a Choice, Tokens)>) -> Shadowed {
    let (mut sum, mut shifts) = (Shadowed::default(), BTreeMap::new());
    for (ran, shadow, Tokens { input, cached, output }) in runs {
        let new =
            |(ran, shadow): &(String, String)| Shift { ran: ran.clone(), shadow: shadow.clone(), ..Shift::default() };
        let shift = shifts.entry((ran.label(), shadow.label())).or_insert_with_key(new);
        shift.runs += 1;
        let costs = [ran, shadow].map(|choice| Some(choice.price?.micros(input, cached, output) / 1e6));
        let [Some(usd), Some(shadow_usd)] = costs else {
            sum.unpriced_runs += 1;
            continue;
        };
        *shift.usd.get_or_insert(0.0) += usd;
        *shift.shadow_usd.get_or_insert(0.0) += shadow_usd;
        sum.usd += usd;
        sum.shadow_usd += shadow_usd;
    }
    Shadowed { shifts: shifts.into_values().collect(), ..sum }
}
