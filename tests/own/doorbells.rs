//! Mail and goals reach the agent, and leave the person's draft alone.

use super::*;

for_every_harness!(
    next_turn_waits_for_the_turn_and_a_dead_node_loses_nothing,
    steer_joins_the_running_turn,
    a_draft_outlives_a_doorbell_an_interrupt_and_a_detach,
    a_goal_is_acknowledged_on_the_harnesss_own_proof,
    a_turn_that_the_person_cuts_short_ends_and_mail_still_wakes_it,
);

fn next_turn_waits_for_the_turn_and_a_dead_node_loses_nothing(harness: &'static Harness) {
    let desk = Desk::new(harness);
    let mut terminal = desk.busy();
    let pid = desk.rig.show(NAME).pid;
    desk.mail("next_turn");
    assert_eq!(desk.rig.mail(NAME)[0].state, MailState::Queued);

    // With its heart gone too, no node runs until the next command.
    [apiary_custody::Role::Heart, apiary_custody::Role::Node]
        .map(|role| desk.rig.process(role))
        .iter()
        .for_each(apiary_rig::kill);
    desk.end_errand();
    assert!(!desk.brought(ERRAND_OVER).brings(DOORBELL));
    terminal.until_shown("the-reply");
    submit(&mut terminal, "with-no-node");
    desk.brought("with-no-node");

    desk.rig.ok(&["up"]);
    assert_eq!(desk.brought(MAIL).mentions(DOORBELL), 1);
    let session = desk.until(State::Idle);
    assert_eq!((session.pid, session.unread, session.terminal), (pid, 0, true));
    assert!(desk.rig.log(NAME).contains(ERRAND_OVER));
    desk.assert_usage_is_what_the_model_reported();
}

fn steer_joins_the_running_turn(harness: &'static Harness) {
    let desk = Desk::new(harness);
    let _terminal = desk.busy();
    desk.mail("steer");
    eventually("the doorbell to go out", || (desk.rig.mail(NAME)[0].state == MailState::Rung).then_some(()));
    desk.end_errand();
    assert_eq!(desk.brought(MAIL).mentions(ERRAND_OVER), 1, "the tool ran to its end");
    assert_eq!(desk.turns(1), ["completed"]);
    assert_eq!(desk.model.requests().pop().unwrap().mentions(DOORBELL), 1);
}

fn a_draft_outlives_a_doorbell_an_interrupt_and_a_detach(harness: &'static Harness) {
    let desk = Desk::new(harness);
    let mut terminal = desk.busy();
    type_in(&mut terminal, "please fix thé");
    desk.mail("interrupt");
    assert_eq!(desk.brought(MAIL).mentions(ERRAND_OVER), 0);
    assert_eq!(desk.turns(2), ["interrupted", "completed"]);

    type_in(&mut terminal, "  leaking");
    terminal.press(pty::DETACH);
    assert_eq!(terminal.finish(), 0);
    desk.mail("next_turn");
    assert_eq!(desk.turns(3).len(), 3);
    assert!(desk.rig.ok(&["session", "screen", NAME]).contains("please fix thé  leaking"));
    assert!(desk.model.requests().iter().all(|request| request.mentions("please fix") == 0));

    let mut terminal = Terminal::open(&desk.rig, SIZE, &["session", "attach", NAME]);
    terminal.until_shown("leaking");
    submit(&mut terminal, " tap");
    let request = desk.brought("please fix");
    let whole = |entry: &Entry| matches!(entry, Entry::User(text) if text == "please fix thé  leaking tap");
    assert!(request.news().iter().any(whole), "{:?}", request.news());
}

fn a_goal_is_acknowledged_on_the_harnesss_own_proof(harness: &'static Harness) {
    let desk = Desk::new(harness);
    let _terminal = desk.run(&["--goal", "run-the-errand"]);
    let acknowledged = || desk.rig.show(NAME).goal.unwrap().acknowledged;
    eventually("the tool to run", || desk.rig.work.join("begun").exists().then_some(()));
    eventually("the first revision to be taken", || (acknowledged() == 1).then_some(()));
    assert!(desk.model.requests()[0].offers("mcp__apiary__resolve"));

    desk.rig.ok(&["session", "goal", NAME, "now-resolve"]);
    assert_eq!(acknowledged(), 1, "the tool still runs");
    desk.end_errand();
    assert_eq!(desk.turns(1), ["completed"]);
    let session = desk.rig.show(NAME);
    assert_eq!((acknowledged(), session.result.unwrap().summary.as_str()), (2, "resolved"));
    assert!(session.pid.is_some(), "a result does not end a person's session");
}

fn a_turn_that_the_person_cuts_short_ends_and_mail_still_wakes_it(harness: &'static Harness) {
    let desk = Desk::new(harness);
    let mut terminal = desk.busy();
    terminal.press("\x1b");
    // Keys wait behind output that the terminal has not read, and a harness at work may draw a lot.
    eventually("the key to land", || {
        terminal.until_shown("");
        (desk.rig.show(NAME).state != State::Working).then_some(())
    });
    assert_eq!(desk.turns(1), ["interrupted"]);
    desk.mail("next_turn");
    desk.brought(MAIL);
}
