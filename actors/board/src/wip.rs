//! Work-in-progress limits. They count items, and never stand between an item and the person it is escalated to.

use apiary_playbook::{Action, Trigger};
use apiary_protocol::board::Judgement;

use crate::Board;
use crate::guards::{Route, verdict_of};
use crate::record::{No, Place, is_human};

/// An item, as a limit sees it.
#[derive(Clone, Copy)]
pub(crate) struct Seat<'a> {
    pub place: Place<'a>,
    pub assigned: Option<&'a str>,
}

impl Seat<'_> {
    fn role(&self) -> Option<&str> {
        self.place.owner(self.assigned).map(|(role, _)| role)
    }
}

impl Board {
    /// The limit that taking this route would pass.
    pub(crate) fn crowded(&self, n: No, route: &Route) -> Option<String> {
        let assigned = self.get(n).more().assigned.as_deref();
        let edge = route.edge;
        let escalates = route.detour.is_some()
            || matches!(edge.trigger, Trigger::After(_) | Trigger::ToolFailed | Trigger::ProcessReturned)
            || edge.actions.iter().any(|action| matches!(action, Action::Escalate { .. }))
            || verdict_of(route.from, edge).is_some_and(|(is, _)| is == Judgement::StopTheLine.word());
        if escalates && route.to.owner(assigned).is_some_and(|(_, role)| is_human(role)) {
            return None;
        }
        self.over_limit(Some(Seat { place: route.from, assigned }), Seat { place: route.to, assigned })
    }

    /// The limit that one more item in `to` would pass, of those that did not count it in `from`.
    pub(crate) fn over_limit(&self, from: Option<Seat>, to: Seat) -> Option<String> {
        let policy = &to.place.rules.policy;
        let full = |max: Option<u32>, counts: &dyn Fn(Seat) -> bool| {
            let seats = self.index.census.iter().filter_map(|((group, assigned), count)| {
                let place = Place::of(to.place.rules, &group.kind, &group.state)?;
                counts(Seat { place, assigned: assigned.as_deref() }).then_some(count)
            });
            let max = max.filter(|_| counts(to) && !from.is_some_and(counts))?;
            (seats.sum::<u32>() >= max).then_some(max)
        };
        let in_state =
            |seat: Seat| seat.place.kind.workflow == to.place.kind.workflow && seat.place.name == to.place.name;
        let under_way = |seat: Seat| !seat.place.is_initial() && !seat.place.state.terminal;
        let of_role = || {
            let role = to.role()?;
            let max = full(policy.wip_per_role.get(role).copied(), &|seat| seat.role() == Some(role))?;
            Some((format!("the role {role}"), max))
        };
        let (what, max) = (full(to.place.state.wip, &in_state)
            .map(|max| (format!("the state {}", to.place.name), max)))
        .or_else(of_role)
        .or_else(|| full(policy.wip_board, &under_way).map(|max| ("the board".into(), max)))?;
        Some(format!("wip_limit_reached: {what} is at its limit of {max} in progress"))
    }
}
