//! A mind's lexical scope, and the allowance of decisions that a tree of sessions shares.

use apiary_protocol::Error;
use apiary_protocol::actions::{Allowance, Bearings, Child, Scope};
use apiary_session::Entry;

use super::{Call, Handle};

impl Handle for Scope {
    async fn handle(self, call: &Call<'_>) -> Result<Bearings, Error> {
        let (entry, settings) = (call.session()?, &call.node.site.settings);
        let goal = |entry: &Entry| Some(entry.view().stored().goal.as_ref()?.text.clone());
        let mut above: Vec<_> = entry.lineage().skip(1).filter_map(goal).collect();
        above.reverse();
        let child = |child: &Entry| {
            let (name, goal) = (child.spec.name.clone(), goal(child));
            Child { name, goal, result: child.view().stored().result.clone() }
        };
        let children = call.directory().children(entry).iter().map(|entry| child(entry)).collect();
        Ok(Bearings {
            above,
            goal: entry.view().stored().goal.clone(),
            keys: entry.spec.grant.keys(),
            children,
            max_steps: settings.max_steps,
            decision_timeout_ms: settings.decision_timeout.as_millis().try_into().unwrap_or(u64::MAX),
        })
    }
}

impl Handle for Allowance {
    async fn handle(self, call: &Call<'_>) -> Result<bool, Error> {
        let entry = call.session()?;
        let top = entry.lineage().filter(|above| above.spec.is_headless()).last().unwrap_or(entry);
        let revision = top.view().stored().goal.as_ref().map_or(0, |goal| goal.revision);
        let (top, op, most) = (top.spec.id, call.op.clone(), call.node.site.settings.max_decisions);
        let write = call.store().write(move |tx| {
            if let Some(granted) = tx.replay(op.as_ref())? {
                return Ok(granted);
            }
            // A refusal is not remembered: the same step may be asked for again under a new allowance.
            let granted = tx.take_decision(top, revision, most)?;
            tx.remember(op.as_ref().filter(|_| granted), &granted).map(|()| granted)
        });
        write.await
    }
}
