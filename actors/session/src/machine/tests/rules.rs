//! Restarts, reminders, mail, parks and goals, one rule at a time.

use apiary_harness::{AskKind, Failure, FailureKind};
use apiary_protocol::{Finish, NeedKind, Outcome};
use apiary_runtime::Signal;

use super::*;
use crate::prompts::{DOORBELL, PARK};

fn failed(kind: FailureKind) -> Event {
    Event::TurnEnded(Ending::Failed(Failure { kind, message: "the service said no".into() }))
}

fn tool() -> Event {
    Event::ToolCalled { name: "Bash".into(), detail: "make".into() }
}

#[test]
fn restarts_wait_longer_each_time_and_end_with_one_mail_that_has_the_last_error() {
    let mut bench = Bench::program(RestartPolicy::OnFailure);
    let mut waits = Vec::new();
    for _ in 0..5 {
        bench.exit(1);
        waits.push(bench.skip_to_deadline().unwrap_or(0));
        bench.come_up();
    }
    assert!(waits[0] == 0 && waits.is_sorted_by(|a, b| a < b), "{waits:?}");
    bench.exit(1);
    assert_eq!((bench.state(), bench.record.restarts), (State::Failed, 5));
    assert!(matches!(&bench.effects.to_parent[..], [mail] if mail.contains("oh no")));
}

#[test]
fn each_failed_start_has_its_cause_in_the_log() {
    let mut bench = Bench::agent(None);
    bench.event(Event::Broken(Failure { kind: FailureKind::Other, message: "no thread".into() }));
    bench.exit(0);
    assert!(bench.effects.events.contains(&What::ProgramEnded { how: "failed to start: no thread".into() }));
}

#[test]
fn crashes_outside_the_window_are_forgotten() {
    let mut bench = Bench::program(RestartPolicy::Always);
    for _ in 0..20 {
        bench.tick(3_600_000);
        bench.exit(0);
        bench.come_up();
    }
    assert_eq!(bench.state(), State::Running);
}

#[test]
fn a_reboot_costs_no_restart_and_starts_nothing_until_a_person_wakes_it() {
    let mut bench = Bench::program(RestartPolicy::Never);
    bench.boot = "second";
    bench.step(|machine| machine.on_holder_lost(false));
    assert_eq!((bench.state(), bench.skip_to_deadline()), (State::Paused, None));
    bench.order(Order::Wake);
    bench.come_up();
    assert_eq!((bench.state(), bench.record.restarts), (State::Running, 0));
}

#[test]
fn two_turns_of_talk_end_in_a_partial_result_with_the_last_words() {
    let mut bench = Bench::agent(Some("paint the shed"));
    bench.say_and_stop("on it");
    assert!(bench.prompts()[1].contains("paint the shed"));
    bench.say_and_stop("nearly");
    let result = bench.record.result.clone().unwrap();
    assert!(result.outcome == Outcome::Partial && result.summary.ends_with("nearly"));
    assert_eq!(bench.prompts().len(), 2);
}

#[test]
fn an_agent_that_looks_busy_but_never_resolves_is_not_reminded_for_ever() {
    let mut bench = Bench::agent(Some("paint the shed"));
    while bench.record.result.is_none() {
        assert!(bench.prompts().len() <= 11);
        bench.event(tool());
        bench.say_and_stop("more soon");
    }
    assert_eq!(bench.prompts().len(), 11);
}

#[test]
fn an_agent_that_waits_for_a_child_or_an_answer_is_left_in_peace() {
    let mut parent = Bench::agent(Some("delegate"));
    parent.awaited = true;
    parent.say_and_stop("waiting");
    assert_eq!((parent.state(), parent.skip_to_deadline()), (State::Idle, None));

    let mut asker = Bench::agent(Some("ask"));
    asker.order(Order::Question("which?".into()));
    asker.say_and_stop("waiting");
    assert_eq!((asker.state(), asker.prompts().len()), (State::NeedsInput, 1));
}

#[test]
fn a_turn_closes_next_turn_and_a_dialog_closes_steer_too() {
    let mut bench = Bench::agent(Some("work"));
    let open = |bench: &mut Bench| Lane::ALL.map(|lane| bench.step(|machine| machine.is_open(lane)));
    assert_eq!(open(&mut bench), [true, true, false]);
    bench.event(Event::Asked { request: "r".into(), kind: AskKind::Permission, text: "rm".into() });
    assert_eq!(open(&mut bench), [true, false, false]);
}

#[test]
fn an_interrupt_rings_before_prompts_that_were_waiting() {
    let mut bench = Bench::agent(Some("work"));
    bench.order(Order::Send("later".into()));
    bench.mail(Lane::Interrupt);
    assert!(bench.ring(Lane::Interrupt));
    bench.event(Event::TurnEnded(Ending::Interrupted));
    bench.say_and_stop("read");
    assert_eq!(bench.prompts()[1..], [DOORBELL, "later"]);
}

#[test]
fn unread_mail_rings_again_with_growing_pauses_and_then_no_more() {
    let mut bench = Bench::agent(None);
    bench.mail(Lane::NextTurn);
    bench.ring(Lane::NextTurn);
    let waits: Vec<_> = std::iter::from_fn(|| {
        bench.say_and_stop("not now");
        bench.skip_to_deadline()
    })
    .take(10)
    .collect();
    assert_eq!(waits, [10_000, 40_000, 160_000, 640_000]);
}

#[test]
fn a_doorbell_for_mail_that_has_been_rung_for_is_silent() {
    let mut bench = Bench::agent(None);
    bench.mail(Lane::Steer);
    bench.ring(Lane::Steer);
    bench.receive_all();
    bench.ring(Lane::Steer);
    assert_eq!(bench.prompts(), [DOORBELL]);
}

#[test]
fn a_resumed_agent_gets_its_own_note_first() {
    let mut bench = Bench::agent(Some("work"));
    bench.receive_all();
    bench.step(|machine| machine.on_signal(Signal::Park));
    bench.event(Event::TurnEnded(Ending::Interrupted));
    assert_eq!(bench.prompts()[1], PARK);
    bench.say_and_stop("half done");
    bench.exit(143);
    assert_eq!(bench.state(), State::Parked);

    bench.order(Order::Send("and this".into()));
    bench.step(|machine| machine.on_signal(Signal::Resume));
    bench.come_up();
    assert!(bench.prompts()[2].starts_with("[apiary] Your park note:\nhalf done"));
    assert_eq!(bench.record.restarts, 0);
}

#[test]
fn a_note_that_does_not_come_in_time_is_written_from_the_log() {
    let mut bench = Bench::agent(Some("work"));
    bench.event(tool());
    bench.step(|machine| machine.on_signal(Signal::Park));
    bench.event(Event::TurnEnded(Ending::Interrupted));
    assert_eq!(bench.skip_to_deadline(), Some(60_000));
    assert!(bench.record.note.as_ref().unwrap().contains("Bash make"));
}

#[test]
fn a_goal_is_acknowledged_only_on_a_receipt_and_sent_again_without_one() {
    let mut bench = Bench::agent(Some("work"));
    bench.exit(1);
    assert_eq!(bench.record.goal.as_ref().unwrap().acknowledged, 0);
    bench.come_up();
    assert!(bench.prompts()[1].ends_with("revision 1:\nwork"));
    bench.receive_all();
    assert_eq!(bench.record.goal.as_ref().unwrap().acknowledged, 1);
}

#[test]
fn a_failed_login_is_not_retried_and_a_limit_waits_for_its_reset() {
    let mut login = Bench::agent(Some("work"));
    login.event(failed(FailureKind::Login));
    login.exit(143);
    assert_eq!((login.state(), login.skip_to_deadline()), (State::NeedsInput, None));
    assert_eq!(login.record.needs[0].need.kind, NeedKind::Login);

    let mut limit = Bench::agent(Some("work"));
    limit.event(failed(FailureKind::Limited { until_ms: Some(5001) }));
    assert_eq!((limit.state(), limit.skip_to_deadline()), (State::Limited, Some(5000)));
    assert_eq!((limit.state(), limit.record.restarts), (State::Working, 0));
}

#[test]
fn a_result_is_given_once_and_a_new_goal_allows_another() {
    let mut bench = Bench::agent(Some("work"));
    let resolve = || Order::Resolve(Finish { outcome: Outcome::Succeeded, summary: "done".into() });
    bench.order(resolve());
    assert!(bench.step(|machine| machine.obey(resolve())).is_err());
    bench.say_and_stop("bye");
    bench.exit(143);
    assert_eq!((bench.state(), bench.effects.to_parent.len()), (State::Exited, 1));
    bench.order(Order::Goal(Some("more".into())));
    bench.come_up();
    assert!(bench.step(|machine| machine.obey(resolve())).is_err(), "it has not seen the new goal");
    bench.receive_all();
    bench.order(resolve());
    assert_eq!(bench.effects.to_parent.len(), 2);
}

#[test]
fn an_agent_that_has_sent_mail_gets_time_for_the_reply_before_it_is_reminded() {
    let mut bench = Bench::agent(Some("ask the lead"));
    bench.event(Event::ToolCalled { name: "apiary.mail_send".into(), detail: String::new() });
    bench.say_and_stop("waiting");
    assert_eq!((bench.state(), bench.prompts().len()), (State::Idle, 1));
    assert_eq!((bench.skip_to_deadline(), bench.prompts().len()), (Some(900_000), 2));
}

#[test]
fn failed_turns_are_tried_again_with_growing_pauses_and_then_reported_even_with_no_parent() {
    let mut bench = Bench::agent(Some("work"));
    bench.spec.parent = None;
    let waits: Vec<_> = (0..6)
        .map(|_| {
            bench.event(failed(FailureKind::Other));
            bench.skip_to_deadline().unwrap_or(0)
        })
        .collect();
    assert!(waits[..5].is_sorted_by(|a, b| a < b) && bench.prompts().len() == 6, "{waits:?}");
    assert!(matches!(&bench.effects.to_parent[..], [mail] if mail.contains("the service said no")));
}

#[test]
fn a_waiting_prompt_is_given_after_a_result_and_dropped_by_a_stop() {
    let mut bench = Bench::agent(Some("work"));
    bench.order(Order::Send("one more thing".into()));
    bench.order(Order::Resolve(Finish { outcome: Outcome::Succeeded, summary: "done".into() }));
    bench.say_and_stop("done");
    bench.say_and_stop("that too");
    bench.exit(143);
    assert_eq!((bench.state(), &bench.prompts()[1..]), (State::Exited, &["one more thing"][..]));

    let mut bench = Bench::agent(Some("work"));
    bench.order(Order::Send("never mind".into()));
    bench.order(Order::Stop { by: "operator".into(), tell_parent: false });
    assert!(bench.record.agent.waiting.is_empty());
}
