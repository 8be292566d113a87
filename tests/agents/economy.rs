//! Limits that hold across agents. The rules are the node's, so most run on one harness.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use apiary_os::Process;
use apiary_protocol::actions::Costs;
use apiary_protocol::{MailState, NeedKind, State};
use apiary_rig::{asker, eventually};
use scripted_model::Gate;

use super::*;

for_every_harness!([claude codex] an_idle_agent_gives_its_memory_back_and_a_doorbell_resumes_its_conversation);

fn an_idle_agent_gives_its_memory_back_and_a_doorbell_resumes_its_conversation(harness: &str) {
    let model = Model::start(by_default);
    let rig = rig(&model);
    rig.configure("keeper.toml", "sleep_after = '200ms'");
    let holder = Process::of(rig.spawn(harness, "bee", &[]).holder_pid.unwrap()).unwrap();
    rig.ok(&["session", "send", "bee", "before-the-nap"]);
    brought(&model, "before-the-nap");
    let asleep =
        eventually("sleep", || Some(rig.show("bee")).filter(|bee| bee.state == State::Idle && bee.pid.is_none()));
    assert_eq!((asleep.reason.as_deref(), holder.descendants().len(), model.requests().len()), (Some("asleep"), 0, 1));

    rig.kill_node();
    rig.ok(&["mail", "send", "bee", "wake-up"]);
    assert_eq!(brought(&model, "wake-up").mentions("before-the-nap"), 1);
    assert_eq!(rig.wait("bee", State::Idle).restarts, 0);
    assert_usage_is_what_the_model_reported(&rig.sessions(), &model);
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn a_limit_holds_one_account_and_its_agents_go_on_once_and_apart() {
    let (reset, limited) = (Arc::new(std::sync::OnceLock::<u64>::new()), Arc::new(AtomicBool::new(false)));
    let (resets_at, was_limited) = (reset.clone(), limited.clone());
    let model = Model::start(move |request| match asker(request) {
        "other" => Reply::say("This file says: usage limit reached, 429."),
        _ if request.brings("hit-the-limit") && !was_limited.swap(true, SeqCst) => {
            Reply::usage_limit(*resets_at.get_or_init(|| apiary_protocol::now() / 1000 + 20))
        }
        _ => by_default(request),
    });
    let rig = rig(&model);
    let names = ["one", "two", "three", "four", "parked"];
    names.iter().for_each(|name| drop(rig.spawn("codex", name, &[])));
    rig.spawn("claude", "other", &[]);
    names.iter().chain(&["other"]).for_each(|name| drop(rig.wait(name, State::Idle)));
    rig.ok(&["session", "send", "one", "hit-the-limit"]);
    names.iter().for_each(|name| drop(rig.wait(name, State::Limited)));

    rig.kill_node();
    names.iter().for_each(|name| drop(rig.ok(&["mail", "send", name, &format!("mail-for-{name}")])));
    rig.ok(&["park", "parked"]);
    let newcomer = rig.spawn("codex", "newcomer", &[]);
    assert_eq!((newcomer.state, newcomer.pid), (State::Limited, None));
    rig.ok(&["session", "send", "other", "read the file"]);
    assert_eq!(rig.wait("other", State::Idle).limited_until, None);

    names[..4].iter().for_each(|name| drop(brought(&model, &format!("mail-for-{name}"))));
    let reset = reset.get().unwrap() * 1000;
    let events = rig.events();
    for (place, name) in (0..).zip(&names[..4]) {
        let prompts = events.iter().filter(|event| event.session.as_deref() == Some(name));
        let rings = prompts.filter(|event| matches!(&event.what, What::Prompted { text } if text.contains(DOORBELL)));
        assert!(matches!(rings.collect::<Vec<_>>()[..], [ring] if ring.at >= reset + place * 2000), "{name}");
    }
    assert_eq!((rig.show("parked").state, rig.mail("parked")[0].state), (State::Parked, MailState::Queued));
    assert!(rig.sessions().iter().all(|session| session.restarts == 0));
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn a_childs_tokens_use_up_its_leads_default_budget_and_the_whole_subtree_pauses() {
    let model = Model::start(|request| match asker(request) {
        "lead" if request.brings(GOAL) => {
            Reply::apiary("spawn", json!({ "runtime": "codex", "name": "aide", "goal": "loop" }))
        }
        "aide" if request.brings("cut short") => resolve("aide-is-done"),
        "aide" if request.mentions("cut short") == 0 => Reply::shell("sleep 0.2"),
        "lead" if request.brings("aide-is-done") => resolve("done"),
        _ => by_default(request),
    });
    let rig = rig(&model);
    rig.configure("keeper.toml", "default_budget = 900");
    let started = rig.output(&["spawn", "codex", "--name", "lead", "--goal", "delegate"]);
    assert!(String::from_utf8_lossy(&started.stderr).contains("limited to 900 tokens and 8h of work"), "{started:?}");
    rig.wait("lead", State::Paused);
    assert_eq!(rig.wait("aide", State::Paused).budget, None);
    assert!(matches!(&rig.inbox()[..], [need] if need.session == "lead" && need.kind == NeedKind::Budget));
    rig.ok(&["session", "budget", "lead", "1M"]);
    assert_eq!(rig.wait("lead", State::Exited).result.unwrap().summary, "done");
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn a_parent_gets_mail_when_its_childs_own_budget_is_used_up() {
    let model = Model::start(|_| Reply::shell("sleep 0.2"));
    let rig = rig(&model);
    rig.sh("lead", &[], "keeper spawn codex --name aide --goal loop --budget 200; keeper mail read --wait; exec cat");
    rig.log_with("lead", "The budget of aide, 200 tokens, is used up");
    rig.wait("aide", State::Paused);
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn the_days_ceiling_pauses_every_headless_agent_through_a_node_kill_and_cost_adds_it_all_up() {
    let model = Model::start(|request| match request.mentions("cut short") {
        0 if asker(request) == "burner" => Reply::shell("sleep 0.2"),
        _ if request.brings("cut short") || request.brings(GOAL) => resolve("done"),
        _ => by_default(request),
    });
    let rig = rig(&model);
    rig.configure("keeper.toml", "daily_ceiling = 300");
    let runtimes = std::fs::read_to_string(rig.home.join("runtimes.toml")).unwrap();
    let header = "[runtimes.codex.models.scripted]\n";
    rig.configure(
        "runtimes.toml",
        &runtimes.replace(header, &format!("{header}price = {{ input = 1000, cached = 100, output = 2000.0 }}\n")),
    );
    rig.spawn("codex", "burner", &["--goal", "loop"]);
    rig.wait("burner", State::Paused);
    rig.kill_node();
    assert_eq!(rig.spawn("codex", "late", &["--goal", "work"]).state, State::Paused);
    assert!(matches!(&rig.inbox()[..], [need] if need.kind == NeedKind::Ceiling));
    assert_eq!(rig.sh("program", &[], "exec cat").state, State::Running);

    rig.ok(&["cost", "--ceiling", "1M"]);
    ["burner", "late"].iter().for_each(|name| drop(rig.wait(name, State::Exited)));
    let usage = ["burner", "late"].map(|name| rig.show(name).usage);
    rig.ok(&["session", "remove", "late"]);
    let costs: Costs = rig.json(&["cost"]);
    assert_eq!(costs.sessions.iter().map(|row| row.usage).collect::<Vec<_>>(), usage);
    // Each request: 60 new tokens, 40 cached and 10 out.
    let requests = costs.total.usage.output / 10;
    assert_eq!((costs.runtimes[0].usd, costs.today.tokens), (Some((requests * 84_000) as f64 / 1e6), requests * 110));
    assert!(rig.ok(&["cost"]).contains("burner"));
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn the_cap_queues_agents_in_order_and_an_idle_one_makes_room() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = Model::start(
        move |request| if request.brings(GOAL) { resolve("done").held(&held) } else { by_default(request) },
    );
    let rig = rig(&model);
    rig.configure("keeper.toml", "max_agents = 1");
    rig.spawn("codex", "idler", &[]);
    rig.wait("idler", State::Idle);
    let names = ["first", "second", "third"];
    names.iter().for_each(|name| drop(rig.spawn("codex", name, &["--goal", "work"])));
    assert!(gate.wait_reached(1, PATIENCE));
    rig.kill_node();
    assert_eq!(
        rig.sessions().iter().map(|session| session.pid.is_some()).collect::<Vec<_>>(),
        [false, true, false, false]
    );
    gate.open();
    rig.wait("third", State::Exited);
    let programs = rig
        .events()
        .into_iter()
        .filter(|event| matches!(event.what, What::ProgramStarted { .. } | What::ProgramEnded { .. }));
    assert_eq!(
        programs.filter_map(|event| event.session).collect::<Vec<_>>(),
        ["idler", "first", "second", "third"].map(|name| [name; 2]).concat()
    );
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn a_parent_that_waits_for_children_in_mid_turn_does_not_deadlock_the_cap() {
    let model = Model::start(|request| match asker(request) {
        "lead" if request.brings(GOAL) => {
            Reply::shell("for n in 1 2; do keeper spawn codex --goal work --wait & done; wait; echo both-$((1 + 1))")
        }
        _ if request.brings(GOAL) || request.brings("both-2") => resolve("done"),
        _ => by_default(request),
    });
    let rig = rig(&model);
    rig.configure("keeper.toml", "max_agents = 1");
    rig.ok(&["spawn", "claude", "--name", "lead", "--goal", "delegate", "--wait"]);
    assert_eq!(
        rig.sessions()
            .iter()
            .filter(|session| session.result.as_ref().is_some_and(|result| result.summary == "done"))
            .count(),
        3
    );
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn two_agents_that_only_answer_each_other_are_slowed_and_then_reported() {
    let model = Model::start(|request| {
        let other = if asker(request) == "ping" { "pong" } else { "ping" };
        if request.brings("thank-you") {
            Reply::apiary("mail_send", json!({ "to": other, "text": "thank-you" }))
        } else {
            by_default(request)
        }
    });
    let rig = rig(&model);
    rig.configure("keeper.toml", "volley_limit = 4\nvolley_delay = '20ms'");
    rig.spawn("codex", "ping", &[]);
    rig.spawn("claude", "pong", &[]);
    rig.ok(&["mail", "send", "ping", "thank-you"]);
    rig.wait("pong", State::NeedsInput);
    rig.wait("ping", State::Idle);
    let need = rig.inbox().remove(0);
    assert!(need.kind == NeedKind::Loop && need.text.contains("last from ping"), "{need:?}");
    assert!(rig.log("pong").contains("its mail is slowed"));
    let mail = rig.mail("pong");
    assert_eq!((mail.len(), mail[5].state), (6, MailState::Queued));
    rig.ok(&["approve", &need.id]);
    eventually("the held mail to be read", || (rig.mail("pong")[5].state == MailState::Read).then_some(()));
}
