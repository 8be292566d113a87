//! What an action is given. Its changes to the bee are recorded together when it returns, or not at all.

use std::any::Any;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;
use serde_json::Value;

use crate::actor::Worker;
use crate::cell::Room;
use crate::journal::stored;
use crate::{BeeId, Cell, Fault, Finish, Grant, Note, Outcome, Spawn, State, lock};

/// One attempt at one action.
pub(crate) struct Deed {
    pub(crate) worker: Arc<Worker>,
    pub(crate) grant: Arc<Grant>,
    pub(crate) step: u32,
    spawns: AtomicU32,
    effects: Mutex<Effects>,
}

#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) state: Option<Value>,
    pub(crate) notes: Vec<Note>,
    pub(crate) result: Option<Finish>,
    pub(crate) renews: bool,
}

impl Deed {
    pub(crate) fn new(worker: Arc<Worker>, step: u32) -> Deed {
        Deed { grant: worker.grant.clone(), worker, step, spawns: AtomicU32::new(0), effects: Mutex::default() }
    }

    pub(crate) fn effects(&self) -> MutexGuard<'_, Effects> {
        lock(&self.effects)
    }
}

/// An action's hold on its bee, in a cell whose state is `S`.
///
/// [`set`](Self::set), [`done`](Self::done) and [`resolve`](Self::resolve) return `Ok(())`, so an action can end with
/// one.
#[derive(Clone)]
pub struct Ctx<S> {
    deed: Arc<Deed>,
    state: Arc<Mutex<Arc<S>>>,
}

impl<S: State> Ctx<S> {
    pub(crate) fn new(deed: Arc<Deed>, state: Arc<S>) -> Ctx<S> {
        Ctx { deed, state: Arc::new(Mutex::new(state)) }
    }

    /// The bee that acts.
    pub fn bee(&self) -> &BeeId {
        &self.deed.worker.bee.birth.id
    }

    /// The number of this step. With the bee's id it is a key by which a repeated action can know itself.
    pub fn step(&self) -> u32 {
        self.deed.step
    }

    /// What the bee holds.
    pub fn grant(&self) -> &Grant {
        &self.deed.grant
    }

    /// The run's [context](crate::Launch::context), if it is a `T`.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.deed.worker.colony.terms.context.downcast_ref()
    }

    /// The state as it is now.
    pub fn state(&self) -> Arc<S> {
        lock(&self.state).clone()
    }

    /// Changes the state. `change` must not call back into this `Ctx` for the state.
    pub fn update<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        change(Arc::make_mut(&mut lock(&self.state)))
    }

    /// Replaces the state.
    pub fn set(&self, state: S) -> Result<(), Fault> {
        *lock(&self.state) = Arc::new(state);
        Ok(())
    }

    /// Adds a note to the bee's log.
    pub fn observe(&self, text: impl Into<String>) {
        self.deed.effects().notes.push(Note::observed(text));
    }

    /// Adds a last note to the bee's log.
    pub fn done(&self, text: impl Into<String>) -> Result<(), Fault> {
        self.observe(text);
        Ok(())
    }

    /// Gives the bee its result, once the action returns.
    pub fn resolve(&self, outcome: Outcome, summary: impl Into<String>) -> Result<(), Fault> {
        self.deed.effects().result = Some(Finish { outcome, summary: summary.into() });
        Ok(())
    }

    /// Starts the bee's count of [steps](crate::Launch::max_steps) afresh, for one that serves request after request.
    /// The limits of the whole tree still hold.
    pub fn renew_steps(&self) {
        self.deed.effects().renews = true;
    }

    /// A child in `cell`. Await it for its result, or give several to [`all`](crate::all).
    ///
    /// After a crash, an action that has spawned is run again from its start, and its spawns find the same children. So
    /// it must make these calls in the same order, and all else that it does must be safe to repeat. A child that is
    /// still at work when the action ends is ended too.
    pub fn spawn<T: State, I: Serialize>(&self, cell: &Cell<T, I>, input: I, goal: impl Into<String>) -> Spawn {
        self.spawn_in(cell.room(), input, goal.into())
    }

    /// A child in the bee's own cell, which cannot name itself.
    pub fn spawn_here(&self, input: impl Serialize, goal: impl Into<String>) -> Spawn {
        self.spawn_in(self.deed.worker.room.clone(), input, goal.into())
    }

    pub(crate) fn spawn_in(&self, room: Arc<dyn Room>, input: impl Serialize, goal: String) -> Spawn {
        let id = self.bee().child(self.deed.step, self.deed.spawns.fetch_add(1, Ordering::Relaxed));
        Spawn::new(self.deed.clone(), id, room, stored(input), goal)
    }
}
