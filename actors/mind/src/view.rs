//! The text that a mind is shown, and the note that it leaves when it is parked. Pure.

use std::fmt::Write;

use apiary_bee::{Bee, Card, View, render};
use apiary_protocol::actions::{Bearings, Child};

/// Bytes of a child's goal, which the bee wrote itself, and of its summary.
const GOAL: usize = 300;
const SUMMARY: usize = 16 << 10;
/// Bytes of all the summaries together, so that many children do not fill the model's context. `comb` gives one whole.
const SUMMARIES: usize = 128 << 10;
/// With this many steps left, a bee is told so. Being blocked would lose what it has found.
const LAST_STEPS: u32 = 2;
/// How many notes a park note repeats, and how many bytes of each.
const RECENT: (usize, usize) = (5, 200);

/// The library's view, with the goals above and the children as the node has them now.
pub(crate) fn render(view: &View, actions: &[Card], bearings: &Bearings) -> String {
    let ancestors = bearings.above.iter().map(|goal| goal.as_str().into()).collect();
    let mut text = render::plain(&View { ancestors, ..view.clone() }, actions);
    if !bearings.children.is_empty() {
        text += "\nCHILDREN\n";
    }
    let each = SUMMARY.min(SUMMARIES / bearings.children.len().max(1));
    for Child { name, goal, result } in &bearings.children {
        let state = match (result, goal) {
            (Some(result), _) => format!("{}: {}", result.outcome, cut(&result.summary, each)),
            (None, Some(_)) => "at work".into(),
            (None, None) => "has no goal".into(),
        };
        let entry = format!("{name}: {}\n{state}", cut(goal.as_deref().unwrap_or_default(), GOAL));
        let _ = writeln!(text, "  - {}", entry.replace('\n', "\n    "));
    }
    if view.steps_left <= LAST_STEPS {
        let end = if bearings.goal.is_some() { "resolve, as partial if you must" } else { "wait" };
        let _ =
            writeln!(text, "\nSTEPS\n  You have {} left, this one included. Make your last {end}.", view.steps_left);
    }
    text
}

/// It is for people: the bee itself goes on from its journal.
pub(crate) fn park_note(bee: &Bee) -> String {
    let recent = &bee.log[bee.log.len().saturating_sub(RECENT.0)..];
    let notes =
        recent.iter().map(|note| format!("\n- {}", cut(note.text.lines().next().unwrap_or_default(), RECENT.1)));
    format!("Steps taken: {}. Its journal has them all.{}", bee.steps, notes.collect::<String>())
}

/// At most `bytes` of the text, and how much more there is.
pub(crate) fn cut(text: &str, bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (all, "") => all.into(),
        (start, rest) => format!("{start}… ({} more bytes)", rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use apiary_bee::{Finish, Outcome};

    use super::*;

    #[test]
    fn many_long_summaries_share_one_bound() {
        let result = Some(Finish { outcome: Outcome::Succeeded, summary: "x".repeat(SUMMARY) });
        let bearings =
            Bearings { children: vec![Child { name: "a".into(), goal: None, result }; 100], ..Bearings::default() };
        let view = View {
            cell: "".into(),
            content: String::new(),
            ancestors: Vec::new(),
            goal: "".into(),
            children: Vec::new().into(),
            log: Vec::new().into(),
            steps_left: 9,
        };
        assert!((SUMMARIES..SUMMARIES + 10_000).contains(&render(&view, &[], &bearings).len()));
    }
}
