//! Who may do what, and evidence that has gone stale.

use ErrorKind::{Failed, Refused, Usage};

use super::*;

#[test]
fn no_agent_leaves_a_persons_state_approves_or_posts_an_event() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("signoff");
    hive.approve(&ann(), &job).unwrap();
    for agent in [queen(), hive.run("maker", &job), hive.run("boss", &job), Actor::Reader { name: "r".into() }] {
        refused(hive.go(&agent, &job, "sending"), Refused, "");
        refused(hive.go(&agent, &job, "dropped too-dear"), Refused, "");
        refused(hive.judge(&agent, &job, Judgement::ChangesRequested), Refused, "");
        refused(hive.approve(&agent, &job), Refused, "only a person");
        refused(hive.post(&agent, &job, "signed"), Refused, "only a person");
        refused(
            hive.submit(&agent, Command::Relax { item: job.clone(), role: "critic".into() }),
            Refused,
            "only a person",
        );
        refused(
            hive.submit(&agent, Command::Rules { playbook: shop(json!({})), version: "2".into() }),
            Refused,
            "only a person",
        );
    }
    assert!(hive.board.show(&queen(), &job).unwrap().exits.is_empty());
    assert_eq!(hive.board.show(&ann(), &job).unwrap().exits.len(), 3);
}

#[test]
fn only_the_kernel_gives_a_tools_result_and_a_person_may_override_it() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("sending");
    let ended = Command::ToolEnded {
        item: job.clone(),
        entry: 5,
        role: String::new(),
        passed: true,
        reason: None,
        output: String::new(),
    };
    for actor in [ann(), queen(), hive.run("sender", &job)] {
        refused(hive.post(&actor, &job, "Tool.Passed"), Refused, "only the kernel");
        refused(hive.submit(&actor, ended.clone()), Refused, "only the kernel");
    }
    refused(hive.go(&ann(), &job, "sent"), Refused, "only on tool.passed");
    refused(hive.go(&queen(), &job, "dropped not-needed"), Refused, "a tool");
    hive.go(&ann(), &job, "dropped Not_Needed").unwrap();
    let last = hive.board.show(&ann(), &job).unwrap().history.pop().unwrap();
    assert_eq!(last.text, "sending -> dropped (not-needed; an override)");
    assert_eq!(hive.submit(&Actor::Kernel, ended).unwrap().operation, None);
}

#[test]
fn a_tool_that_the_project_has_not_enabled_cannot_be_reached() {
    let mut hive = Hive::new(shop(json!({ "policy": { "enable": { "tools": [] } } })));
    let job = hive.job_in("signoff");
    refused(hive.settle(&job, Answer::Approve), Refused, "the tool send is not enabled");
}

#[test]
fn last_rounds_outcome_verdict_and_approval_move_nothing() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("signoff");
    hive.approve(&ann(), &job).unwrap();
    assert_eq!(hive.settle(&job, Answer::Reject(Some("Too plain.".into()))).unwrap().state, "making");
    refused(hive.go(&ann(), &job, "review"), Refused, "an outcome");
    hive.advance(&job, "review");
    refused(hive.go(&ann(), &job, "signoff"), Refused, "the verdict accepted");
    hive.advance(&job, "signoff");
    refused(hive.go(&ann(), &job, "sending"), Refused, "the approval of boss");
    hive.advance(&job, "sent");
    hive.tick(15 * MINUTE);
    refused(hive.go(&ann(), &job, "sending"), Refused, "the approval of boss");
}

#[test]
fn an_approval_is_of_the_values_and_a_tool_gets_those() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("signoff");
    assert_eq!(hive.approve(&ann(), &job).unwrap().state, "signoff");
    hive.set(&queen(), &job, json!({ "fields": { "memo": "Another supplier" } })).unwrap();
    refused(hive.go(&ann(), &job, "sending"), Refused, "approval");
    hive.approve(&ann(), &job).unwrap();
    hive.set(&queen(), &job, json!({ "fields": { "cost": "100.00" } })).unwrap();
    hive.go(&ann(), &job, "sending").unwrap();
    hive.set(&queen(), &job, json!({ "title": "Other", "fields": { "cost": 9000, "memo": null } })).unwrap();
    let input = hive.board.tool_input(&job);
    assert_eq!(input["title"], "A job");
    assert_eq!(input["fields"], json!({ "cost": 100, "memo": "Another supplier" }));
    assert_eq!((&input["tool"], &input["entry_key"]), (&json!("send"), &json!("job-1:5")));
}

#[test]
fn a_quorum_of_two_cannot_be_met_by_the_operator() {
    let mut hive = Hive::new(gate("boss", json!([{ "guard": "approvals", "role": "boss", "min": 2 }]), json!({})));
    let job = hive.add(json!({}));
    hive.approve(&ann(), &job).unwrap();
    hive.approve(&Actor::Human { name: "ben".into() }, &job).unwrap();
    refused(hive.go(&ann(), &job, "done"), Refused, "no roster");
}

#[test]
fn a_run_keeps_to_its_item_its_entry_and_the_fields_that_route_nothing() {
    let mut hive = Hive::new(shop(json!({})));
    let (job, other) = (hive.job_in("making"), hive.job_in("making"));
    let run = hive.run("maker", &job);
    refused(hive.set(&run, &job, json!({ "fields": { "cost": 1 } })), Refused, "no run may write");
    refused(hive.try_add(&run, json!({ "fields": { "cost": 1 } })), Refused, "no run may write");
    refused(hive.set(&run, &other, json!({ "title": "Mine" })), Refused, "may not change job-2");
    refused(hive.go(&run, &other, "review"), Refused, "may not change job-2");
    refused(hive.try_add(&run, json!({ "parent": other })), Refused, "only under job-1");
    refused(hive.set(&run, &job, json!({ "after": { "job-2": false } })), Refused, "drop a dependency");
    refused(hive.judge(&run, &job, Judgement::Accepted), Refused, "only a reviewer");
    let child = hive.try_add(&run, json!({})).unwrap();
    assert_eq!(child.parent.as_ref(), Some(&job));
    hive.set(&run, &child.id, json!({ "title": "A part" })).unwrap();
    hive.set(&run, &job, json!({ "fields": { "Memo": "x" }, "outcome": "Made." })).unwrap();
    hive.go(&run, &job, "review").unwrap();
    let seq = hive.board.seq();
    hive.go(&run, &job, "review").unwrap();
    hive.go(&ann(), &job, "Review").unwrap();
    assert_eq!(hive.board.seq(), seq);
    refused(hive.set(&run, &job, json!({ "title": "Late" })), Refused, "moved on");
    assert_eq!((hive.board.moved_by(&job, 2), hive.board.moved_by(&job, 3)), (Some(run.name()), None));
}

#[test]
fn only_a_person_reopens_what_a_person_began() {
    for (first, allowed) in [("boss", false), ("lead", true)] {
        let states = json!({ "new": { "owner": first }, "done": { "terminal": true } });
        let edges = json!([{ "from": "new", "to": "done" }, { "from": "done", "to": "new", "reopen": true }]);
        let mut hive = Hive::new(book(states, edges, json!({})));
        let job = hive.add(json!({}));
        hive.go(&ann(), &job, "done").unwrap();
        assert_eq!(hive.go(&queen(), &job, "new").is_ok(), allowed);
        assert_eq!(hive.go(&ann(), &job, "new").unwrap().state, "new");
    }
}

#[test]
fn an_assignment_chooses_the_owner_and_takes_nothing_from_a_person() {
    let choice = json!({ "one_of": ["maker", "boss"], "by": "assignment.role" });
    let states = json!({ "new": { "owner": "lead" }, "doing": { "owner": choice }, "done": { "terminal": true } });
    let edges = json!([{ "from": "new", "to": "doing", "guards": ["assignee"] }, { "from": "doing", "to": "done" }]);
    let mut hive = Hive::new(book(states, edges, json!({})));
    let job = hive.add(json!({}));
    refused(hive.go(&queen(), &job, "doing"), Refused, "assigned");
    hive.set(&queen(), &job, json!({ "assign": "critic" })).unwrap();
    assert_eq!(hive.go(&queen(), &job, "doing").unwrap().owner.unwrap(), "lead");
    assert_eq!(hive.set(&queen(), &job, json!({ "assign": "boss" })).unwrap().owner.unwrap(), "boss");
    refused(hive.set(&queen(), &job, json!({ "assign": "maker" })), Refused, "a person");
}

#[test]
fn ids_and_names_are_read_as_people_type_them() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.add(json!({ "type": "JOB", "title": "\u{feff} Two\r\nlines ", "fields": { "COST": " 12.50 EUR" } }));
    for typed in ["JOB-1", "1", "#1", " job-1\r\n"] {
        let item = hive.board.item(typed).unwrap();
        assert_eq!((&*item.title, &item.fields["cost"]), ("Two lines", &json!(12.5)));
    }
    refused(hive.board.item("task-1"), Failed, "did you mean `job-1`");
    refused(hive.board.item("0"), Failed, "no item");
    refused(hive.go(&ann(), &job, "makng"), Usage, "did you mean `making`");
    refused(hive.go(&ann(), &job, "dropped"), Usage, "not-needed, too-dear");
    refused(hive.set(&ann(), &job, json!({ "title": "New", "fields": { "cost": "dear" } })), Usage, "the field cost");
    refused(hive.set(&ann(), &job, json!({ "title": "New", "revision": 7 })), Refused, "at revision 1");
}

#[test]
fn the_inbox_takes_the_one_move_that_an_answer_means() {
    let mut hive = Hive::new(shop(json!({})));
    let job = hive.job_in("signoff");
    assert_eq!(hive.settle(&job, Answer::Text("Is it urgent?".into())).unwrap().state, "signoff");
    assert_eq!(hive.settle(&job, Answer::Approve).unwrap().state, "sending");
    hive.tool(&job, false, None);
    let stale = Command::Settle { item: job.clone(), entry: 4, answer: Answer::Approve };
    refused(hive.submit(&ann(), stale), Refused, "moved on");
    refused(
        hive.settle(&job, Answer::Reject(None)),
        Usage,
        "keeper board move job-1 dropped --resolution <not-needed|too-dear>",
    );
    assert_eq!(hive.settle(&job, Answer::Text("Making".into())).unwrap().state, "making");
    hive.advance(&job, "signoff");
    assert_eq!(hive.settle(&job, Answer::Reject(Some("too dear".into()))).unwrap().resolution.unwrap(), "too-dear");
}

#[test]
fn an_approval_in_an_agents_state_is_asked_of_its_person() {
    let mut hive = Hive::new(gate("lead", json!([{ "guard": "approvals", "role": "boss", "min": 1 }]), json!({})));
    let (yes, no) = (hive.add(json!({})), hive.add(json!({})));
    assert_eq!((hive.wanted("boss").len(), hive.to_judge().len()), (2, 0));
    assert_eq!(hive.settle(&yes, Answer::Approve).unwrap().state, "done");
    hive.settle(&no, Answer::Reject(None)).unwrap();
    assert_eq!((hive.wanted("boss"), hive.to_judge()), (vec![], vec![no]));
}

#[test]
fn a_new_version_migrates_items_or_is_refused_and_voids_only_approvals_whose_terms_change() {
    let mut hive = Hive::new(shop(json!({})));
    let (job, other) = (hive.job_in("signoff"), hive.job_in("signoff"));
    let adopt = |hive: &mut Hive, playbook, version: &str| {
        hive.submit(&ann(), Command::Rules { playbook, version: version.into() })
    };
    assert_eq!(adopt(&mut hive, shop(json!({})), "1").unwrap().operation, None);
    hive.approve(&ann(), &job).unwrap();
    hive.approve(&ann(), &other).unwrap();
    adopt(&mut hive, shop(json!({ "policy": { "wip": { "board": 9 } } })), "2").unwrap();
    hive.go(&ann(), &other, "sending").unwrap();
    adopt(&mut hive, shop(json!({ "people": { "bosses": { "principals": ["op:eve@shop"] } } })), "3").unwrap();
    refused(hive.go(&ann(), &job, "sending"), Refused, "approval");
    refused(adopt(&mut hive, gate("lead", json!([]), json!({})), "4"), Refused, "job-1 in signoff, job-2 in sending");
    let mapped = gate(
        "lead",
        json!([]),
        json!({ "workflows": { "job": { "migrations": { "signoff": "new", "sending": "done" } } } }),
    );
    assert_eq!(
        hive.board.migrations(&mapped).unwrap(),
        ["job-1 goes from signoff to new", "job-2 goes from sending to done"]
    );
    adopt(&mut hive, mapped, "4").unwrap();
    assert_eq!((hive.to_judge(), hive.board.counts(), hive.board.version()), (vec![job], (1, 2), "4"));
}

#[test]
fn a_run_reaches_its_parents_members_only_where_its_exit_asks_for_that() {
    let guards = json!([{ "guard": "estimates.present", "scope": "parent-members" }, { "guard": "capacity", "dimension": "size", "scope": "parent" }]);
    let mut hive = Hive::new(gate("maker", guards, flow::sized()));
    let (sprint, story) = (hive.add(json!({})), hive.add(json!({})));
    let planning = hive.add(json!({ "parent": sprint }));
    let (run, estimate) = (hive.run("maker", &planning), json!({ "estimates": { "size": 3 } }));
    refused(hive.set(&run, &story, estimate.clone()), Refused, "may not change");
    refused(hive.set(&run, &sprint, json!({ "title": "Mine" })), Refused, "may not change");
    hive.set(&run, &sprint, json!({ "members": { &story: true } })).unwrap();
    refused(hive.go(&run, &planning, "done"), Refused, "an estimate for job-2");
    hive.set(&run, &story, estimate).unwrap();
    hive.go(&run, &planning, "done").unwrap();
}
