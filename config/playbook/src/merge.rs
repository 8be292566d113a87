//! Laying an override over what it overrides. Maps merge, transitions merge by their key, and all else is replaced.

use serde_json::Value;

use crate::finding::Report;
use crate::json::{Json, Node};
use crate::suggest::suggest;

pub(crate) fn merge(base: &mut Node, over: Node) {
    // The keys of a role or a field of another kind would be wrong for this one.
    let kind =
        |node: &Node| node["kind"].string().or(node["type"].string()).or(node.has("skill").then(|| "agent".into()));
    let changes_kind = (over.has("kind") || over.has("type")) && kind(base).is_some() && kind(&over).is_some();
    if !base.is_map() || !over.is_map() || base.members().is_empty() || changes_kind && kind(base) != kind(&over) {
        *base = over;
        return;
    }
    for (key, member) in over.into_members() {
        merge(base.entry(&key, member.at), member);
    }
}

pub(crate) fn merge_workflow(base: &mut Node, mut over: Node, report: &mut Report) {
    let inherited = base.take("transitions");
    let mut transitions = inherited.as_ref().map_or_else(Vec::new, |list| list.items().to_vec());
    let (at, states, own) = (over.at, over.take("states"), over.take("transitions"));
    merge(base, over);
    for (name, state) in states.map(Node::into_members).unwrap_or_default() {
        let states = base.entry("states", at);
        if !state["remove"].is_true() {
            merge(states.entry(&name, state.at), state);
        } else if states.take(&name).is_some() {
            transitions.retain_mut(|transition| transition["to"].text() != name && drop_source(transition, &name));
        } else {
            let hint = suggest(&name, states.members().iter().map(|(name, _)| name));
            report.error(state.key_at, "remove-absent", format!("there is no state `{name}` to remove"), hint);
        }
    }
    // Only inherited ones are replaced, so that two of the override's own with one key stay to be reported.
    let mut slots: Vec<(Option<Node>, Vec<Node>)> = transitions.into_iter().map(|it| (Some(it), Vec::new())).collect();
    let mut added = Vec::new();
    for transition in own.iter().flat_map(Node::items) {
        let mut first = None;
        for from in transition["from"].items() {
            let same =
                |old: &Node| key(old) == key(transition) && old["from"].strings().iter().any(|it| it == from.text());
            if let Some(index) = slots.iter().position(|(old, _)| old.as_ref().is_some_and(same)) {
                slots[index].0.take_if(|old| !drop_source(old, from.text()));
                first.get_or_insert(index);
            } else if transition["remove"].is_true() {
                let problem =
                    format!("there is no transition {} -> {} to remove", from.text(), transition["to"].text());
                report.error(
                    from.at,
                    "remove-absent",
                    problem,
                    "give its `from`, `to`, `via` and `on` as they are declared",
                );
            }
        }
        if !transition["remove"].is_true() {
            first.map_or(&mut added, |index| &mut slots[index].1).push(transition.clone());
        }
    }
    let all = slots.into_iter().flat_map(|(old, new)| old.into_iter().chain(new)).chain(added);
    base.entry("transitions", at).json = Json::List(all.collect());
}

fn key(transition: &Node) -> [Value; 4] {
    [&transition["to"], &transition["via"], &transition["on"]["event"], &transition["on"]["after"]].map(Node::value)
}

/// Whether it has any other source.
fn drop_source(transition: &mut Node, state: &str) -> bool {
    let from = transition.entry("from", transition.at);
    match &mut from.json {
        Json::List(sources) => {
            sources.retain(|source| source.text() != state);
            !sources.is_empty()
        }
        _ => from.text() != state,
    }
}
