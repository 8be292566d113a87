//! Which sessions need an engine, and what `/engines` has answered.
//!
//! A session claims its runtime's engine from when its program is due until that has ended. The claims follow from the
//! sessions' records, so they are not stored.

use std::collections::BTreeMap;

use apiary_protocol::Id;
use tokio::sync::watch;

use crate::record::Phase;
use crate::{Body, Entry, Record, Site, Spec};

/// `None` until the engine is ready, or has failed with these words.
pub(crate) type Answer = Option<Result<(), String>>;

#[derive(Default)]
pub struct Claims(watch::Sender<BTreeMap<Id, Answer>>);

impl Spec {
    /// The name of the engine that its program needs, and the endpoint at which it expects that.
    pub fn engine(&self) -> Option<(&str, &str)> {
        let Body::Agent { runtime, .. } = &self.body else { return None };
        runtime.engine.as_deref().zip(runtime.endpoint.as_deref())
    }
}

impl Claims {
    pub fn watch(&self) -> watch::Receiver<BTreeMap<Id, Answer>> {
        self.0.subscribe()
    }

    pub(crate) fn answer(&self, session: Id) -> Answer {
        self.0.borrow().get(&session)?.clone()
    }

    /// Makes the session's claim match its record.
    pub(crate) fn follow(&self, entry: &Entry, record: &Record) {
        let (id, runs) = (entry.spec.id, record.phase != Phase::Down);
        let claims = entry.spec.engine().is_some() && (runs || record.awaits_engine || record.queued);
        self.0.send_if_modified(|all| match (claims, all.contains_key(&id)) {
            (true, false) => all.insert(id, runs.then_some(Ok(()))).is_none(),
            (false, true) => all.remove(&id).is_some(),
            (true, true) | (false, false) => false,
        });
    }
}

impl Site {
    /// Lets the session's program start, or fails the session.
    pub fn answer_claim(&self, session: Id, answer: Result<(), String>) {
        self.claims.0.send_if_modified(|all| {
            all.entry(session).and_modify(|old| *old = Some(answer));
            false
        });
        self.directory.get(session).inspect(|entry| entry.poke());
    }
}
