//! How a view is drawn as text. Give any such function to [`Skep::renderer`](crate::Skep::renderer).
//!
//! The two here indent all that they did not write themselves, so no file, result or mail can pass for a heading.

use serde_json::{Value, json};

use crate::{Card, Note, NoteKind, View, arguments};

pub(crate) type Renderer = dyn Fn(&View, &[Card]) -> String + Send + Sync;

/// The default: the cell, the path of goals, the goal, child results, the last 8 mails and notes, and the actions.
pub fn plain(view: &View, actions: &[Card]) -> String {
    let mut page = Page::default();
    page.cell(view).path(view).goal(view).children(view).log(view, 8).actions(actions);
    page.0
}

/// Leads with the goal and what the children found, and urges the bee to resolve: for minds that would otherwise do
/// their children's work again. It keeps the last 6 mails and notes.
pub fn briefing(view: &View, actions: &[Card]) -> String {
    let mut page = Page::default();
    page.goal(view).children(view);
    if !view.children.is_empty() {
        page.section("NEXT", ["If these results meet your goal, resolve now. Do not repeat your children's work."]);
    }
    page.path(view).cell(view).log(view, 6).actions(actions);
    page.0
}

/// Makes text safe inside an XML element or a quoted attribute, for cells that show XML.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Adds nothing if there are no items.
    fn section(&mut self, heading: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Page {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.0.extend([if self.0.is_empty() { "" } else { "\n" }, heading, "\n"]);
        }
        for item in items {
            item.as_ref().lines().for_each(|line| self.0.extend(["  ", line, "\n"]));
        }
        self
    }

    fn cell(&mut self, view: &View) -> &mut Page {
        self.section(&format!("CELL {}", view.cell), [&view.content])
    }

    fn path(&mut self, view: &View) -> &mut Page {
        self.section("PATH (the goals above yours)", view.ancestors.iter().map(|goal| bullet(goal)))
    }

    fn goal(&mut self, view: &View) -> &mut Page {
        self.section("GOAL", [&view.goal])
    }

    fn children(&mut self, view: &View) -> &mut Page {
        let results = view
            .children
            .iter()
            .map(|child| bullet(&format!("{}\n{}: {}", child.goal, child.result.outcome, child.result.summary)));
        self.section("CHILD RESULTS", results)
    }

    /// Mail is kept apart, so that a few steps do not push an instruction out of sight.
    fn log(&mut self, view: &View, keep: usize) -> &mut Page {
        let line =
            |note: &Note| bullet(&[if note.kind == NoteKind::Error { "error: " } else { "" }, &note.text].concat());
        let last = |mail: bool| {
            let notes = view.log.iter().rev().filter(|note| (note.kind == NoteKind::Mail) == mail).take(keep);
            notes.map(line).collect::<Vec<_>>().into_iter().rev()
        };
        self.section("MAIL", last(true)).section("NOTES", last(false))
    }

    fn actions(&mut self, actions: &[Card]) -> &mut Page {
        self.section("ACTIONS", actions.iter().map(|card| bullet(&action(card))))
    }
}

fn bullet(text: &str) -> String {
    format!("- {}", text.replace('\n', "\n  "))
}

fn action(Card { name, describe, schema, unavailable }: &Card) -> String {
    if let Some(why) = unavailable {
        return format!("{name}: {describe} (not available: {why})");
    }
    let mut text = format!("{name}: {describe}\n");
    let mut call = format!("{{\"action\":{}", json!(name));
    for (field, about, required) in fields(schema) {
        let kind =
            about.get("enum").map_or_else(|| arguments::kind(about).into(), |choices| format!("one of {choices}"));
        let meaning = about["description"].as_str().map(|meaning| format!(": {meaning}")).unwrap_or_default();
        text += &format!("{field} ({kind}{}){meaning}\n", if required { "" } else { ", optional" });
        if required {
            call += &format!(",{}:{}", json!(field), example(about));
        }
    }
    text + &call + "}"
}

/// Each field's name and schema, and whether it is required.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value, bool)> {
    let required =
        |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
    schema["properties"].as_object().into_iter().flatten().map(move |(name, about)| (name, about, required(name)))
}

fn example(schema: &Value) -> Value {
    match (schema["enum"].get(0), arguments::kind(schema)) {
        (Some(first), _) => first.clone(),
        (_, "integer" | "number") => json!(1),
        (_, "boolean") => json!(true),
        (_, "array") => json!([example(&schema["items"])]),
        (_, "object") => {
            fields(schema).filter(|field| field.2).map(|(name, about, _)| (name, example(about))).collect()
        }
        _ => json!("..."),
    }
}
