//! Bindings, allowances, needs, effort and time.

use apiary_config::Billing;
use apiary_config::runtimes::{Effort, Spread};
use apiary_router::{Availability, Producer, Question, decide};
use serde_json::json;

use crate::{bound, from_json, picked, question, unmet};

const HOUR: u64 = 3_600_000;

#[test]
fn judged_work_starts_cheap_and_work_that_nothing_judges_gets_the_strongest() {
    assert_eq!(picked(&question()), "a/small");
    assert_eq!(picked(&Question { judged: false, ..question() }), "a/large");
}

#[test]
fn a_preference_ranks_below_the_operators_order_and_above_cost() {
    let needs = || from_json(json!({ "prefer": { "publisher": ["Bolt"] } }));
    assert_eq!(picked(&Question { needs: needs(), ..question() }), "b/medium");
    assert_eq!(picked(&Question { needs: needs(), ..bound(&["a/large", "b/*"]) }), "a/large");
}

#[test]
fn a_binding_that_names_a_metered_runtime_admits_it_and_allow_can_still_refuse() {
    let metered = |mut question: Question| {
        question.candidates.iter_mut().for_each(|candidate| candidate.billing = Billing::Metered);
        question
    };
    assert!(unmet(&metered(question())).why.ends_with("[bindings]\n  \"press/writer\" = { run = [\"a/large\"] }"));
    assert!(unmet(&metered(bound(&["*/small"]))).why.contains("it is metered"));
    let mut named = metered(bound(&["b/*"]));
    assert_eq!(picked(&named), "b/medium");
    named.limits.billing = Some(vec![Billing::Local]);
    assert!(unmet(&named).why.contains("[allow]\n  billing = [\"local\", \"metered\"]  # for every role"));
}

#[test]
fn the_operators_allow_billing_admits_a_metered_model_with_no_binding_and_the_projects_does_not() {
    let mut question = Question { data: from_json(json!({ "billing": ["subscription", "metered"] })), ..question() };
    question.candidates[1].billing = Billing::Metered;
    assert_eq!(picked(&question), "b/medium");
    question.limits.billing = Some(vec![Billing::Subscription, Billing::Metered]);
    assert_eq!(picked(&question), "a/small");
    question.candidates[1].availability = Availability::Unchecked;
    assert_eq!(picked(&question), "b/medium");
}

#[test]
fn a_hint_offers_a_metered_model_last() {
    let mut question = bound(&["*/unheard-of"]);
    question.candidates[0].billing = Billing::Metered;
    assert!(unmet(&question).why.contains("hint: to use a/small"));
}

#[test]
fn the_hint_for_a_producer_of_unknown_origin_is_about_the_producers_model() {
    let needs = from_json(json!({ "require": { "not_same_publisher_as": "drafter" } }));
    let why = unmet(&Question { needs, ..question() }).why;
    assert!(why.contains("hint: the drafter must work on a model that has a `publisher`"), "{why}");
}

#[test]
fn a_limited_account_gives_way_and_if_all_are_limited_the_first_reset_is_named() {
    let mut question = bound(&["a/large", "b/medium"]);
    question.candidates[0].availability = Availability::Limited(5 * HOUR);
    assert_eq!(picked(&question), "b/medium");
    question.candidates[2].availability = Availability::Limited(2 * HOUR);
    assert_eq!(unmet(&question).retry_at, Some(2 * HOUR));
}

#[test]
fn a_cold_engine_stays_a_candidate() {
    let mut question = question();
    question.candidates[1].availability = Availability::Ensurable;
    assert_eq!(picked(&question), "a/small");
}

#[test]
fn work_waits_until_the_operators_window_and_the_projects_are_both_open() {
    let mut question = Question { now: 12 * HOUR, ..bound(&["a/small"]) };
    question.limits.windows = vec![("a/*".parse().unwrap(), vec!["22:00-07:00".parse().unwrap()])];
    assert_eq!(unmet(&question).retry_at, Some(22 * HOUR));
    question.data = from_json(json!({ "models": { "allow": [{ "model": "*/small", "windows": [[120, 480]] }] } }));
    assert_eq!(unmet(&question).retry_at, Some(26 * HOUR));
    assert_eq!(picked(&Question { now: 26 * HOUR, ..question.clone() }), "a/small");
    assert_eq!(unmet(&Question { now: 31 * HOUR, ..question }).retry_at, Some(50 * HOUR));
}

#[test]
fn a_model_that_the_harness_chooses_could_be_the_one_denied() {
    let mut question = bound(&["a"]);
    (question.candidates[0].model, question.candidates[0].default) = (None, true);
    assert_eq!(picked(&question), "a");
    question.data = from_json(json!({ "models": { "deny": ["*/large"] } }));
    assert!(unmet(&question).why.contains("the project denies */large"));
}

#[test]
fn the_floor_rounds_up_and_a_model_without_levels_passes() {
    let mut question = Question { floor: Some(apiary_playbook::Effort::Medium), ..bound(&["a/small"]) };
    let effort = |question: &Question| decide(question.clone()).selected.unwrap().effort;
    question.candidates[1].facts.efforts = Some(Vec::new());
    assert_eq!(effort(&question), None);
    question.candidates[1].facts.efforts = Some(vec![Effort::Low, Effort::High, Effort::Max]);
    assert_eq!(effort(&question).unwrap(), "high");
    question.binding.as_mut().unwrap().effort = Some("low..medium".parse().unwrap());
    assert!(unmet(&question).why.ends_with("{ run = [\"a/small\"], effort = \"high\" }"));
}

#[test]
fn a_speed_is_judged_by_its_worse_end_and_an_unknown_one_fails() {
    let mut question = Question { needs: from_json(json!({ "require": { "tg": { "min": 30 } } })), ..question() };
    assert!(unmet(&question).why.ends_with("[models.\"large\"]\n  tg = 30"));
    question.candidates[1].facts.tg = Some(Spread { min: 20.0, max: 90.0 });
    question.candidates[2].facts.tg = Some(Spread { min: 30.0, max: 35.0 });
    assert_eq!(picked(&question), "b/medium");
}

fn reviewer(on_unmet: &str, question: Question) -> Question {
    let needs = json!({ "require": { "not_same_publisher_as": "developer" }, "on_unmet": on_unmet });
    let producers = [("developer".into(), Producer::Model("acme".into()))].into();
    Question { needs: from_json(needs), producers, relaxations: true, ..question }
}

#[test]
fn independence_is_from_the_model_that_did_the_work_and_no_provenance_fails() {
    let mut question = reviewer("block", question());
    assert_eq!(picked(&question), "b/medium");
    question.producers.insert("developer".into(), Producer::Human);
    assert_eq!(picked(&question), "a/small");
    question.producers.clear();
    assert!(unmet(&question).why.contains("none is left after the role's needs"));
}

#[test]
fn ask_waits_for_an_exception_or_a_standing_answer_and_only_if_one_would_help() {
    let question = reviewer("ask", bound(&["a/large"]));
    assert!(unmet(&question).ask && !unmet(&reviewer("ask", bound(&["c/none"]))).ask);
    assert!(unmet(&question).why.ends_with("{ run = [\"a/large\", \"b/medium\"] }"));
    assert_eq!(picked(&Question { relaxed: true, ..question.clone() }), "a/large");
    assert!(unmet(&Question { answered: vec!["local".into()], ..question.clone() }).ask);
    assert_eq!(picked(&Question { answered: vec!["not_same_publisher_as".into()], ..question }), "a/large");
    assert!(!unmet(&Question { relaxed: true, ..reviewer("block", bound(&["a/large"])) }).ask);
}

#[test]
fn fallbacks_are_tried_in_order_if_the_project_enables_them() {
    let fallback = json!([{ "publisher": ["nobody"] }, { "publisher": ["bolt"] }, {}]);
    let needs = from_json(json!({ "require": { "local": true }, "on_unmet": "fallback", "fallback": fallback }));
    let question = Question { needs, ..question() };
    assert!(unmet(&question).why.contains("\"relaxations\": true"));
    assert_eq!(picked(&Question { relaxations: true, ..question }), "b/medium");
}

#[test]
fn degrade_runs_the_strongest_and_never_gives_up_independence() {
    let needs = from_json(json!({ "require": { "local": true }, "on_unmet": "degrade" }));
    let decision = decide(Question { needs, relaxations: true, ..question() });
    assert!(decision.degraded);
    assert_eq!(decision.selected.unwrap().label(), "a/large");
    assert!(unmet(&reviewer("degrade", bound(&["a/large"]))).why.contains("is also the developer's"));
}
