//! Muse Code, through `muse serve` and the Muse Session Protocol.
//!
//! Written from the wire types in its makers' crate `muse-code-sdk` 1.4.14, and not tried against the real program.

mod approvals;
mod calls;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use self::approvals::Approvals;
use self::calls::{Call, Calls};
use crate::driver::Harness;
use crate::host::Host;
use crate::launch::{Access, Draft};
use crate::login::Place;
use crate::text::{self, Lenient};
use crate::usage::Tokens;
use crate::{Decision, Ending, Event, Failure, FailureKind, Intent, PlanError};

pub(crate) const SYSTEM: apiary_config::System = apiary_config::System {
    name: "muse",
    program: Some("muse"),
    install: "curl https://dev.meta.ai/install.sh | bash",
    tried: false,
};

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Muse {
    calls: Calls,
    /// The parameters that open the session, until they are sent.
    opening: Value,
    /// The protocol has no system prompt, so these go before the messages until one is received.
    instructions: Option<String>,
    effort: Option<String>,
    turn: Turn,
    approvals: Approvals,
    background: BTreeSet<String>,
    /// The session's cost so far, in millionths of a dollar. After a resume it is unknown until the first report.
    cost: Option<u64>,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Turn {
    id: Option<String>,
    /// Steers that wait for the id.
    held: Vec<(Uuid, String)>,
    /// Our messages, by the command that carried each.
    messages: BTreeMap<String, Uuid>,
    /// A turn that ended before we knew whether it was the one that took our prompt.
    ended: Option<(String, Ending)>,
}

impl Harness for Muse {
    fn login_variables() -> &'static [&'static str] {
        &[]
    }

    fn places() -> &'static [Place] {
        &[plan::THEIRS]
    }

    fn confines_itself() -> bool {
        true
    }

    fn plan(intent: &Intent, draft: &mut Draft) -> Result<Self, PlanError> {
        let is_new = intent.conversation.is_none();
        let mut muse = Self {
            calls: Calls::new(intent.fresh),
            opening: plan::plan(intent, draft)?,
            instructions: is_new.then(|| intent.instructions.to_owned()),
            effort: intent.effort.map(str::to_owned),
            cost: is_new.then_some(0),
            ..Self::default()
        };
        muse.approvals.standing = match intent.access() {
            Access::Nothing | Access::Read | Access::Shell => Some(Decision::Deny("You may only read.".to_owned())),
            Access::Write if !intent.sandboxed => None,
            Access::Write | Access::Unconfined => Some(Decision::Allow),
        };
        Ok(muse)
    }

    fn open(&mut self, host: &mut Host) {
        // The agent asks its questions with our own tool.
        let capabilities = json!({
            "requestedCapabilities": ["sessionMcp"], "userInputDialogs": false, "optOutNotificationMethods": ["item/delta"],
        });
        let client = json!({ "name": "apiary", "version": env!("CARGO_PKG_VERSION") });
        let params = json!({ "clientInfo": client, "capabilities": capabilities });
        self.calls.send(Call::Initialize, "initialize", params, host);
    }

    fn feed(&mut self, line: &[u8], host: &mut Host) {
        let line = text::parse(line);
        let Some(method) = line["method"].as_str() else { return self.on_response(&line, host) };
        match line.get("id") {
            // This only says that it was shown. The decision is a command.
            Some(id) if method == "approval/request" => host.send(json!({ "jsonrpc": "2.0", "id": id, "result": {} })),
            Some(id) => {
                let error = json!({ "code": -32601, "message": format!("Apiary does not handle `{method}`") });
                return host.send(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
            }
            None => {}
        }
        let params = &line["params"];
        match method {
            "turn/started" => self.running(params["turnId"].text(), host),
            "turn/completed" if self.calls.awaits(Call::StartTurn) => {
                self.turn.ended = Some((params["turnId"].text().to_owned(), ending(params, host)));
            }
            "turn/completed" => self.end(ending(params, host), host),
            "turn/retryScheduled" => host.notice(format!("retrying: {}", params["reason"].text())),
            "item/started" | "item/updated" | "item/completed" => self.on_item(method, &params["item"], host),
            "session/tokenUsage" => self.on_usage(params, host),
            "approval/request" | "approval/requested" => self.approvals.requested(params, &mut self.calls, host),
            "approval/updated" => self.approvals.updated(params, &mut self.calls, host),
            "approval/resolved" => self.approvals.resolved(params["approvalId"].text(), host),
            "view/gap" => host.notice("Muse Code left out some of its events".to_owned()),
            _ => {}
        }
    }

    fn prompt(&mut self, id: Uuid, text: String, host: &mut Host) {
        let mut params = json!({ "ifBusy": "steer" });
        if let Some(effort) = &self.effort {
            params["reasoningEffort"] = json!(effort);
        }
        let text = self.instructions.iter().fold(text, |text, instructions| format!("{instructions}\n\n{text}"));
        params["input"] = input(&text);
        self.turn.messages.insert(self.calls.command(Call::StartTurn, "turn/start", params, host), id);
    }

    fn steer(&mut self, id: Uuid, text: String, host: &mut Host) {
        let Some(turn) = &self.turn.id else { return self.turn.held.push((id, text)) };
        let params = json!({ "expectedTurnId": turn, "input": input(&text) });
        self.turn.messages.insert(self.calls.command(Call::Steer(id), "turn/steer", params, host), id);
    }

    fn interrupt(&mut self, host: &mut Host) {
        if let Some(turn) = &self.turn.id {
            self.calls.command(Call::Interrupt, "turn/interrupt", json!({ "turnId": turn }), host);
        }
    }

    fn answer(&mut self, request: &str, decision: Decision, host: &mut Host) {
        self.approvals.answer(request, decision, &mut self.calls, host);
    }

    fn background(&self) -> usize {
        self.background.len()
    }
}

impl Muse {
    fn on_response(&mut self, line: &Value, host: &mut Host) {
        let Some(call) = self.calls.answered(&line["id"]) else { return };
        let (result, words) = (&line["result"], line["error"]["message"].text());
        match (call, line["error"].is_object()) {
            (Call::Initialize, false) if !result["grantedCapabilities"].list().contains(&json!("sessionMcp")) => {
                host.broken(Failure::other("this Muse Code cannot be given MCP servers\nhint: update it"));
            }
            (Call::Initialize, false) => {
                host.send(json!({ "jsonrpc": "2.0", "method": "initialized" }));
                let method = if self.opening.get("sessionId").is_some() { "session/resume" } else { "session/start" };
                self.calls.command(Call::OpenSession, method, self.opening.take(), host);
            }
            (Call::OpenSession, false) => {
                result["session"]["sessionId"].text().clone_into(&mut self.calls.session);
                host.ready();
            }
            (Call::OpenSession, true) if line["error"]["data"]["kind"] == "sessionNotFound" => host.lost(words.into()),
            (Call::Initialize | Call::OpenSession, true) => host.broken(Failure::other(words)),
            (Call::StartTurn, false) => match self.turn.ended.take() {
                Some((turn, ending)) if result["turnId"] == turn => self.end(ending, host),
                _ => self.running(result["turnId"].text(), host),
            },
            (Call::StartTurn, true) => self.end(Ending::Failed(Failure::other(words)), host),
            (Call::Steer(id), true) => host.dropped(&id.to_string()),
            // The turn is not running, so its end was among events that were left out.
            (Call::Interrupt, true) if host.is_interrupted() => self.end(Ending::Interrupted, host),
            (Call::Decide, true) => host.notice(words.to_owned()),
            (Call::Steer(_) | Call::Decide, false) | (Call::Interrupt, _) => {}
        }
    }

    fn running(&mut self, turn: &str, host: &mut Host) {
        if host.is_starting() || self.turn.id.replace(turn.to_owned()).is_some_and(|known| known == turn) {
            return;
        }
        host.begin_turn();
        if host.is_interrupted() {
            return self.interrupt(host);
        }
        for (id, text) in std::mem::take(&mut self.turn.held) {
            self.steer(id, text, host);
        }
    }

    fn end(&mut self, ending: Ending, host: &mut Host) {
        self.turn = Turn::default();
        host.end_turn(ending);
    }

    fn on_item(&mut self, method: &str, item: &Value, host: &mut Host) {
        let name = || item["tool"].text().trim_start_matches("mcp__").replacen("__", ".", 1);
        match (item["kind"].text(), method) {
            ("userMessage", _) => {
                if let Some(id) = self.turn.messages.remove(item["commandId"].text()) {
                    self.instructions = None;
                    host.conversation(&self.calls.session);
                    host.received(&id.to_string());
                }
            }
            ("agentMessage", "item/completed") => host.said(item["text"].text()),
            ("toolCall", "item/started") => {
                host.emit(Event::ToolCalled { name: name(), detail: text::detail(item["args"].text()) });
            }
            ("toolCall", "item/updated") if item["background"] == true && item["status"] == "inProgress" => {
                self.background.insert(item["itemId"].text().to_owned());
            }
            ("toolCall", "item/completed") => {
                self.background.remove(item["itemId"].text());
                let output = text::output(item["failureReason"].as_str().unwrap_or(item["visibleOutput"].text()));
                host.emit(Event::ToolEnded { name: name(), ok: item["status"] == "completed", output });
            }
            // The session's own reports leave its subagents out.
            ("subagent", "item/completed") => host.used(tokens(&item["usage"]["inputTokens"], &item["usage"])),
            _ => {}
        }
    }

    fn on_usage(&mut self, params: &Value, host: &mut Host) {
        host.used(tokens(&params["promptTokens"], &params["usage"]));
        let Some(usd) = params["cumulative"]["cost"]["usd"].as_f64() else { return };
        let total = (usd * 1e6).round() as u64;
        // A new price list can lower the total.
        let micros = self.cost.replace(total).map_or(0, |before| total.saturating_sub(before));
        if micros > 0 {
            host.emit(Event::Cost { micros });
        }
    }
}

fn input(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

fn tokens(input: &Value, usage: &Value) -> Tokens {
    let cached = usage.get("cacheReadTokens").unwrap_or(&usage["cachedTokens"]).count();
    Tokens { input: input.count().max(cached), cached, output: usage["outputTokens"].count() }
}

fn ending(params: &Value, host: &Host) -> Ending {
    let error = &params["error"];
    let words = error["message"].as_str().unwrap_or(params["reason"].text());
    Ending::Failed(match params["terminal"].text() {
        "completed" => return Ending::Completed,
        "cancelled" => return Ending::Interrupted,
        _ if error["kind"] == "authRequired" => host.login_failure(words, "muse login"),
        _ if error["quota"].is_object() => {
            let until_ms = error["quota"]["resetsAtMs"].as_u64();
            Failure { kind: FailureKind::Limited { until_ms }, message: words.to_owned() }
        }
        _ => Failure::other(words),
    })
}
