//! What extensions ask of a person while Pi runs headless: ours for an edit, and one that the runtime's `command`
//! loads for anything.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::Host;
use crate::text::Lenient;
use crate::{AskKind, Decision, Event};

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Dialogs(BTreeMap<String, Dialog>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Dialog {
    Edit,
    Confirm,
    Text,
}

impl Dialogs {
    pub(super) fn take(&mut self, request: &Value, host: &mut Host) {
        let id = request["id"].text();
        let (dialog, kind) = match request["method"].text() {
            "setStatus" | "setWidget" | "setTitle" | "set_editor_text" => return,
            _ if !host.is_steerable() => return cancel(id, host),
            "input" if request["placeholder"] == "apiary-permission" => (Dialog::Edit, AskKind::Permission),
            "confirm" => (Dialog::Confirm, AskKind::Permission),
            "select" | "input" | "editor" => (Dialog::Text, AskKind::Question),
            _ => return cancel(id, host),
        };
        let mut text = format!("{}\n{}", request["title"].text(), request["message"].text()).trim().to_owned();
        if let Some(options) = request["options"].as_array() {
            text += &format!(" [{}]", options.iter().map(Lenient::text).collect::<Vec<_>>().join(" | "));
        }
        if self.0.insert(id.to_owned(), dialog).is_none() {
            host.emit(Event::Asked { request: id.to_owned(), kind, text });
        }
    }

    pub(super) fn answer(&mut self, id: &str, decision: &Decision, host: &mut Host) {
        let Some(dialog) = self.0.remove(id) else { return };
        let (field, value) = match (dialog, decision) {
            (Dialog::Edit, Decision::Allow) => ("value", json!("allow")),
            (Dialog::Edit, Decision::AllowAlways) => ("value", json!("always")),
            (Dialog::Edit, Decision::Deny(words) | Decision::Text(words)) => {
                ("value", json!(format!("The operator refused. {words}")))
            }
            (Dialog::Confirm, _) => ("confirmed", json!(decision.words().is_none())),
            (Dialog::Text, Decision::Deny(_)) => return cancel(id, host),
            (Dialog::Text, _) => ("value", json!(decision.words().unwrap_or("yes"))),
        };
        host.send(json!({ "type": "extension_ui_response", "id": id, field: value }));
    }

    /// An abort waits for a dialog that does not listen for it, so each is cancelled too.
    pub(super) fn withdraw_all(&mut self, host: &mut Host) {
        for request in std::mem::take(&mut self.0).into_keys() {
            cancel(&request, host);
            host.emit(Event::Withdrawn { request });
        }
    }
}

fn cancel(id: &str, host: &mut Host) {
    host.send(json!({ "type": "extension_ui_response", "id": id, "cancelled": true }));
}
