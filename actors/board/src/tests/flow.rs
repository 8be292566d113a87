//! Guards, actions, events and limits.

use ErrorKind::Refused;

use super::*;

pub(super) fn sized() -> Value {
    json!({
        "entities": { "job": {
            "estimates": [{ "name": "size", "scale": "fibonacci" }],
            "members": { "type": "job", "max_per_item": 1 },
            "fields": { "velocity": { "type": "number" } }
        } },
        "policy": { "capacity": [{ "container": "job", "dimension": "size", "max": 5 }] }
    })
}

#[test]
fn each_guard_on_the_item_itself_says_what_it_lacks_until_it_has_it() {
    for (guard, lacks, mend) in [
        (json!("description"), "a description", json!({ "description": "Words." })),
        (json!("estimate"), "an estimate of size", json!({ "estimates": { "Size": "3" } })),
        (
            json!({ "guard": "estimates.present", "dimensions": ["size"] }),
            "size",
            json!({ "estimates": { "size": 1 } }),
        ),
        (json!("assignee"), "a role assigned", json!({ "assign": "maker" })),
        (json!("checklist.complete"), "a tick for: Sweep", json!({ "checklist": { "sweep": true } })),
        (json!("outcome.present"), "an outcome", json!({ "outcome": "Done." })),
        (
            json!({ "guard": "fields.present", "fields": ["memo"] }),
            "a value for memo",
            json!({ "fields": { "memo": "x" } }),
        ),
        (json!({ "guard": "field", "name": "cost", "lt": 5 }), "under 5", json!({ "fields": { "cost": 4.99 } })),
        (json!({ "guard": "field", "name": "memo", "in": ["a", "b"] }), "a or b", json!({ "fields": { "memo": "b" } })),
    ] {
        let mut hive = Hive::new(gate("lead", json!([guard]), sized()));
        let job = hive.add(json!({}));
        hive.set(&ann(), &job, json!({ "checklist": { "Sweep": false } })).unwrap();
        refused(hive.go(&ann(), &job, "done"), Refused, lacks);
        hive.set(&ann(), &job, mend).unwrap();
        assert_eq!(hive.go(&ann(), &job, "done").unwrap().state, "done");
    }
}

#[test]
fn each_guard_on_other_items_passes_once_they_have_ended() {
    for (guard, other, link) in [
        (json!("blockers.clear"), json!({}), json!({ "after": { "2": true } })),
        (json!("members.terminal-or-carried"), json!({}), json!({ "members": { "2": true } })),
        (json!("children.terminal"), json!({ "parent": "1" }), json!({})),
        (json!({ "guard": "children.in", "states": ["done"] }), json!({ "parent": "1" }), json!({})),
    ] {
        let mut hive = Hive::new(gate("lead", json!([guard]), sized()));
        let (job, other) = (hive.add(json!({})), hive.add(other));
        hive.set(&ann(), &job, link).unwrap();
        refused(hive.go(&ann(), &job, "done"), Refused, "cannot move job-1");
        assert_eq!(hive.to_judge(), [&*other]);
        hive.go(&ann(), &other, "done").unwrap();
        assert_eq!(hive.to_judge(), [&*job]);
        hive.go(&ann(), &job, "done").unwrap();
    }
}

#[test]
fn a_guard_binds_only_those_it_applies_to() {
    for (scope, binds) in [
        (json!({ "actor": "run" }), [true, false]),
        (json!({ "actor": "human" }), [false, true]),
        (json!({ "own_element": true }), [true, false]),
        (json!({ "except_capability": ["producer"] }), [false, true]),
        (json!({ "role_ends_in": "done" }), [true, false]),
    ] {
        let mut hive = Hive::new(gate("maker", json!([{ "guard": "description", "applies_to": scope }]), json!({})));
        let (one, two) = (hive.add(json!({})), hive.add(json!({})));
        assert_eq!(
            [hive.go(&hive.run("maker", &one), &one, "done").is_err(), hive.go(&ann(), &two, "done").is_err()],
            binds
        );
    }
}

#[test]
fn an_item_from_before_the_rules_needs_no_estimate_where_they_say_so() {
    let mut hive = Hive::new(gate("lead", json!([]), json!({})));
    let old = hive.add(json!({}));
    let playbook = gate("lead", json!([{ "guard": "estimate", "grandfather_legacy": true }]), sized());
    hive.submit(&ann(), Command::Rules { playbook, version: "2".into() }).unwrap();
    let new = hive.add(json!({}));
    assert_eq!((hive.go(&ann(), &old, "done").is_ok(), hive.go(&ann(), &new, "done").is_ok()), (true, false));
}

#[test]
fn members_have_one_open_container_fit_its_capacity_and_give_its_velocity() {
    let states = json!({ "new": { "owner": "lead" }, "done": { "terminal": true } });
    let edges = json!([{ "from": "new", "to": "done", "guards": [{ "guard": "capacity", "dimension": "size" }],
        "actions": [{ "action": "compute.velocity", "dimension": "size" }] }]);
    let mut hive = Hive::new(book(states, edges, sized()));
    let [sprint, next, small, large] = [(); 4].map(|()| hive.add(json!({})));
    hive.set(&ann(), &small, json!({ "estimates": { "size": 2 } })).unwrap();
    hive.set(&ann(), &large, json!({ "estimates": { "size": 5 } })).unwrap();
    hive.set(&ann(), &sprint, json!({ "members": { "3": true, "4": true } })).unwrap();
    refused(hive.set(&ann(), &next, json!({ "members": { "4": true } })), Refused, "already a member of job-1");
    refused(hive.go(&ann(), &sprint, "done"), Refused, "holds 7 of size, over its capacity of 5");
    hive.set(&ann(), &sprint, json!({ "members": { "4": false } })).unwrap();
    hive.go(&ann(), &small, "done").unwrap();
    assert_eq!(hive.go(&ann(), &sprint, "done").unwrap().fields["velocity"], 2);
}

#[test]
fn a_required_field_is_needed_to_go_on_but_not_to_add_or_give_up() {
    let fields = json!({ "memo": { "required": true }, "size": { "type": "integer", "default": 3 } });
    let mut hive = Hive::new(shop(json!({ "entities": { "job": { "fields": fields } },
        "workflows": { "job": { "states": { "new": { "requires": ["description"] } } } } })));
    refused(hive.try_add(&ann(), json!({})), Refused, "--description");
    let job = hive.add(json!({ "description": "Words." }));
    refused(hive.go(&ann(), &job, "making"), Refused, "the required memo");
    assert_eq!(hive.go(&ann(), &job, "dropped not-needed").unwrap().fields["size"], 3);
}

#[test]
fn a_loop_past_its_limit_lands_with_a_person_for_good() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("new");
    let lands = [(); 4].map(|()| {
        hive.advance(&job, "review");
        hive.judge(&ann(), &job, Judgement::ChangesRequested).unwrap();
        hive.go(&queen(), &job, "making").unwrap().state
    });
    assert_eq!(lands, ["making", "making", "stuck", "stuck"]);
}

#[test]
fn a_limits_target_is_entered_under_its_own_guards() {
    let mut hive =
        Hive::new(shop(json!({ "workflows": { "job": { "states": { "stuck": { "requires": ["description"] } } } } })));
    let job = hive.job_in("new");
    let rounds = [(); 3].map(|()| {
        hive.advance(&job, "review");
        hive.judge(&ann(), &job, Judgement::ChangesRequested).unwrap();
        hive.go(&queen(), &job, "making").is_ok()
    });
    assert_eq!(rounds, [true, true, false]);
}

#[test]
fn an_event_in_the_wrong_state_is_kept_until_it_moves_the_item_once() {
    let mut hive = Hive::new(shop(json!({})));
    let (late, early) = (hive.job_in("sent"), hive.job_in("signoff"));
    hive.tick(15 * MINUTE);
    assert_eq!(hive.post(&ann(), &late, "arrived").unwrap().state, "stuck");
    assert_eq!(hive.post(&ann(), &late, "SIGNED").unwrap().state, "done");
    refused(hive.post(&ann(), &late, "signed"), Refused, "too late");
    hive.post(&ann(), &early, "signed").unwrap();
    hive.advance(&early, "sending");
    hive.tool(&early, true, None);
    assert_eq!((hive.state(&early), hive.board.next_due(hive.now, &TimeZone::UTC)), ("underway".into(), None));
}

#[test]
fn the_end_of_the_last_blocker_is_an_edge_and_resumes_the_item_where_it_was() {
    let states = json!({ "new": { "owner": "lead" }, "done": { "terminal": true },
        "parked": { "owner": "lead", "record_source": "from", "clear_on_exit": ["from", "memo"] } });
    let edges = json!([{ "from": "new", "to": "parked" }, { "from": "new", "to": "done" },
        { "from": "parked", "to": "new", "on": { "event": "blockers.terminal" }, "guards": [{ "guard": "field", "name": "from", "is": "new" }] }]);
    let mut hive = Hive::new(book(
        states,
        edges,
        json!({ "entities": { "job": { "fields": { "from": { "type": "string" } } } } }),
    ));
    let (one, two) = (hive.add(json!({})), hive.add(json!({})));
    let job = hive.add(json!({ "after": [one, two], "fields": { "memo": "why" } }));
    assert_eq!(hive.go(&ann(), &job, "parked").unwrap().fields["from"], "new");
    refused(hive.set(&ann(), &job, json!({ "fields": { "from": "done" } })), Refused, "only the kernel");
    hive.go(&ann(), &one, "done").unwrap();
    assert_eq!(hive.state(&job), "parked");
    hive.go(&ann(), &two, "done").unwrap();
    assert_eq!((hive.state(&job), hive.board.item(&job).unwrap().fields.len()), ("new".into(), 0));
    assert_eq!(hive.go(&ann(), &job, "parked").unwrap().state, "parked");
}

#[test]
fn a_join_is_a_level_and_tells_failed_children_from_done_ones() {
    let states = json!({ "new": { "owner": "lead" }, "joining": { "owner": "lead" }, "done": { "terminal": true }, "lost": { "terminal": true } });
    let on = json!({ "event": "children.changed" });
    let edges = json!([{ "from": "new", "to": "joining" }, { "from": "new", "to": "lost" }, { "from": "new", "to": "done" },
        { "from": "joining", "to": "lost", "on": on, "guards": [{ "guard": "children.any-in", "states": ["lost"] }] },
        { "from": "joining", "to": "done", "on": on, "guards": ["children.terminal"] }]);
    let mut hive = Hive::new(book(states, edges, json!({})));
    for (end, early) in [("done", true), ("lost", true), ("done", false), ("lost", false)] {
        let parent = hive.add(json!({}));
        let mut moves = [(hive.add(json!({ "parent": parent })), end), (parent.clone(), "joining")];
        moves.rotate_left(usize::from(!early));
        moves.iter().for_each(|(id, to)| drop(hive.go(&ann(), id, to).unwrap()));
        assert_eq!(hive.state(&parent), end);
    }
}

#[test]
fn automatic_moves_that_never_end_are_escalated() {
    let states = json!({ "new": { "owner": "lead" }, "spin": { "owner": "lead" }, "done": { "terminal": true } });
    let edges = json!([{ "from": "new", "to": "spin" }, { "from": "spin", "to": "spin", "on": { "event": "children.changed" } }, { "from": "spin", "to": "done" }]);
    let mut hive = Hive::new(book(states, edges, json!({})));
    let job = hive.add(json!({}));
    hive.go(&ann(), &job, "spin").unwrap();
    assert!(hive.board.escalated().next().unwrap().1.contains("loop"));
}

#[test]
fn limits_count_items_hold_automatic_moves_and_never_an_escalation() {
    let wip = json!({ "per_state": { "sent": 1, "stuck": 1 }, "per_role": { "maker": 1 }, "board": 4 });
    let mut hive = Hive::new(shop(json!({ "policy": { "wip": wip } })));
    let [first, second, failing, making] = ["sent", "sending", "sending", "making"].map(|state| hive.job_in(state));
    let fifth = hive.job_in("new");
    refused(hive.go(&ann(), &fifth, "making"), Refused, "wip_limit_reached: the role maker");
    hive.advance(&making, "review");
    refused(hive.go(&ann(), &fifth, "making"), Refused, "wip_limit_reached: the board");
    hive.tool(&second, true, None);
    hive.tool(&failing, false, None);
    assert_eq!((hive.state(&second), hive.wanted("sender")), ("sending".into(), vec![]));
    hive.tick(15 * MINUTE);
    assert_eq!([first, second, failing].map(|id| hive.state(&id)), ["stuck", "sent", "stuck"]);
}

#[test]
fn actions_create_assign_record_notify_and_escalate() {
    let states = json!({ "new": { "owner": "critic" }, "next": { "owner": "critic" }, "done": { "terminal": true } });
    let actions = json!(["spawn.owner", "assign", "notify", "escalate", { "action": "record.verdict", "is": "accepted" },
        { "action": "create", "type": "job", "per": "parts", "fields": { "memo": "$item" } }]);
    let edges = json!([{ "from": "new", "to": "next", "actions": actions },
        { "from": "next", "to": "done", "guards": ["assignee", { "guard": "verdict", "is": "accepted" }] }]);
    let mut hive = Hive::new(book(
        states,
        edges,
        json!({ "entities": { "job": { "fields": { "parts": { "type": "list", "of": "string" } } } } }),
    ));
    let job = hive.add(json!({ "fields": { "parts": "milk, oats" } }));
    hive.go(&hive.run("critic", &job), &job, "next").unwrap();
    let cell = hive.board.show(&ann(), &job).unwrap();
    assert_eq!(cell.children.iter().map(|child| &child.fields["memo"]).collect::<Vec<_>>(), ["milk", "oats"]);
    assert!(cell.escalated.is_some() && cell.history.iter().any(|line| line.kind == "verdict"));
    assert_eq!(cell.exits[0].unmet, ["it needs the verdict accepted, given in this state"]);
    assert_eq!(hive.log.last().unwrap().notices().len(), 2);
}

/// A seller that hands bills to the books, which keep them in folders.
pub(super) fn seller(bound: bool) -> Arc<Playbook> {
    let fields = json!({ "cost": { "type": "money", "currency": "EUR" }, "memo": { "type": "text" } });
    let returned = |to: &str, result: &str| json!({ "from": "billing", "to": to, "on": { "event": "process.returned" }, "guards": [{ "guard": "process.result", "in": [result] }] });
    let seller = json!({ "name": "seller", "root": "lead",
        "slots": { "accounts": { "kind": "process" }, "bill": { "requires": { "terminal": ["paid", "void"] } } },
        "roles": { "lead": { "skill": "lead", "capability": "orchestrator" }, "office": { "kind": "process", "process": "accounts" } },
        "entities": { "job": { "root": true, "workflow": "job", "fields": { "cost": fields["cost"], "memo": { "type": "string" }, "bill": { "type": "ref", "ref": "bill" } } } },
        "workflows": { "job": { "initial": "new",
            "states": { "new": { "owner": "lead" }, "billing": { "owner": "office" }, "done": { "terminal": true } },
            "transitions": [returned("done", "paid"), returned("new", "void"),
                { "from": "new", "to": "billing", "actions": [{ "action": "handoff", "to": "office", "create": "bill", "link_field": "bill" }] },
                { "from": "new", "to": "done", "actions": [{ "action": "handoff", "to": "office", "create": "bill", "from_outcome": "extras" }] }] } } });
    let books = json!({ "name": "books", "root": "clerk", "roles": { "clerk": { "skill": "clerk", "capability": "orchestrator" } },
        "entities": { "folder": { "root": true, "contains": ["bill"], "workflow": "folder", "derived_status": true },
            "bill": { "parents": ["folder"], "workflow": "bill", "fields": fields } },
        "workflows": {
            "folder": { "initial": "empty", "states": { "empty": { "owner": "clerk" }, "busy": { "owner": "clerk" }, "shut": { "terminal": true } }, "transitions": [] },
            "bill": { "initial": "due", "states": { "due": { "owner": "clerk" }, "paid": { "terminal": true }, "void": { "terminal": true } },
                "transitions": [{ "from": "due", "to": "paid" }, { "from": "due", "to": "void" }] } } });
    let project = json!({ "uses": ["seller", "books"], "root": "lead", "bind": { "seller.accounts": "books", "seller.bill": "bill" } });
    if bound { load(&project, &[seller, books]) } else { load(&seller, &[]) }
}

#[test]
fn a_hand_off_is_placed_linked_and_returns_with_each_end() {
    let mut hive = Hive::new(seller(true));
    let job = hive.add(json!({ "fields": { "cost": 7, "memo": "of another type there" } }));
    assert_eq!(hive.go(&queen(), &job, "billing").unwrap().fields["bill"], "bill-3");
    let bill = hive.board.item("bill-3").unwrap();
    assert_eq!((bill.parent.unwrap(), json!(bill.fields)), ("folder-2".into(), json!({ "cost": 7 })));
    hive.go(&queen(), "3", "void").unwrap();
    assert_eq!(hive.state(&job), "new");
    assert_eq!(hive.go(&queen(), &job, "billing").unwrap().state, "billing");
    hive.go(&queen(), "bill-5", "paid").unwrap();
    assert_eq!(hive.state(&job), "done");

    let mut unbound = Hive::new(seller(false));
    let job = unbound.add(json!({}));
    refused(unbound.go(&ann(), &job, "billing"), Refused, "the slot seller.accounts is unbound");
}

#[test]
fn an_outcome_lists_what_is_handed_off() {
    for outcome in
        ["Fine.\r\n\r\n## Extras:\r\n- Ink\r\n2. Tape\r\nThe end.", r#"{"extras": ["Ink", {"title": "Tape"}]}"#]
    {
        let mut hive = Hive::new(seller(true));
        let job = hive.add(json!({}));
        hive.set(&ann(), &job, json!({ "outcome": outcome })).unwrap();
        hive.go(&ann(), &job, "done").unwrap();
        let titles: Vec<String> =
            hive.board.show(&ann(), "folder-2").unwrap().children.into_iter().map(|bill| bill.title).collect();
        assert_eq!(titles, ["Ink", "Tape"]);
    }
}

#[test]
fn a_derived_status_follows_the_children_but_not_while_blocked() {
    let mut hive = Hive::new(seller(true));
    refused(hive.try_add(&ann(), json!({ "type": "bill" })), ErrorKind::Usage, "add one first");
    let folder = hive.add(json!({ "type": "folder" }));
    let [one, two] = [(); 2].map(|()| hive.add(json!({ "type": "bill" })));
    hive.go(&ann(), &one, "paid").unwrap();
    assert_eq!(hive.state(&folder), "busy");
    let blocker = hive.add(json!({}));
    hive.set(&ann(), &folder, json!({ "after": { &blocker: true } })).unwrap();
    hive.go(&ann(), &two, "void").unwrap();
    assert_eq!(hive.state(&folder), "busy");
    hive.go(&ann(), &blocker, "done").unwrap();
    assert_eq!(hive.state(&folder), "shut");
    hive.add(json!({ "type": "bill", "parent": folder }));
    assert_eq!(hive.state(&folder), "busy");
    hive.add(json!({ "type": "folder" }));
    refused(hive.try_add(&ann(), json!({ "type": "bill" })), ErrorKind::Usage, "--parent: folder-1, folder-6");
}
