//! Rework, evidence, modes and what they cost.

use apiary_config::models::Mode;
use apiary_config::runtimes::{Effort, Facts};
use apiary_router::{Evidence, Question, Run, Tokens, Trial, decide, shadowed};

use crate::simulation::{MIXES, Policy, simulate};
use crate::{bound, question};

struct Desk(Question, Evidence);

impl Desk {
    fn new(question: Question) -> Desk {
        Desk(question, Evidence::default())
    }

    /// Gives the item one try, and says on what.
    fn tries(&mut self, class: &str, item: &str, accepted: bool) -> String {
        let Desk(blank, evidence) = self;
        let (tallies, rejections) = (evidence.tallies("writer", class), evidence.rejections("writer", class, item));
        let choice = decide(Question { evidence: tallies, rejections, ..blank.clone() }).selected.unwrap();
        let label = choice.label() + &choice.effort.as_ref().map(|effort| format!(" {effort}")).unwrap_or_default();
        let run = Run { runtime: choice.runtime, model: choice.model, effort: choice.effort };
        evidence.add(Trial { item, role: "writer", class, run, tokens: 1000, accepted });
        label
    }
}

#[test]
fn two_rejections_move_an_item_to_a_stronger_model_and_later_items_of_its_class_start_there() {
    for question in [question(), bound(&["a/small", "b/medium", "a/large"])] {
        let mut desk = Desk::new(question);
        assert_eq!([false, false, true].map(|ok| desk.tries("hard", "1", ok)), ["a/small", "a/small", "b/medium"]);
        assert_eq!(desk.tries("hard", "2", true), "b/medium");
        assert_eq!(desk.tries("easy", "3", true), "a/small");
    }
}

#[test]
fn a_third_rejection_moves_it_to_the_strongest_where_it_stays() {
    let mut desk = Desk::new(question());
    assert_eq!([(); 5].map(|()| desk.tries("hard", "1", false))[2..], ["b/medium", "a/large", "a/large"]);
}

#[test]
fn models_of_which_nothing_is_known_are_climbed_in_their_order() {
    for mut question in [question(), bound(&["a/large", "a/small"])] {
        question.candidates.iter_mut().for_each(|candidate| candidate.facts = Facts::default());
        let mut desk = Desk::new(question);
        assert_eq!([false, false, true].map(|ok| desk.tries("hard", "1", ok)), ["a/large", "a/large", "a/small"]);
        assert_eq!(desk.tries("hard", "2", true), "a/small");
    }
}

#[test]
fn failure_never_moves_work_to_a_weaker_model_but_raises_the_effort() {
    let mut question = bound(&["a/large", "a/small"]);
    question.candidates[0].facts.efforts = Some(Effort::ALL.into());
    question.binding.as_mut().unwrap().effort = Some("high..max".parse().unwrap());
    let mut desk = Desk::new(question);
    assert_eq!([(); 3].map(|()| desk.tries("hard", "1", false)), ["a/large high", "a/large high", "a/large max"]);
    assert_eq!(desk.tries("hard", "2", true), "a/large high");
}

#[test]
fn a_model_that_failed_is_tried_again_once_its_failures_have_faded() {
    let mut desk = Desk::new(question());
    for accepted in [false, false, true] {
        desk.tries("hard", "first", accepted);
    }
    let back = (0..100).position(|item| desk.tries("hard", &item.to_string(), true) == "a/small");
    assert!(back.is_some_and(|items| items >= 10), "{back:?}");
}

#[test]
fn each_mode_decides_as_much_as_it_says() {
    let in_mode = |mode, question: Question| {
        let decision = decide(Question { mode, ..question });
        [decision.selected, decision.shadow].map(|choice| choice.map(|choice| choice.label()).unwrap_or_default())
    };
    let listed = || bound(&["b/medium", "a/*"]);
    assert_eq!(in_mode(Mode::Off, question()), ["a/large", ""]);
    assert_eq!(in_mode(Mode::Off, listed()), ["b/medium", ""]);
    assert_eq!(in_mode(Mode::Shadow, question()), ["a/large", "a/small"]);
    assert_eq!(in_mode(Mode::Recommend, listed()), ["b/medium", "a/small"]);
    assert_eq!(in_mode(Mode::Select, listed()), ["a/small", ""]);
    let mut desk = Desk::new(Question { mode: Mode::Off, ..listed() });
    assert_eq!([(); 4].map(|()| desk.tries("hard", "1", false)), ["b/medium"; 4]);
}

#[test]
fn shadow_decisions_are_summed_where_both_models_have_a_price() {
    let decision = decide(Question { mode: Mode::Shadow, ..question() });
    let (ran, shadow) = (decision.selected.unwrap(), decision.shadow.unwrap());
    let unpriced = apiary_router::Choice { model: None, price: None, ..shadow.clone() };
    let tokens = Tokens { input: 900_000, cached: 500_000, output: 100_000 };
    let sum = shadowed([(&ran, &shadow, tokens), (&ran, &shadow, tokens), (&ran, &unpriced, tokens)]);
    assert_eq!((sum.usd, sum.shadow_usd, sum.unpriced_runs), (20.0, 2.0, 1));
    assert_eq!(
        sum.shifts.iter().map(|shift| (&*shift.shadow, shift.runs)).collect::<Vec<_>>(),
        [("a", 1), ("a/small", 2)]
    );
}

#[test]
fn in_a_small_simulation_the_router_keeps_near_its_targets_on_every_mix() {
    for mix in &MIXES {
        let [router, strongest, cheapest] =
            [Policy::Router, Policy::Strongest, Policy::Cheapest].map(|policy| simulate(mix, policy, 300, 1));
        // One short run is noisier than the benchmark's mean.
        assert!(router.cost / strongest.cost <= mix.target + 0.1, "{}: {}", mix.name, router.cost / strongest.cost);
        assert!(router.accepted >= strongest.accepted - 0.02 && router.accepted > cheapest.accepted, "{}", mix.name);
    }
}
