//! Starting and ending the program, and what follows an exit.

use apiary_holder::wire::{Cause, Exit};
use apiary_protocol::limits::cut;
use apiary_protocol::{Finish, NeedKind, Outcome, RestartPolicy, What};
use apiary_runtime::Backoff;

use super::{Estop, Machine};
use crate::record::{Phase, Wanted};
use crate::{launch, prompts};

/// How a run ended, as far as the restart policy cares.
enum End {
    /// We, the emergency stop or the machine's shutdown ended it. That costs no restart.
    Excused,
    Clean,
    /// With an exit status of its own, other than 0.
    Unclean(String),
    /// It could not start, broke its protocol, or lost its holder.
    Broken(String),
}

impl Machine<'_> {
    pub(super) fn start_or_stop(&mut self) {
        let down_for_good = matches!(self.record.wanted, Wanted::Parked | Wanted::Ended { .. });
        (self.record.queued, self.record.awaits_engine) = (false, false);
        match self.record.phase {
            Phase::Starting | Phase::Up if down_for_good || self.world.estop == Estop::Confirmed => self.stop(None),
            Phase::Down if self.record.wanted == Wanted::Running => self.start_if_due(),
            Phase::Down | Phase::Starting | Phase::Up | Phase::Stopping { .. } => {}
        }
        // A parked session keeps its empty holder, and so its secrets and its screen.
        if self.record.phase == Phase::Down && matches!(self.record.wanted, Wanted::Ended { .. }) {
            (self.record.holder, self.record.holder_pid) = (None, None);
        }
    }

    pub(super) fn stop(&mut self, fault: Option<String>) {
        if matches!(self.record.phase, Phase::Starting | Phase::Up) {
            self.record.phase = Phase::Stopping { fault };
        }
    }

    fn start_if_due(&mut self) {
        if self.spec.is_tool() && self.record.may_have_run {
            return self.end(true, Some("it was cut short, and its outcome is unknown".into()));
        }
        let waits = self.record.start_at.is_some_and(|at| at > self.world.now);
        let held = self.world.estop != Estop::Clear || self.record.dormant || self.has_need(NeedKind::Login);
        if waits || held || self.world.adopting {
            return;
        }
        let missing = self.spec.variables.missing(self.world.environment);
        let lost = (!missing.is_empty()).then(|| {
            format!(
                "The value of {} was kept only in memory, and is lost. `keeper resume {}` gives it your shell's.",
                cut(&missing.join(", "), 400),
                self.spec.name
            )
        });
        if self.need_while(NeedKind::Secret, lost) {
            return;
        }
        self.record.start_at = None;
        // Even one that has to wait gets its holder now, so that its secrets outlive the node.
        self.record.holder.get_or_insert_with(|| self.world.boot.into());
        if self.spec.is_headless() && (self.record.agent.asleep || self.is_held_back()) {
            return;
        }
        if let (Some(_), Some(Err(why))) = (self.spec.engine(), &self.world.engine) {
            return self.give_up(format!("cannot be started: {why}"));
        }
        if self.spec.engine().is_some() && self.world.engine.is_none() {
            self.record.awaits_engine = true;
            return;
        }
        if !self.world.seated {
            self.record.queued = true;
            return;
        }
        self.record.run += 1;
        match launch::plan(self.spec, self.record, self.world.environment, self.world.places, false) {
            Ok(launch) => {
                self.record.phase = Phase::Starting;
                self.record.agent.driver = launch.driver;
            }
            Err(error) => self.give_up(format!("cannot be started: {}", error.message)),
        }
    }

    pub(super) fn watch_deadlines(&mut self) {
        if self.world.settled && self.is_due(self.record.agent.ready_by) {
            self.record.agent.ready_by = None;
            self.stop(Some(format!("was not ready within {:?}", self.world.settings.start_timeout)));
        }
        if self.is_due(self.record.agent.quiet_until) {
            self.record.agent.quiet_until = None;
        }
        if self.is_due(self.record.agent.retry_at) {
            self.record.agent.retry_at = None;
        }
    }

    pub(crate) fn on_started(&mut self, run: u64, pid: u32) {
        if run != self.record.run || self.record.phase == Phase::Down || self.record.pid == Some(pid) {
            return;
        }
        self.record.pid = Some(pid);
        self.record.exit_code = None;
        self.tell(What::ProgramStarted { pid });
        if self.record.phase == Phase::Starting {
            self.record.phase = Phase::Up;
            if self.spec.is_agent() {
                // A person may take as long as they like over a harness's first dialogs, and a stand-in waits its turn.
                self.record.agent.ready_by =
                    self.spec.takes_a_seat().then(|| self.after(self.world.settings.start_timeout));
                self.drive(|driver, out| driver.open(out));
            }
        }
    }

    pub(crate) fn on_exit(&mut self, exit: &Exit) {
        if exit.run != self.record.run || self.record.phase == Phase::Down {
            return;
        }
        let (code, how) = match &exit.cause {
            Cause::Code(code) => (Some(*code), format!("exited with status {code}")),
            Cause::Signal(signal) => (Some(128 + signal), format!("was ended by signal {signal}")),
            Cause::NotStarted(why) => (None, format!("did not start: {why}")),
        };
        self.record.may_have_run = true;
        // How a harness takes our own signal says nothing about its work.
        let was_asked = self.spec.is_headless() && self.record.phase == Phase::Stopping { fault: None };
        self.record.exit_code = code.filter(|_| !was_asked);
        let shown = match &self.record.phase {
            Phase::Stopping { fault: Some(fault) } => fault,
            _ if was_asked => "was stopped",
            _ => &how,
        };
        self.tell(What::ProgramEnded { how: shown.into() });
        if !exit.survivors.is_empty() {
            self.notice(format!("these processes could not be ended: {:?}", exit.survivors));
        }
        let hint = self.spec.denial_hint(&exit.last_words).map(|hint| format!("\n{hint}")).unwrap_or_default();
        let told = |how: &str| match exit.last_words.trim() {
            "" => how.to_owned(),
            words => format!("{how}\n{words}{hint}"),
        };
        let end = match (&self.record.phase, code) {
            (Phase::Stopping { fault: Some(fault) }, _) => End::Broken(told(fault)),
            (Phase::Stopping { fault: None }, _) => End::Excused,
            _ if exit.latched => End::Excused,
            // A headless harness never ends by itself.
            (_, Some(_)) if self.spec.is_headless() => End::Broken(told(&how)),
            (_, Some(0)) => End::Clean,
            (_, Some(_)) => End::Unclean(told(&how)),
            (_, None) => End::Broken(how),
        };
        self.run_ended(end);
    }

    /// The holder is gone, and so is all that it started. `orderly` means that it was not killed: either it was told
    /// that the machine is shutting down, or it was never launched.
    pub(crate) fn on_holder_lost(&mut self, orderly: bool) {
        let Some(boot) = self.record.holder.take() else { return };
        let was_seen = self.record.holder_pid.take().is_some();
        self.record.skipping = false;
        self.record.dormant =
            self.record.wanted == Wanted::Running && (boot != self.world.boot || (orderly && was_seen));
        if self.record.phase == Phase::Down {
            return;
        }
        let asked = self.record.phase == Phase::Stopping { fault: None } || self.world.estop != Estop::Clear;
        let excused = orderly || asked || self.record.dormant;
        let how = if self.record.dormant { "went down with the machine" } else { "lost its holder" };
        if was_seen {
            self.record.may_have_run = true;
            self.tell(What::ProgramEnded { how: how.into() });
        }
        self.run_ended(if excused { End::Excused } else { End::Broken(how.into()) });
    }

    pub(crate) fn on_no_holder(&mut self, why: &str) {
        self.record.holder = None;
        let how = format!("did not start: its holder could not be launched: {why}");
        self.tell(What::ProgramEnded { how: how.clone() });
        self.run_ended(End::Broken(how));
    }

    fn run_ended(&mut self, end: End) {
        (self.record.phase, self.record.pid) = (Phase::Down, None);
        self.record.outbox.clear();
        self.forget_run();
        if self.record.wanted != Wanted::Running {
            return self.converse();
        }
        match (end, self.spec.restart) {
            (End::Excused, _) if self.spec.lent.is_some() => self.stop_for_good("its machine", false),
            (End::Excused, _) => {}
            (End::Clean, RestartPolicy::Never | RestartPolicy::OnFailure) => {
                let outcome = if self.spec.is_agent() { Outcome::Partial } else { Outcome::Succeeded };
                self.conclude(outcome, &self.with_last_words("The program exited with status 0."));
                self.end(false, None);
            }
            (End::Unclean(how), RestartPolicy::Never) => {
                self.conclude(Outcome::Failed, &format!("The program {how}"));
                self.end(false, self.spec.denial_hint(&how));
            }
            (End::Broken(how), RestartPolicy::Never) => self.give_up(how),
            (End::Clean, RestartPolicy::Always) => self.restart("exited with status 0"),
            (End::Unclean(how) | End::Broken(how), RestartPolicy::OnFailure | RestartPolicy::Always) => {
                self.restart(&how)
            }
        }
    }

    fn restart(&mut self, how: &str) {
        let (settings, now) = (self.world.settings, self.world.now);
        self.record.crashes.retain(|&at| u128::from(now.saturating_sub(at)) < settings.restart_window.as_millis());
        let nth = self.record.crashes.len() as u32 + 1;
        if nth > settings.restart_limit {
            return self.give_up(format!("was restarted {} times, and then {how}", nth - 1));
        }
        self.record.crashes.push(now);
        self.record.restarts += 1;
        let backoff = Backoff::new(settings.restart_delay, settings.restart_delay_max);
        self.record.start_at = Some(self.after(backoff.delay(nth, self.world.jitter)));
    }

    /// Ends the session as failed. Whoever started it gets one mail, with the last error.
    fn give_up(&mut self, how: String) {
        if self.record.result.is_none() {
            let result = Finish { outcome: Outcome::Failed, summary: format!("The program {how}") };
            self.report(result);
        }
        self.end(true, Some(format!("the program {}", how.lines().next().unwrap_or_default())));
    }

    /// Gives a session that has no result one, if anyone expects it.
    pub(super) fn conclude(&mut self, outcome: Outcome, summary: &str) {
        let result = Finish { outcome, summary: summary.into() };
        if self.record.result.is_none() && (self.record.goal.is_some() || self.spec.parent.is_some()) {
            if self.spec.is_headless() { self.report(result) } else { self.resolve(result) }
        }
    }

    /// A result that the session did not choose. Someone must hear of it: if not its parent, then the operator.
    fn report(&mut self, result: Finish) {
        self.effects.to_parent.push(prompts::result_mail(&result));
        self.effects.trouble = true;
        self.set_result(result);
    }

    pub(super) fn resolve(&mut self, result: Finish) {
        if self.spec.parent.is_some() {
            self.effects.to_parent.push(prompts::result_mail(&result));
        }
        self.set_result(result);
    }

    fn set_result(&mut self, result: Finish) {
        self.tell(What::Resolved { result: result.clone() });
        self.record.result = Some(result);
    }

    pub(super) fn end(&mut self, failed: bool, reason: Option<String>) {
        self.record.wanted = Wanted::Ended { failed, reason };
        self.record.needs.clear();
        (self.record.start_at, self.record.stretch, self.record.dormant) = (None, None, false);
        // They must not turn up in a later, unrelated job.
        self.record.agent.sent.retain(|(_, prompt)| !prompt.is_a_callers());
        self.discard_waiting("it ended");
    }

    pub(super) fn with_last_words(&self, lead: &str) -> String {
        match self.record.agent.last_words.as_str() {
            "" => lead.into(),
            words => format!("{lead} Its last words: {words}"),
        }
    }
}
