//! A person's own session: real harnesses in a terminal, under a real node. Only the model is scripted.
//!
//! One suite runs on every harness that has a driver for a terminal. To join it, add a file to `harnesses/` and its
//! name to `with_harnesses!` and `subject`. No test knows one harness from another.

macro_rules! with_harnesses {
    ($then:ident $($more:tt)*) => {
        $then!([claude codex pi qwen] $($more)*);
    };
}

#[macro_use]
#[path = "../agents/every.rs"]
mod every;

mod bridge;
mod dialogs;
mod doorbells;
mod harnesses;
#[path = "../e2e/pty.rs"]
#[expect(dead_code, reason = "the tests of attaching use the rest")]
mod pty;
mod resuming;
mod theirs;

use std::path::PathBuf;
use std::sync::Arc;

use apiary_protocol::{MailState, NeedKind, Session, State, What};
use apiary_rig::{PATIENCE, Rig, eventually};
use harnesses::{Harness, subject};
use pty::Terminal;
use scripted_model::{Entry, Model, Reply, Request, Usage, tools};
use serde_json::json;

const NAME: &str = "own";
const DOORBELL: &str = "You have unread mail";
const MAIL: &str = "the-text-of-the-mail";
const SIZE: (u16, u16) = (140, 40);
/// Says that it has begun, and then waits for the test.
const ERRAND: &str = "touch begun; until [ -e done ]; do sleep 0.05; done; echo errand-$((1 + 1))";
const ERRAND_OVER: &str = "errand-2";

/// A person with a harness of their own, set up to use the scripted model.
struct Desk {
    harness: &'static Harness,
    rig: Rig,
    model: Model,
    /// Their settings, with what was in each file at first.
    settings: Vec<(PathBuf, String)>,
    /// A folder that needs a permission: it is not under the temporary one.
    outside: tempfile::TempDir,
}

impl Desk {
    fn new(harness: &'static Harness) -> Self {
        let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let file = outside.path().join("made");
        let model = Model::start(move |request| match () {
            () if request.brings("You are being parked") => Reply::say("the-park-note"),
            () if request.brings(DOORBELL) => Reply::apiary("mail_read", json!({})),
            () if request.brings("run-the-errand") => Reply::shell(ERRAND),
            () if request.brings("write-outside") => Reply::write_file(&file, "text"),
            () if request.brings("now-resolve") => {
                Reply::apiary("resolve", json!({ "outcome": "succeeded", "summary": "resolved" }))
            }
            () => Reply::say("the-reply"),
        });
        let mut rig = Rig::new(env!("CARGO_BIN_EXE_keeper"));
        tools::program(harness.name);
        rig.env.insert("PATH".into(), tools::path().into());
        rig.env.extend(harness.env.iter().map(|&(name, value)| (name.into(), value.into())));
        // Some harnesses ask whether to trust a folder only if it is a repository.
        assert!(std::process::Command::new("git").args(["init", "-q"]).arg(&rig.work).status().unwrap().success());
        let settings = (harness.set_up)(&rig, &model.url());
        Self { harness, rig, model, settings, outside }
    }

    /// `keeper run`, with these words after the name.
    fn run(&self, more: &[&str]) -> Terminal {
        Terminal::open(&self.rig, SIZE, &[&["run", self.harness.name, "--name", NAME], more].concat())
    }

    /// A harness that is ready.
    fn open(&self, more: &[&str]) -> Terminal {
        let mut terminal = self.run(more);
        terminal.until_shown(self.harness.at_prompt);
        self.until(State::Idle);
        terminal
    }

    /// A harness in the middle of a tool call.
    fn busy(&self) -> Terminal {
        let mut terminal = self.open(&[]);
        submit(&mut terminal, "run-the-errand");
        eventually("the tool to run", || self.rig.work.join("begun").exists().then_some(()));
        self.until(State::Working);
        terminal
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&self.rig.output(&["session", "screen", NAME]).stdout).into_owned()
    }

    fn press_each(&self, terminal: &mut Terminal, keys: &[&str]) {
        for key in keys {
            let before = self.screen();
            terminal.press(key);
            eventually("the key to show", || (self.screen() != before).then_some(()));
        }
    }

    fn end_errand(&self) {
        std::fs::write(self.rig.work.join("done"), "").unwrap();
    }

    #[track_caller]
    fn until(&self, state: State) -> Session {
        self.rig.wait(NAME, state)
    }

    #[track_caller]
    fn mail(&self, mode: &str) {
        self.rig.ok(&["mail", "send", NAME, MAIL, "--mode", mode]);
    }

    /// The first request whose news has these words.
    #[track_caller]
    fn brought(&self, words: &str) -> Arc<Request> {
        let request = self.model.wait_for(PATIENCE, |request| request.brings(words));
        request.unwrap_or_else(|| panic!("no request brought {words:?}"))
    }

    /// How each turn ended, once there are this many and it is idle.
    #[track_caller]
    fn turns(&self, count: usize) -> Vec<String> {
        let ending = |what| if let What::TurnEnded { how } = what { Some(how) } else { None };
        let turns = || Vec::from_iter(self.rig.events_of(NAME).into_iter().filter_map(ending));
        eventually("the turns to end", || (turns().len() >= count).then_some(()));
        self.until(State::Idle);
        turns()
    }

    /// A harness may not report its requests for titles.
    #[track_caller]
    fn assert_usage_is_what_the_model_reported(&self) {
        eventually("all usage to be counted, once", || {
            let (counted, mut of_turns) = (self.rig.show(NAME).usage, Usage::default());
            self.model.requests().iter().for_each(|_| of_turns += Usage::PER_REPLY);
            let counted = Usage { input: counted.input, cached: counted.cached, output: counted.output };
            [of_turns, self.model.reported()].contains(&counted).then_some(())
        });
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- screen\n{}", self.screen());
        }
    }
}

/// Pasted, since a harness may take keys that come all at once for a paste, and an Enter among them for a new line.
fn type_in(terminal: &mut Terminal, text: &str) {
    terminal.press(&format!("\x1b[200~{text}\x1b[201~"));
    terminal.until_shown(text.trim());
}

fn submit(terminal: &mut Terminal, text: &str) {
    type_in(terminal, text);
    terminal.press("\r");
}
