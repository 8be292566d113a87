//! A seeded simulation of tasks, models and reviews. No real model takes part; `docs/models.md` has its assumptions.

use apiary_config::runtimes::Facts;
use apiary_config::{Billing, Price};
use apiary_router::{Availability, Candidate, Evidence, Question, Run, Trial, decide};

/// A task that is rejected this often is given up.
const TRIES: usize = 5;
/// How far apart the tasks of one class are in difficulty, either way.
const SPREAD: f64 = 15.0;
/// The points of skill above a task's difficulty at which a try passes 73 times in 100.
const SLOPE: f64 = 8.0;

struct Model {
    /// What the router is told.
    strength: u8,
    price: f64,
    /// What it is not told: how good the model really is, and how many tokens it takes, against the usual.
    skill: f64,
    wordiness: f64,
}

const fn model(strength: u8, price: f64) -> Model {
    Model { strength, price, skill: strength as f64, wordiness: 1.0 }
}

pub(crate) struct Mix {
    pub(crate) name: &'static str,
    /// The most that the router may cost, against always the strongest.
    pub(crate) target: f64,
    /// From the cheapest to the strongest.
    models: &'static [Model],
    /// Each class's share of the tasks, and its difficulty.
    classes: &'static [(usize, f64)],
    /// Whether the router is told a task's class.
    labelled: bool,
    /// What each review costs, against a try on the strongest model.
    review: f64,
}

const USUAL: &[Model] = &[model(40, 1.0), model(70, 3.0), model(90, 10.0)];
const EASY: Mix = Mix {
    name: "Mostly easy",
    target: 0.5,
    models: USUAL,
    classes: &[(70, 15.0), (20, 45.0), (10, 70.0)],
    labelled: true,
    review: 0.15,
};
const EVEN: Mix = Mix { name: "Even", target: 1.1, classes: &[(1, 15.0), (1, 45.0), (1, 70.0)], ..EASY };
const HARD: Mix = Mix { name: "All hard", classes: &[(1, 70.0), (1, 80.0)], ..EVEN };
const CLOSE: &[Model] = &[model(40, 6.0), model(70, 8.0), model(90, 10.0)];

pub(crate) const MIXES: [Mix; 9] = [
    EASY,
    EVEN,
    HARD,
    Mix { name: "Even, with no classes", labelled: false, ..EVEN },
    Mix { name: "Even, and reviews cost as much as work", review: 1.0, ..EVEN },
    Mix { name: "Even, and prices are close", models: CLOSE, ..EVEN },
    Mix { name: "All hard, and prices are close", models: CLOSE, ..HARD },
    Mix {
        name: "Even, and cheap models are wordy",
        models: &[
            Model { wordiness: 12.0, ..model(40, 1.0) },
            Model { wordiness: 4.0, ..model(70, 3.0) },
            model(90, 10.0),
        ],
        ..EVEN
    },
    Mix {
        name: "Even, and the middle model is overrated",
        models: &[model(40, 1.0), Model { skill: 30.0, ..model(70, 3.0) }, model(90, 10.0)],
        ..EVEN
    },
];

#[derive(Clone, Copy)]
pub(crate) enum Policy {
    Router,
    Strongest,
    Cheapest,
}

pub(crate) struct Outcome {
    /// Of one task, in tries on the strongest model.
    pub(crate) cost: f64,
    /// The share of tasks that were accepted in the end.
    pub(crate) accepted: f64,
}

pub(crate) fn candidate(name: usize, strength: u8, price: f64) -> Candidate {
    let price = Some(Price { input: price, cached: price, output: price });
    Candidate {
        runtime: "simulated".into(),
        model: Some(name.to_string()),
        default: name == 0,
        billing: Billing::Subscription,
        facts: Facts { strength: Some(strength), price, ..Facts::default() },
        availability: Availability::Ready,
    }
}

/// Every policy meets the same tasks, and the same luck on each try. The router starts with no evidence.
pub(crate) fn simulate(mix: &Mix, policy: Policy, tasks: usize, seed: u64) -> Outcome {
    let mut random = fastrand::Rng::with_seed(seed);
    let listed = mix.models.iter().enumerate().map(|(name, model)| candidate(name, model.strength, model.price));
    let blank = Question { judged: true, candidates: listed.collect(), ..Question::default() };
    let lots: Vec<_> = mix.classes.iter().enumerate().flat_map(|(class, &(share, _))| vec![class; share]).collect();
    let strongest = mix.models.len() - 1;
    let (mut evidence, mut cost, mut done) = (Evidence::default(), 0.0, 0);
    for task in 0..tasks {
        let class = lots[random.usize(..lots.len())];
        let difficulty = mix.classes[class].1 + SPREAD * (2.0 * random.f64() - 1.0);
        let size = 0.5 + random.f64();
        let (item, class) = (task.to_string(), if mix.labelled { class.to_string() } else { String::new() });
        for luck in [(); TRIES].map(|()| random.f64()) {
            let chosen = match policy {
                Policy::Strongest => strongest,
                Policy::Cheapest => 0,
                Policy::Router => {
                    let (rejections, evidence) = (evidence.rejections("", &class, &item), evidence.tallies("", &class));
                    let selected = decide(Question { rejections, evidence, ..blank.clone() }).selected;
                    selected.and_then(|choice| choice.model?.parse().ok()).expect("every model is allowed")
                }
            };
            let model = &mix.models[chosen];
            let accepted = luck < 1.0 / (1.0 + ((difficulty - model.skill) / SLOPE).exp());
            cost += size * (model.wordiness * model.price / mix.models[strongest].price + mix.review);
            let run = Run { runtime: "simulated".into(), model: Some(chosen.to_string()), effort: None };
            let tokens = (size * model.wordiness * 100_000.0) as u64;
            evidence.add(Trial { item: &item, role: "", class: &class, run, tokens, accepted });
            if accepted {
                done += 1;
                break;
            }
        }
    }
    Outcome { cost: cost / tasks as f64, accepted: f64::from(done) / tasks as f64 }
}
