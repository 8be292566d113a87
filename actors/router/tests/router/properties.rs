//! Random questions, checked against rules that are written out again here, in the plainest way.

use apiary_config::Billing;
use apiary_playbook::{OnUnmet, Terms};
use apiary_router::{Availability, Candidate, Decision, Producer, Question, decide};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::from_json;

const EFFORTS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];
const BILLINGS: [&str; 3] = ["subscription", "local", "metered"];
const PUBLISHERS: [&str; 3] = ["p", "q", "r"];

struct Dice(Rng);

impl Dice {
    fn one(&mut self, words: &[&str]) -> Value {
        json!(self.0.choice(words))
    }

    /// Null, but for one time in `odds`.
    fn rarely(&mut self, odds: u8, make: impl FnOnce(&mut Dice) -> Value) -> Value {
        if self.0.u8(..odds) == 0 { make(self) } else { Value::Null }
    }

    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Dice) -> Value) -> Value {
        (0..self.0.usize(..=most)).map(|_| make(self)).collect()
    }

    fn pattern(&mut self) -> Value {
        json!(format!("{}/{}", self.0.choice(["a", "b", "c", "*"]).unwrap(), self.0.choice(["x", "y", "*"]).unwrap()))
    }

    fn efforts(&mut self) -> [&'static str; 2] {
        let low = self.0.usize(..6);
        [EFFORTS[low], EFFORTS[self.0.usize(low..6)]]
    }

    fn window(&mut self) -> Value {
        json!([self.0.u16(..1440), self.0.u16(..1440)])
    }

    fn run(&mut self) -> Value {
        json!({ "runtime": self.one(&["a", "b", "c"]), "model": self.one(&["x", "y"]) })
    }

    fn terms(&mut self) -> Value {
        json!({
            "publisher": self.rarely(4, |dice| dice.some(3, |dice| dice.one(&PUBLISHERS))),
            "local": self.rarely(6, |dice| json!(dice.0.bool())),
            "not_same_publisher_as": self.rarely(3, |_| json!("other")),
            "context_window": self.rarely(4, |dice| json!({ "min": dice.0.u8(..10) })),
        })
    }

    fn rules(&mut self) -> Value {
        let allowed = |dice: &mut Dice| {
            let effort = dice.rarely(3, |dice| json!(dice.efforts()));
            json!({ "model": dice.pattern(), "effort": effort, "windows": dice.some(1, Dice::window) })
        };
        let deny = self.rarely(4, |dice| json!([dice.pattern()]));
        json!({ "allow": self.rarely(5, |dice| dice.some(5, allowed)), "deny": deny.as_array().unwrap_or(&Vec::new()) })
    }

    fn candidate(&mut self, runtime: &str, model: Option<&str>) -> Value {
        let availability = match self.0.u8(..10) {
            0 => json!({ "limited": self.0.u64(..200_000_000) }),
            1 => json!({ "absent": { "why": "gone", "mend": "install it" } }),
            _ => self.one(&["ready", "ready", "ensurable", "unchecked"]),
        };
        let mut efforts: Vec<_> = EFFORTS.into();
        efforts.retain(|_| self.0.bool());
        let facts = json!({
            "publisher": self.0.choice([None, Some("p"), Some("q"), Some("r")]),
            "context_window": self.0.choice([None, Some(5), Some(9)]),
            "efforts": self.rarely(2, |_| json!(efforts)),
            "strength": self.rarely(2, |dice| json!(dice.0.u8(..))),
            "price": self.rarely(2, |dice| json!({ "input": f64::from(dice.0.u8(..9)) / 10.0, "cached": 0, "output": 0 })),
        });
        json!({ "runtime": runtime, "model": model, "default": model.is_none(), "billing": self.one(&BILLINGS),
            "facts": facts, "availability": availability })
    }

    fn question(&mut self) -> Question {
        let pairs = ["a", "b", "c"].into_iter().flat_map(|runtime| [Some("x"), Some("y"), None].map(|m| (runtime, m)));
        let candidates: Vec<_> = pairs.map(|(runtime, model)| self.candidate(runtime, model)).collect();
        let binding = self.rarely(2, |dice| {
            let effort = dice.rarely(3, |dice| {
                let [low, high] = dice.efforts();
                json!({ "low": low, "high": high })
            });
            json!({ "key": "*/role", "run": dice.some(3, Dice::pattern), "effort": effort })
        });
        let billings = |dice: &mut Dice| dice.some(4, |dice| dice.one(&BILLINGS));
        let tally = |dice: &mut Dice| json!({ "run": dice.run(), "accepted": dice.0.u32(..) >> dice.0.u8(..32), "rejected": dice.0.u16(..), "tokens": dice.0.u64(..) });
        let producers = [json!({}), json!({ "other": "human" }), json!({ "other": { "model": "p" } })];
        let denied = if self.0.u8(..5) == 0 { vec!["p"] } else { Vec::new() };
        from_json(json!({
            "role": "role", "judged": self.0.bool(), "relaxations": self.0.bool(), "relaxed": self.0.bool(),
            "needs": { "require": self.terms(), "prefer": self.terms(), "fallback": self.some(2, Dice::terms),
                "on_unmet": self.one(&["block", "fallback", "ask", "degrade"]) },
            "data": { "deny_publishers": denied, "billing": self.rarely(5, billings), "local_only": self.0.u8(..10) == 0,
                "models": self.rules(), "role_models": { "role": self.rules() } },
            "floor": self.rarely(4, |dice| dice.one(&EFFORTS)),
            "mode": self.one(&["off", "shadow", "recommend", "select"]),
            "binding": binding,
            "limits": { "models": self.rarely(5, |dice| dice.some(4, Dice::pattern)), "billing": self.rarely(4, billings),
                "windows": self.some(1, |dice| json!([dice.pattern(), [dice.window()]])) },
            "answered": self.some(1, |dice| dice.one(&["local", "not_same_publisher_as"])),
            "producers": self.0.choice(producers), "rejections": self.some(4, Dice::run), "evidence": self.some(4, tally),
            "candidates": candidates, "now": self.0.u64(..100_000_000),
        }))
    }
}

fn meets(terms: &Terms, waived: &[String], candidate: &Candidate, question: &Question) -> bool {
    let (facts, is_waived) = (&candidate.facts, |term: &str| waived.iter().any(|name| name == term));
    let is_independent = match question.producers.get("other") {
        Some(Producer::Model(theirs)) => facts.publisher.as_ref().is_some_and(|ours| ours != theirs),
        other => other.is_some(),
    };
    let window = facts.context_window.map(|tokens| tokens as f64);
    (is_waived("publisher")
        || terms.publisher.as_ref().is_none_or(|all| all.iter().any(|name| facts.publisher.as_ref() == Some(name))))
        && (is_waived("local") || terms.local.is_none_or(|local| local == (candidate.billing == Billing::Local)))
        && (is_waived("not_same_publisher_as") || terms.not_same_publisher_as.is_none() || is_independent)
        && (is_waived("context_window") || terms.context_window.is_none_or(|range| window >= range.min))
}

fn check(question: &Question, candidate: &Candidate, effort: Option<&str>, degraded: bool) {
    let Question { data, limits, needs, now, .. } = question;
    let (runtime, billing) = (&candidate.runtime, candidate.billing);
    let names =
        |model: &str| [format!("{runtime}/{model}"), format!("{runtime}/*"), format!("*/{model}"), "*/*".into()];
    let ours = names(candidate.model.as_deref().unwrap_or("?"));
    let possible = if candidate.model.is_some() { ours.to_vec() } else { [names("x"), names("y")].concat() };
    let minute = (now / 60_000 % 1440) as u16;
    let is_in = |start: u16, end: u16| (minute + 1440 - start) % 1440 < (end + 1440 - start) % 1440;
    let level = |name: &str| EFFORTS.iter().position(|known| *known == name).unwrap();
    let has_no_levels = candidate.facts.efforts.as_ref().is_some_and(Vec::is_empty);
    let is_within = |low: usize, high: usize| effort.map_or(has_no_levels, |name| (low..=high).contains(&level(name)));

    let run: Vec<_> = question.binding.iter().flat_map(|binding| &binding.run).map(ToString::to_string).collect();
    let (is_bound, is_named) = (ours.iter().any(|n| run.contains(n)), ours[..2].iter().any(|n| run.contains(n)));
    assert!(is_bound || run.is_empty());
    assert!(
        billing != Billing::Metered || is_named || limits.billing.as_ref().is_some_and(|all| all.contains(&billing))
    );
    assert!(limits.billing.as_ref().is_none_or(|all| all.contains(&billing)));
    assert!(limits.models.as_ref().is_none_or(|all| all.iter().any(|pattern| ours.contains(&pattern.to_string()))));
    for (pattern, windows) in &limits.windows {
        assert!(!possible.contains(&pattern.to_string()) || is_in(windows[0].0, windows[0].1));
    }
    let own = question.binding.as_ref().and_then(|binding| binding.effort);
    assert!(own.is_none_or(|range| is_within(range.low as usize, range.high as usize)));

    assert!(!data.local_only || billing == Billing::Local);
    assert!(data.billing.as_ref().is_none_or(|all| all.contains(&billing.to_string())));
    assert!(data.deny_publishers.iter().all(|no| candidate.facts.publisher.as_ref().is_some_and(|ours| ours != no)));
    for rules in [&data.models, &data.role_models["role"]] {
        assert!(!rules.deny.iter().any(|pattern| possible.contains(pattern)));
        let Some(allow) = &rules.allow else { continue };
        let allowed = ours.iter().find_map(|name| allow.iter().find(|allowed| allowed.model == *name)).unwrap();
        assert!(allowed.windows.iter().all(|&(start, end)| is_in(start, end)));
        assert!(allowed.effort.is_none_or(|(low, high)| is_within(low as usize, high as usize)));
    }

    let accepted = candidate.facts.efforts.as_ref();
    assert!(effort.zip(accepted).is_none_or(|(name, all)| all.iter().any(|effort| effort.name() == name)));
    let on_floor = question.floor.is_none_or(|floor| is_within(floor as usize, 5));
    let fits = |terms, waived: &[String]| on_floor && meets(terms, waived, candidate, question);
    let all_else = ["publisher", "local", "context_window"].map(String::from);
    let is_excused = match needs.on_unmet {
        OnUnmet::Block => false,
        OnUnmet::Fallback => question.relaxations && needs.fallback.iter().any(|terms| fits(terms, &[])),
        OnUnmet::Ask => question.relaxed || fits(&needs.require, &question.answered),
        OnUnmet::Degrade => question.relaxations && degraded && meets(&needs.require, &all_else, candidate, question),
    };
    assert!(fits(&needs.require, &[]) || is_excused);

    assert!(match candidate.availability {
        Availability::Ready | Availability::Ensurable => true,
        Availability::Unchecked => is_named,
        Availability::Limited(until) => until <= *now,
        Availability::Absent { .. } => false,
    });
}

#[test]
fn no_input_makes_the_router_pick_what_is_not_allowed_compatible_and_available() {
    let mut selections = 0;
    for seed in 0..2000 {
        println!("seed {seed}");
        let Decision { selected, shadow, degraded, unmet, alternatives, question, .. } =
            decide(Dice(Rng::with_seed(seed)).question());
        assert_eq!(selected.is_none(), unmet.is_some_and(|unmet| unmet.why.contains("\nhint: ")));
        assert_eq!(alternatives.len() + selected.iter().count(), question.candidates.len());
        selections += selected.iter().count();
        for choice in selected.iter().chain(&shadow) {
            let is_it = |candidate: &&Candidate| candidate.runtime == choice.runtime && candidate.model == choice.model;
            check(&question, question.candidates.iter().find(is_it).unwrap(), choice.effort.as_deref(), degraded);
        }
    }
    assert!((500..1500).contains(&selections), "{selections}");
}

#[test]
fn a_stored_decision_replays_and_an_altered_one_does_not() {
    for seed in 0..100 {
        let stored = serde_json::to_string(&decide(Dice(Rng::with_seed(seed)).question())).unwrap();
        let mut decision: Decision = serde_json::from_str(&stored).unwrap();
        assert!(decision.replays(), "seed {seed}");
        decision.question.now += 1;
        assert!(!decision.replays());
    }
}
