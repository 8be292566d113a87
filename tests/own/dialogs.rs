//! A dialog is the person's to answer, and a harness that does not listen is theirs to look at.

use apiary_os::{Process, Signal};

use super::*;

for_every_harness!(
    no_mail_answers_a_permission_dialog,
    on_an_endpoint_no_mail_answers_a_first_run_dialog,
    a_doorbell_that_is_not_taken_is_flagged_and_not_sent_again,
);

#[track_caller]
fn assert_waits_for_the_person(desk: &Desk, words: &str) {
    desk.until(State::NeedsInput);
    let inbox = desk.rig.inbox();
    assert!(matches!(&inbox[..], [need] if need.kind == NeedKind::Dialog && need.text.contains(words)), "{inbox:?}");
    assert!(desk.rig.fails(2, &["approve", &inbox[0].id]).contains("session attach"));
}

/// Mail in every mode, which a new node then finds waiting too.
fn pester(desk: &Desk) {
    ["next_turn", "steer", "interrupt"].into_iter().for_each(|mode| desk.mail(mode));
    desk.rig.kill_node();
    assert_eq!(desk.until(State::NeedsInput).unread, 3);
}

fn no_mail_answers_a_permission_dialog(harness: &'static Harness) {
    let (desk, file) = (Desk::new(harness), "made");
    let mut terminal = desk.open(&[]);
    submit(&mut terminal, "write-outside");
    let Some(dialog) = harness.permission else { return assert_eq!(desk.turns(1), ["completed"]) };
    terminal.until_shown(dialog);
    assert_waits_for_the_person(&desk, file);
    pester(&desk);
    assert_waits_for_the_person(&desk, file);
    assert!(desk.rig.ok(&["session", "screen", NAME]).contains(dialog));
    assert!(!desk.outside.path().join(file).exists() && desk.model.requests().len() == 1);

    // A harness may ignore keys while a dialog is new.
    eventually("the dialog to take an answer", || {
        terminal.press("\r");
        (!desk.rig.ok(&["session", "screen", NAME]).contains(dialog)).then_some(())
    });
    desk.brought(MAIL);
    assert_eq!(desk.until(State::Idle).unread, 0);
    assert!(desk.rig.inbox().is_empty());
}

fn on_an_endpoint_no_mail_answers_a_first_run_dialog(harness: &'static Harness) {
    let mut desk = Desk::new(harness);
    let rig = std::mem::replace(&mut desk.rig, Rig::new(env!("CARGO_BIN_EXE_keeper")));
    desk.rig = rig.on(&desk.model);
    // Too long for a socket's address.
    let deep = desk.rig.scratch().join("deep".repeat(40));
    std::fs::rename(std::mem::replace(&mut desk.rig.home, deep), &desk.rig.home).unwrap();
    let mut terminal = desk.run(&[]);
    if let Some((dialog, keys)) = harness.first_run {
        terminal.until_shown(dialog);
        assert_waits_for_the_person(&desk, "not said that it is ready");
        pester(&desk);
        assert!(desk.rig.ok(&["session", "screen", NAME]).contains(dialog));
        assert!(
            !desk.rig.events_of(NAME).iter().any(|what| matches!(what, What::StateChanged { state: State::Idle, .. }))
        );
        desk.press_each(&mut terminal, keys);
    } else {
        terminal.until_shown(harness.at_prompt);
        desk.mail("next_turn");
    }
    let request = desk.brought(MAIL);
    assert_eq!((request.key.as_deref(), &*request.model), (Some(apiary_rig::KEY.1), "scripted"));
    desk.until(State::Idle);
    assert!(desk.rig.inbox().is_empty());
    assert!(!desk.rig.work.join(harnesses::SERVER_RAN).exists(), "the person's own settings are not read");
    let found =
        std::process::Command::new("grep").args(["-rlF", &apiary_rig::KEY.1[12..]]).arg(&desk.rig.home).output();
    assert_eq!(String::from_utf8_lossy(&found.unwrap().stdout), "", "no file has a part of the key");
}

fn a_doorbell_that_is_not_taken_is_flagged_and_not_sent_again(harness: &'static Harness) {
    let desk = Desk::new(harness);
    desk.rig.configure("keeper.toml", "ring_again = '2s'");
    let _terminal = desk.open(&[]);
    let program = Process::of(desk.rig.show(NAME).pid.unwrap()).unwrap();
    let all: Vec<_> = program.descendants().into_iter().chain([program]).collect();
    all.iter().for_each(|process| _ = process.signal(Signal::STOP));
    desk.mail("next_turn");
    assert_waits_for_the_person(&desk, "not taken a message");
    desk.mail("steer");
    let prompts = desk.rig.events_of(NAME).into_iter().filter(|what| matches!(what, What::Prompted { .. }));
    assert_eq!((prompts.count(), desk.rig.show(NAME).unread), (1, 2));

    all.iter().for_each(|process| _ = process.signal(Signal::CONT));
    desk.brought(MAIL);
    assert_eq!(desk.until(State::Idle).unread, 0);
    assert!(desk.rig.inbox().is_empty());
}
