//! Mail, a revised goal, park and estop.

use apiary_bee::{
    Action, BeeId, Decision, Error, Lane, Mail, MemoryJournal, Mind, MindError, NoteKind, Outcome, Run, Skep, Turn,
};

use crate::script::{Gate, Script, act, add, assert_errors, notes, send, soon, tally};

/// A run that has come to the action `wait`.
async fn waiting(script: &Script, wait: Action<i64>, gate: &Gate) -> Run {
    let run = script.skep().run("top").inside(&tally().does(wait), 0).start().await.unwrap();
    gate.reached(1).await;
    run
}

/// Waits at a gate in each decision.
struct Slow(Gate);

impl Mind for Slow {
    async fn decide(&self, turn: &Turn) -> Result<Decision, MindError> {
        self.0.clone().pass().await?;
        Ok(Decision::resolve(Outcome::Succeeded, format!("{} notes", turn.view.log.len())))
    }
}

#[tokio::test]
async fn steer_is_read_at_the_next_decision_and_next_turn_when_the_bee_resolves() {
    let (gate, script) = (Gate::new(), Script::of("top", [act("wait"), add(1)]));
    let run = waiting(&script, gate.action(), &gate).await;
    run.mail(Lane::NextTurn, "later").await.unwrap();
    run.mail(Lane::Steer, "sooner").await.unwrap();
    gate.open();
    assert_errors(&soon(run.finished()).await.unwrap().queen, &[]);
    let read: Vec<_> =
        script.seen("top").iter().map(|seen| ["sooner", "later"].map(|mail| seen.text.contains(mail))).collect();
    assert_eq!(read, [[false, false], [true, false], [true, false], [true, true]]);
}

#[tokio::test]
async fn an_interrupt_drops_the_action_and_ends_the_children_that_it_waits_for() {
    let (gate, script) =
        (Gate::new(), Script::of("top", [send("sub")]).and("sub", [send("leaf")]).and("leaf", [act("wait")]));
    let run = waiting(&script, gate.action(), &gate).await;
    run.mail(Lane::Interrupt, "stop").await.unwrap();
    let queen = soon(run.finished()).await.unwrap().queen;
    assert_errors(&queen, &["mail interrupted it"]);
    let outcomes: Vec<_> = queen.all().map(|bee| bee.result.as_ref().unwrap().outcome).collect();
    assert_eq!(outcomes, [Outcome::Succeeded, Outcome::Failed, Outcome::Failed]);
}

#[tokio::test]
async fn an_interrupt_drops_a_decision_and_steer_puts_off_a_resolve_that_did_not_see_it() {
    for (lane, decisions) in [(Lane::Interrupt, 1), (Lane::Steer, 2)] {
        let gate = Gate::new();
        let run = Skep::new(Slow(gate.clone())).run("top").start().await.unwrap();
        gate.reached(1).await;
        run.mail(lane, "news").await.unwrap();
        gate.reached(2 - decisions).await;
        gate.open();
        let comb = soon(run.finished()).await.unwrap();
        assert_eq!((comb.decisions, comb.result.summary), (decisions.into(), format!("{decisions} notes")));
    }
}

#[tokio::test]
async fn mail_reaches_a_child_at_work_and_no_other_bee() {
    let (gate, script) = (Gate::new(), Script::of("top", [send("sub")]).and("sub", [act("wait")]));
    let run = waiting(&script, gate.action(), &gate).await;
    let child: BeeId = run.queen().children[0].id.clone();
    run.mail_to(&child, Lane::Interrupt, "for you").await.unwrap();
    let queen = soon(run.finished()).await.unwrap().queen;
    assert_eq!((notes(&queen.children[0], NoteKind::Mail), notes(&queen, NoteKind::Mail)), (vec!["for you"], vec![]));
    assert!(matches!(soon(run.mail_to(&child, Lane::Steer, "again")).await, Err(Error::NotAtWork(_))));
}

#[tokio::test]
async fn mail_wakes_a_finished_queen_once_for_each_id_with_fresh_steps() {
    let run = Script::of("top", [add(1)]).run("top").max_steps(2).start().await.unwrap();
    assert_eq!(soon(run.finished()).await.unwrap().decisions, 2);
    for _ in 0..2 {
        run.mail(Lane::NextTurn, Mail { id: Some("m1".into()), text: "more".into() }).await.unwrap();
        let comb = soon(run.finished()).await.unwrap();
        assert_eq!((comb.decisions, comb.result.outcome), (3, Outcome::Succeeded));
    }
}

#[tokio::test]
async fn mail_revives_a_queen_whose_supervisor_gave_up() {
    let mind = |turn: &Turn| Decision::resolve(Outcome::Succeeded, &turn.view.log.last().expect("no notes").text);
    let run = Skep::new(mind).run("top").start().await.unwrap();
    assert_eq!(soon(run.finished()).await.unwrap().result.outcome, Outcome::Failed);
    soon(run.mail(Lane::Steer, "a note")).await.unwrap();
    assert_eq!(soon(run.finished()).await.unwrap().result.summary, "a note");
}

#[tokio::test]
async fn a_revised_goal_is_seen_by_the_queen_and_below_her() {
    let (gate, script) = (Gate::new(), Script::of("top", [send("sub")]).and("sub", [act("wait")]));
    let run = waiting(&script, gate.action(), &gate).await;
    run.revise("new").await.unwrap();
    gate.open();
    assert_eq!(soon(run.finished()).await.unwrap().result.summary, "new");
    assert_eq!(script.seen("sub")[1].view.ancestors.join(""), "new");
}

#[tokio::test]
async fn a_park_drops_a_decision_which_is_then_asked_again_and_counted_once() {
    let gate = Gate::new();
    let run = Skep::new(Slow(gate.clone())).run("top").max_decisions(1).start().await.unwrap();
    gate.reached(1).await;
    soon(run.park()).await.unwrap();
    gate.open();
    assert!(run.is_paused() && run.queen().steps == 0);
    run.resume();
    assert_eq!(soon(run.finished()).await.unwrap().result.outcome, Outcome::Succeeded);
    assert_eq!(gate.further_arrivals(), 1);
}

#[tokio::test]
async fn a_park_lets_actions_finish_so_the_run_goes_on_elsewhere_with_no_outcome_unknown() {
    let (gate, journal) = (Gate::new(), MemoryJournal::default());
    let script = Script::of("top", [send("sub")]).and("sub", [act("wait"), add(1)]);
    let launch = || script.skep().run("top").inside(&tally().does(gate.action()), 0).journal(journal.clone());
    let run = launch().start().await.unwrap();
    gate.reached(1).await;
    let (parked, ()) = soon(async { tokio::join!(biased; run.park(), async { gate.open() }) }).await;
    parked.unwrap();
    assert_eq!((run.queen().children[0].log.len(), script.seen("sub").len()), (1, 1));
    drop(run);
    let queen = soon(launch()).await.unwrap().queen;
    queen.all().for_each(|bee| assert_errors(bee, &[]));
    assert_eq!((gate.further_arrivals(), queen.children[0].steps), (0, 3));
}

#[tokio::test]
async fn an_estop_drops_an_action_which_is_run_again_only_if_it_is_repeatable() {
    for repeatable in [true, false] {
        let (gate, script) = (Gate::new(), Script::of("top", [send("sub")]).and("sub", [act("wait")]));
        let run = waiting(&script, if repeatable { gate.action().repeatable() } else { gate.action() }, &gate).await;
        soon(run.estop()).await.unwrap();
        gate.open();
        run.resume();
        let queen = soon(run.finished()).await.unwrap().queen;
        assert_eq!((queen.children.len(), gate.further_arrivals()), (1, repeatable.into()));
        assert_errors(&queen.children[0], if repeatable { &[] } else { &["outcome unknown"] });
    }
}

#[tokio::test]
async fn a_run_can_start_parked_with_given_keys_and_ancestors() {
    let script = Script::of("top", [send("sub")]);
    let run = script.run("top").keys(["read"]).ancestors(["first", "second"]).parked().start().await.unwrap();
    run.mail(Lane::Steer, "early").await.unwrap();
    run.resume();
    assert_eq!(soon(run.finished()).await.unwrap().queen.children[0].grant.keys(), ["read"]);
    assert!(script.seen("top")[0].text.contains("early"));
    assert_eq!(script.seen("sub")[0].view.ancestors.join(">"), "first>second>top");
}
