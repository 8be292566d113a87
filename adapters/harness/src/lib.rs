//! Launch plans and protocol drivers for coding agents, headless or in a person's terminal.
//!
//! [`plan`] turns an [`Intent`] into a [`Launch`]; no other code in Apiary spells a harness's flags. The launch's
//! [`Driver`] turns the program's lines into [`Event`]s, and [`Command`]s into lines for the program. Nothing here
//! does I/O, reads a clock or draws a random number.
//!
//! A harness is a folder that implements `Harness`, and a line in `register!` below. After a `+` comes its second
//! `Harness`, for a person's own session, which speaks to `apiary_bridge`.

mod acp;
mod agy;
mod claude;
mod codex;
mod driver;
mod event;
mod gemini;
mod host;
mod launch;
mod login;
mod muse;
mod opencode;
mod pi;
mod qwen;
mod terminal;
mod text;
mod usage;

pub use driver::Driver;
pub use event::{AskKind, Command, Decision, Ending, Event, Failure, FailureKind, Out};
pub use launch::*;
pub use login::login_places;

driver::register! {
    claude::Claude + ClaudeTerminal,
    codex::Codex + CodexTerminal,
    pi::Pi + PiTerminal,
    qwen::Qwen + QwenTerminal,
    gemini::Gemini,
    opencode::OpenCode,
    acp::Acp,
    muse::Muse,
    agy::Agy,
}
