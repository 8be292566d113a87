//! A bee's loop: enter, then decide and act until there is a result.
//!
//! It keeps nothing of its own but a cache, so it can be dropped at any await and begun again from the bee's life.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;

use crate::action::{RESOLVE, resolution};
use crate::actor::Worker;
use crate::cell::Visit;
use crate::colony::{Colony, Mode};
use crate::ctx::{Deed, Effects};
use crate::journal::{Fact, NESTING, nests_within};
use crate::life::{Intent, Life};
use crate::{Decision, Error, Event, MindError, Note, Outcome, Recovery, Turn, View};

/// The bad reply, in a row, that blocks a bee.
const BAD_REPLIES: u32 = 3;
/// The identical decision, in a row, from which on it is skipped.
const REPEATS: u32 = 3;
/// How many bytes of a decision a note quotes.
const QUOTED: usize = 160;

/// Why work was dropped.
enum Cut {
    Paused,
    Interrupted,
}

impl Worker {
    pub(crate) async fn live(self: &Arc<Self>) -> Result<(), Error> {
        let Worker { colony, bee, .. } = &**self;
        let mut cached: Option<(Arc<Value>, Box<dyn Visit>)> = None;
        // The step whose action an estop kept from beginning. Any other intent may have been acted on.
        let mut put_off = None;
        loop {
            tokio::task::coop::consume_budget().await;
            let (ended, state, intent) = {
                let life = bee.life();
                (life.result.is_some(), life.state.clone(), life.intent.clone())
            };
            if ended && !bee.is_queen() {
                return Ok(());
            } else if ended {
                bee.until(|life| life.result.is_none().then_some(())).await;
                continue;
            }
            // Before the mode is read, so that a pause either sees this bee at work or is seen by it.
            let busy = colony.count(&bee.busy);
            if !colony.is_running() {
                drop(busy);
                colony.running().await?;
                continue;
            }
            let Some(state) = state else {
                self.enter().await?;
                continue;
            };
            let visit = match cached.take().filter(|(seen, _)| Arc::ptr_eq(seen, &state)) {
                Some((_, visit)) => Ok(visit),
                None => self.room.clone().visit(&state),
            };
            let visit = match visit {
                Ok(visit) => visit,
                Err(error) => {
                    self.end(Outcome::Failed, format!("Its state does not fit its cell: {error}"))?;
                    continue;
                }
            };
            if let Some(intent) = intent {
                let begun = put_off.take() != Some(intent.step);
                self.act(&*visit, intent, begun).await?;
            } else if let Some(intent) = self.decide(&*visit).await? {
                // A park lets the action go ahead: left undone, it would look as if a crash had caught it.
                if is_halted(&colony.mode.borrow()) {
                    put_off = Some(intent.step);
                } else {
                    self.act(&*visit, intent, false).await?;
                }
            }
            cached = Some((state, visit));
        }
    }

    fn end(&self, outcome: Outcome, summary: String) -> Result<(), Error> {
        self.colony.end(&self.bee, outcome, summary)
    }

    /// Runs `work` until the mode is one that `ends` it, or until an interrupt later than `heard`.
    async fn unless_cut<T>(
        &self,
        ends: fn(&Mode) -> bool,
        heard: u32,
        work: impl Future<Output = T>,
    ) -> Result<T, Cut> {
        let is_interrupted = |life: &Life| life.alarm > heard || life.result.is_some();
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.colony.until(|mode| ends(mode).then_some(())) => Err(Cut::Paused),
            () = self.bee.until(|life| is_interrupted(life).then_some(())) => Err(Cut::Interrupted),
        }
    }

    async fn enter(&self) -> Result<(), Error> {
        if let Some(key) = self.room.needs().iter().find(|key| !self.grant.opens(&[key])) {
            return self
                .end(Outcome::Blocked, format!("It lacks the key `{key}`, which `{}` needs.", self.room.name()));
        }
        match self.unless_cut(is_halted, u32::MAX, self.room.enter(self.bee.birth.input.clone())).await {
            Ok(Ok(state)) => {
                self.colony.record(&self.bee, Fact::Entered(Arc::new(state)))?;
                self.colony.emit(&self.bee, Event::Enter(self.room.name()));
                Ok(())
            }
            Ok(Err(error)) => self.end(Outcome::Failed, format!("It could not enter `{}`: {error}", self.room.name())),
            Err(_) => Ok(()),
        }
    }

    /// One decision out of the run's allowance, or the limit that is used up.
    fn reserve(&self) -> Result<Reserved<'_>, String> {
        let Colony { terms, decisions, .. } = &*self.colony;
        {
            let life = self.bee.life();
            if life.bad_replies >= BAD_REPLIES {
                let last = life.log.last().map_or("", |note| &note.text);
                return Err(format!("Its mind gave {BAD_REPLIES} bad replies in a row. The last: {last}"));
            }
            if life.steps_left(terms.max_steps) == 0 {
                return Err(format!("It used up its {} steps.", terms.max_steps));
            }
        }
        for Worker { bee, grant, .. } in std::iter::successors(Some(self), |worker| worker.parent.as_deref()) {
            if let Some(budget) = grant.budget().filter(|&budget| bee.charged.load(Ordering::Relaxed) >= budget) {
                return Err(format!("The budget of {budget} tokens of {} is used up.", bee.birth.id));
            }
        }
        let one_more = |made| (made < terms.max_decisions).then_some(made + 1);
        match decisions.try_update(Ordering::Relaxed, Ordering::Relaxed, one_more) {
            Ok(_) => Ok(Reserved(&self.colony)),
            Err(_) => Err(format!("The run used up its {} decisions.", terms.max_decisions)),
        }
    }

    /// The turn, and how much news it shows.
    fn turn(&self, visit: &dyn Visit) -> (Turn, u32) {
        let (content, actions, ancestors) =
            (visit.show(), visit.cards(&self.grant), self.colony.goals_above(&self.bee));
        let life = self.bee.life();
        let (cell, goal) = (self.room.name().clone(), life.goal.clone());
        let (children, steps_left) = (life.results.clone(), life.steps_left(self.colony.terms.max_steps));
        let view = View { cell, content, ancestors, goal, children, log: life.log.clone(), steps_left };
        let (bee, renderer) = (self.bee.birth.id.clone(), self.colony.terms.renderer.clone());
        (Turn { bee, step: life.steps, grant: self.grant.clone(), view, actions, renderer }, life.heard)
    }

    /// Asks the mind, and returns what it decided once that is synced.
    async fn decide(&self, visit: &dyn Visit) -> Result<Option<Intent>, Error> {
        let (Worker { colony, bee, .. }, host) = (self, &self.colony.terms.host);
        let reserved = match self.reserve() {
            Ok(reserved) => reserved,
            Err(limit) => return self.end(Outcome::Blocked, limit).map(|()| None),
        };
        let (turn, heard) = self.turn(visit);
        let asking = async move {
            host.allow(&turn).await.map_err(|limit| Some((Outcome::Blocked, limit)))?;
            colony.emit(bee, Event::View(&turn));
            match self.mind.ask(&turn).await {
                Ok(Decision { args, usage, .. }) if !nests_within(&args, NESTING) => {
                    Ok(Fact::Misspoke { why: format!("The arguments nest more than {NESTING} levels deep."), usage })
                }
                Ok(decision) => Ok(Fact::Decided { decision: Arc::new(decision), heard }),
                Err(MindError::BadReply { why, usage }) => Ok(Fact::Misspoke { why, usage }),
                Err(MindError::Failed(error)) => Err(match host.mind_failed(&turn.bee, &error).await {
                    Recovery::Fail => Some((Outcome::Failed, format!("Its mind failed: {error}"))),
                    Recovery::Retry => None,
                    Recovery::Park => {
                        colony.set_mode(Mode::Parked);
                        None
                    }
                }),
            }
        };
        let fact = match self.unless_cut(|mode| !matches!(mode, Mode::Running), heard, asking).await {
            Ok(Ok(fact)) => fact,
            Ok(Err(Some((outcome, summary)))) => return self.end(outcome, summary).map(|()| None),
            Ok(Err(None)) | Err(_) => return Ok(None),
        };
        colony.record(bee, fact)?;
        std::mem::forget(reserved);
        colony.sync().await?;
        let intent = bee.life().intent.clone();
        intent.iter().for_each(|intent| colony.emit(bee, Event::Action(&intent.decision)));
        Ok(intent)
    }

    /// Carries out a decision. One that was `begun` before may have had its effect.
    async fn act(self: &Arc<Self>, visit: &dyn Visit, intent: Intent, begun: bool) -> Result<(), Error> {
        let (Intent { decision, step, heard, in_a_row }, bee) = (intent, &self.bee);
        let Decision { action, args, .. } = &*decision;
        let (mut effects, interrupted) = (Effects::default(), bee.life().alarm > heard);
        let done = if action == RESOLVE {
            resolution(args)
                .map(|result| effects.result = Some(result))
                .map_err(|error| format!("bad arguments: {error}"))
        } else if in_a_row >= REPEATS {
            Err("skipped, because you have just done exactly this twice; do something else, or resolve".into())
        } else if begun && (interrupted || !visit.is_repeatable(action) && bee.children_since(step).is_empty()) {
            Err("outcome unknown: it was cut off, and may or may not have had its effect; check before you repeat it"
                .into())
        } else if interrupted {
            Err("not carried out, because mail interrupted it".into())
        } else {
            let deed = Arc::new(Deed::new(self.clone(), step));
            match self.unless_cut(is_halted, heard, visit.act(action, args, &deed)).await {
                Ok(done) => {
                    effects = std::mem::take(&mut *deed.effects());
                    done
                }
                Err(Cut::Interrupted) => Err("outcome unknown: mail interrupted it".into()),
                Err(Cut::Paused) => return Ok(()),
            }
        };
        let Effects { state, mut notes, result, renews } = effects;
        match done {
            Err(why) => notes.push(Note::error(format!("{}: {why}", quote(&decision)))),
            Ok(()) if notes.is_empty() && result.is_none() => notes.push(Note::observed(quote(&decision) + ": done")),
            Ok(()) => {}
        }
        self.colony.abandon_children(bee, step)?;
        self.colony.record(bee, Fact::Acted { state: state.map(Arc::new), notes, result, renews })
    }
}

fn is_halted(mode: &Mode) -> bool {
    matches!(mode, Mode::Estopped | Mode::Over(_))
}

/// A decision as a note names it.
fn quote(Decision { action, args, .. }: &Decision) -> String {
    let mut text = String::with_capacity(action.len() + 32);
    text.push_str(action);
    if args.as_object().is_some_and(|args| !args.is_empty()) {
        let _ = write!(text, " {args}");
    }
    if text.len() > QUOTED {
        text.truncate(text.floor_char_boundary(QUOTED));
        text.push('…');
    }
    text
}

/// A decision under way. Dropping it gives it back to the allowance.
struct Reserved<'a>(&'a Colony);

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.0.decisions.fetch_sub(1, Ordering::Relaxed);
    }
}
