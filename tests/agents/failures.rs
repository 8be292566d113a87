//! When the model's service says no.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use apiary_protocol::{Outcome, State};

use super::*;

for_every_harness!(a_usage_limit_is_not_a_crash, a_prompt_whose_request_is_refused_outlives_a_restart,);
// The others wait between their tries for up to a minute.
for_every_harness!([claude codex opencode] a_service_that_keeps_failing_gives_a_failed_result_with_its_error);

fn a_usage_limit_is_not_a_crash(harness: &str) {
    let (limited, reset) = (Arc::new(AtomicBool::new(true)), apiary_protocol::now() / 1000 + 7200);
    let is_limited = limited.clone();
    let model = Model::start(move |request| match is_limited.load(SeqCst) {
        true => Reply::usage_limit(reset),
        false if request.brings("cut short") => resolve("went on"),
        false => by_default(request),
    });
    let mut rig = rig(&model);
    // Shaped like a subscription's token, since only a subscription has limits with a reset.
    rig.env.insert(apiary_rig::KEY.0.into(), "sk-ant-oat01-made-up".into());
    rig.spawn(harness, "bee", &["--goal", "work"]);
    let until = rig.wait("bee", State::Limited).limited_until.unwrap();
    assert_eq!(until.abs_diff(reset * 1000) < 60_000, can(harness, "Reset time"), "{until} and {reset}");
    assert!(rig.ok(&["status"]).contains("limited until"));

    limited.store(false, SeqCst);
    rig.ok(&["resume", "bee"]);
    let bee = rig.wait("bee", State::Exited);
    assert_eq!((&*bee.result.unwrap().summary, bee.restarts), ("went on", 0));
}

fn a_service_that_keeps_failing_gives_a_failed_result_with_its_error(harness: &str) {
    let model = Model::start(|_| Reply::error(500));
    let rig = rig(&model);
    rig.configure("keeper.toml", "restart_limit = 1");
    rig.spawn(harness, "bee", &["--goal", "work"]);
    let bee = rig.wait("bee", State::Exited);
    let result = bee.result.unwrap();
    assert!(result.outcome == Outcome::Failed && result.summary.starts_with("Its turns failed: "), "{result:?}");
    assert_eq!((turns(&rig, "bee").len(), bee.restarts, bee.usage), (2, 0, Usage::default()));
}

fn a_prompt_whose_request_is_refused_outlives_a_restart(harness: &str) {
    let refusing = Arc::new(AtomicBool::new(true));
    let refuses = refusing.clone();
    let model = Model::start(move |request| if refuses.load(SeqCst) { Reply::error(400) } else { by_default(request) });
    let rig = rig(&model);
    rig.configure("keeper.toml", "restart_limit = 100");
    rig.spawn(harness, "bee", &[]);
    rig.ok(&["session", "send", "bee", "the-refused-prompt"]);
    rig.log_with("bee", "turn failed");
    let pid = rig.show("bee").pid;
    rig.ok(&["session", "restart", "bee"]);
    apiary_rig::eventually("another run", || rig.show("bee").pid.filter(|&new| Some(new) != pid));
    refusing.store(false, SeqCst);
    rig.ok(&["session", "send", "bee", "the-next-prompt"]);
    let request = model.wait_for(apiary_rig::PATIENCE, |request| request.brings("the-next-prompt")).unwrap();
    assert!(request.mentions("the-refused-prompt") > 0);
}
