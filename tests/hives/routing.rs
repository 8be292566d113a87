//! The router, as the dispatcher uses it.

use apiary_protocol::{NeedKind, Session};
use apiary_rig::{KEY, Rig, eventually};
use scripted_model::{Model, Reply};
use serde_json::{Value, json};

use crate::player;
use crate::{InHive, has, shop};

/// Minds, which start in no time: `work` has a cheap and a strong model, and `spare` is another account and publisher.
fn hive(model: &Model, models: &str, change: impl FnOnce(&mut Value)) -> Rig {
    let rig = player::rig(model, "");
    let runtime = |name: &str, path: &str| {
        let (url, key) = (model.url(), KEY.0);
        format!(
            "[runtimes.{name}]\nsystem = 'openai'\nendpoint = '{url}{path}'\ncredential = {{ source = 'env-name', name = '{key}' }}\n"
        )
    };
    let facts = |name: &str, publisher: &str, strength: u32, price: u32| {
        format!(
            "[runtimes.{name}]\npublisher = '{publisher}'\nstrength = {strength}\nprice = {{ input = {price}, output = {price} }}\n"
        )
    };
    let runtimes = [
        runtime("work", ""),
        facts("work.models.cheap", "acme", 30, 1),
        facts("work.models.strong", "acme", 90, 5),
        runtime("spare", "/v1"),
        facts("spare.models.other", "zenith", 90, 6),
    ];
    rig.configure("runtimes.toml", &format!("schema_version = 1\n{}", runtimes.concat()));
    rig.configure("models.toml", models);
    let mut playbook = shop::playbook();
    playbook["policy"]["enable"]["auto_spawn"] = true.into();
    change(&mut playbook);
    shop::open(&rig, &playbook, shop::SEND);
    rig
}

fn runs(rig: &Rig) -> Vec<Session> {
    rig.sessions().into_iter().filter(|session| session.runtime.is_some()).collect()
}

fn models(rig: &Rig) -> Vec<String> {
    runs(rig).into_iter().filter_map(|run| run.model).collect()
}

fn drafting() -> Model {
    Model::start(|_| Reply::tool("board_move", json!({ "state": "approval" })))
}

#[test]
fn two_rejections_move_an_item_to_a_stronger_model_and_later_items_start_there() {
    let model = drafting();
    let rig = hive(&model, "router.mode = 'select'\nbindings.'*'.run = 'work/*'", |_| {});
    let id = rig.add("order", &[]);
    for _ in 0..2 {
        rig.reaches(&id, "approval");
        rig.ok(&["reject", &id, "not good enough"]);
    }
    rig.reaches(&id, "approval");
    rig.ok(&["approve", &id]);
    rig.kill_node();
    rig.reaches(&rig.add("order", &[]), "approval");
    assert_eq!(models(&rig), ["cheap", "cheap", "strong", "strong"]);

    let record = rig.ok(&["--json", "models", "why", &runs(&rig)[2].name]);
    rig.write("decision.json", &record);
    has(rig.ok(&["models", "replay", "decision.json"]), "work/strong");
    assert_eq!(rig.json::<Value>(&["models", "pick", "clerk", "--item", &id])["selected"]["model"], "strong");
}

#[test]
fn cost_shows_what_the_router_would_have_chosen() {
    let model = drafting();
    let rig = hive(&model, "router.mode = 'shadow'\nbindings.'*'.run = ['work/strong', 'work/cheap']", |_| {});
    rig.reaches(&rig.add("order", &[]), "approval");
    let shift = eventually("the usage", || rig.json::<Value>(&["cost"])["shadow"]["shifts"].get(0).cloned());
    assert_eq!(
        (&shift["ran"], &shift["shadow"], &shift["runs"]),
        (&"work/strong".into(), &"work/cheap".into(), &1.into())
    );
    assert!(shift["shadow_usd"].as_f64() < shift["usd"].as_f64());
    has(rig.ok(&["cost"]), "work/cheap");
}

#[test]
fn work_on_a_limited_account_moves_to_another_and_that_counts_against_no_model() {
    let model = Model::start(|request| match &*request.model {
        "strong" => Reply::raw(429, &[("retry-after", "3600")], json!({ "error": { "message": "later" } })),
        _ => Reply::tool("board_move", json!({ "state": "approval" })),
    });
    let rig = hive(&model, "bindings.'*'.run = ['work/strong', 'spare/other']", |_| {});
    let first = rig.reaches(&rig.add("order", &[]), "approval");
    assert!(first.history.iter().all(|one| !one.text.contains("ended as")), "{first:?}");
    rig.reaches(&rig.add("order", &[]), "approval");
    assert_eq!(models(&rig), ["strong", "other", "other"]);
}

/// The clerk's work is reviewed by an agent that must be of another publisher.
fn reviewed(needs: Value) -> impl FnOnce(&mut Value) {
    move |playbook| {
        playbook["policy"]["enable"]["relaxations"] = true.into();
        playbook["roles"]["critic"] = json!({ "skill": "shop-lead", "capability": "reviewer", "needs": needs });
        let flow = &mut playbook["workflows"]["order"];
        flow["states"]["review"] = json!({ "owner": "critic" });
        flow["transitions"][0]["from"] = "review".into();
        flow["transitions"].as_array_mut().unwrap().push(json!({ "from": "draft", "to": "review" }));
    }
}

fn reviewing() -> Model {
    Model::start(|request| {
        let to = if player::told(request).contains("State: draft") { "review" } else { "approval" };
        Reply::tool("board_move", json!({ "state": to }))
    })
}

#[test]
fn independence_is_of_the_model_that_did_the_work_and_only_a_person_makes_an_exception() {
    let model = reviewing();
    let needs = json!({ "require": { "not_same_publisher_as": "clerk" }, "on_unmet": "ask" });
    let rig = hive(&model, "bindings.'*'.run = 'work/strong'", reviewed(needs));
    let id = rig.add("order", &[]);
    let need = rig.need(NeedKind::Permission, "critic");
    // What the clerk would get now changes nothing about who did this work.
    rig.configure("models.toml", "bindings.'*'.run = 'work/strong'\nbindings.'shop/clerk'.run = 'spare/other'");
    rig.fails(1, &["board", "dispatch", &id]);
    rig.ok(&["approve", &need.id]);
    rig.reaches(&id, "approval");
    rig.reaches(&rig.add("order", &[]), "approval");
    assert_eq!(models(&rig), ["strong", "strong", "other", "strong"]);
}

#[test]
fn a_need_that_is_not_met_blocks_falls_back_or_degrades() {
    let model = reviewing();
    let with = |mut needs: Value| {
        needs["require"] = json!({ "publisher": "nobody" });
        let rig = hive(&model, "bindings.'*'.run = ['work/strong', 'spare/other']", reviewed(needs));
        let id = rig.add("order", &[]);
        (rig, id)
    };
    let (rig, id) = with(json!({}));
    rig.need(NeedKind::Hive, "critic");
    assert_eq!(rig.cell(&id).item.state, "review");

    let (rig, id) = with(json!({ "on_unmet": "fallback", "fallback": [{ "publisher": "zenith" }] }));
    rig.reaches(&id, "approval");
    assert_eq!(models(&rig), ["strong", "other"]);

    let (rig, id) = with(json!({ "on_unmet": "degrade", "degraded_state": "trouble" }));
    rig.reaches(&id, "trouble");
}

#[test]
fn a_run_that_goes_on_after_its_move_is_ended() {
    let model = drafting();
    let rig = hive(&model, "bindings.'*'.run = 'work/cheap'", |_| {});
    rig.reaches(&rig.add("order", &[]), "approval");
    let run = rig.wait(&runs(&rig)[0].name, apiary_protocol::State::Exited);
    assert_eq!(run.result.unwrap().summary, "It moved its item to approval.");
    assert!(model.requests().len() < 100, "it ran on to its limit of steps");
}
