//! The router's rules, on questions made by hand and at random.

mod learning;
mod properties;
mod resolution;
#[path = "../../benches/routing/simulation.rs"]
mod simulation;

use apiary_config::models::Binding;
use apiary_config::runtimes::Facts;
use apiary_config::{Billing, Price};
use apiary_router::{Availability, Candidate, Question, Unmet, decide};

fn candidate(label: &str, publisher: &str, strength: u8, price: f64) -> Candidate {
    let (runtime, model) = label.split_once('/').unwrap();
    Candidate {
        runtime: runtime.into(),
        model: Some(model.into()),
        default: false,
        billing: Billing::Subscription,
        facts: Facts {
            publisher: Some(publisher.into()),
            strength: Some(strength),
            price: Some(Price { input: price, cached: price, output: price }),
            ..Facts::default()
        },
        availability: Availability::Ready,
    }
}

/// A judged role, with nothing bound or required.
fn question() -> Question {
    let candidates = vec![
        candidate("a/large", "acme", 90, 10.0),
        candidate("a/small", "acme", 40, 1.0),
        candidate("b/medium", "bolt", 70, 3.0),
    ];
    let (role, key, class) = ("writer".into(), "press/writer".into(), "story".into());
    Question { role, key, class, judged: true, candidates, ..Question::default() }
}

fn bound(run: &[&str]) -> Question {
    let run = run.iter().map(|entry| entry.parse().unwrap()).collect();
    Question { binding: Some(Binding { run, ..Binding::default() }), ..question() }
}

#[track_caller]
fn picked(question: &Question) -> String {
    let decision = decide(question.clone());
    decision.selected.unwrap_or_else(|| panic!("{:?}", decision.unmet)).label()
}

#[track_caller]
fn unmet(question: &Question) -> Unmet {
    let decision = decide(question.clone());
    assert_eq!(decision.selected, None);
    decision.unmet.unwrap()
}

fn from_json<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}
