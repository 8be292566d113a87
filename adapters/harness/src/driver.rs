//! The driver that the host holds, and the trait behind it.
//!
//! The rules that are the same for every harness (which commands count in which state) are applied here, so a
//! harness only sees commands that make sense.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::host::{Host, Progress};
use crate::launch::Draft;
use crate::login::Place;
use crate::{Command, Decision, Event, Intent, Out, PlanError, Registered};

/// One harness: how to start it, and the state of its protocol during one run.
pub(crate) trait Harness {
    /// Whether text can join a running turn, headless or in a terminal.
    fn can_steer(_terminal: bool) -> bool
    where
        Self: Sized,
    {
        true
    }

    /// Of a driver for a terminal: whether the person's arguments open a conversation, and do not, say, ask for help.
    fn is_a_conversation(_args: &[String]) -> bool
    where
        Self: Sized,
    {
        true
    }

    /// Variables that say where a person's own login and settings are. None is a secret.
    fn login_variables() -> &'static [&'static str]
    where
        Self: Sized;

    /// Of a headless driver: where the person's login is kept.
    fn places() -> &'static [Place]
    where
        Self: Sized,
    {
        &[]
    }

    /// Of a headless driver: whether its own sandbox holds its shell to the keys.
    fn confines_itself() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// Whether it tells its model of the skills by itself, so that the instructions need not.
    fn lists_skills() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// Of a headless driver: whether its plan can leave the model no tool but those of `keeper mcp`.
    fn can_bridge() -> bool
    where
        Self: Sized,
    {
        false
    }

    fn plan(intent: &Intent, draft: &mut Draft) -> Result<Self, PlanError>
    where
        Self: Sized;

    fn open(&mut self, host: &mut Host);
    fn feed(&mut self, line: &[u8], host: &mut Host);
    fn prompt(&mut self, id: Uuid, text: String, host: &mut Host);
    fn steer(&mut self, id: Uuid, text: String, host: &mut Host);
    fn interrupt(&mut self, host: &mut Host);
    fn answer(&mut self, request: &str, decision: Decision, host: &mut Host);
    fn background(&self) -> usize;
}

/// Defines `SYSTEMS`, and `Registered`, the one enum of harnesses. Each module has a `SYSTEM` and a [`Harness`].
macro_rules! register {
    ($($module:ident::$system:ident $(+ $terminal:ident)?,)+) => {
        /// Every harness that this build can drive.
        pub const SYSTEMS: &[apiary_config::System] = &[$($module::SYSTEM),+];

        #[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Registered {
            $($system(Box<$module::$system>),)+
            $($($terminal(Box<$module::$terminal>),)?)+
        }

        impl Registered {
            fn plan(intent: &Intent, draft: &mut launch::Draft) -> Result<Self, PlanError> {
                $($(if intent.runtime.system == $module::SYSTEM.name && intent.terminal.is_some() {
                    return <$module::$terminal as driver::Harness>::plan(intent, draft).map(Box::new).map(Self::$terminal);
                })?)+
                $(if intent.runtime.system == $module::SYSTEM.name && intent.terminal.is_none() {
                    return <$module::$system as driver::Harness>::plan(intent, draft).map(Box::new).map(Self::$system);
                })+
                Err(PlanError::UnknownSystem(intent.runtime.system.clone()))
            }

            fn has_terminal(system: &str, args: &[String]) -> bool {
                $($(if system == $module::SYSTEM.name {
                    return <$module::$terminal as driver::Harness>::is_a_conversation(args);
                })?)+
                false
            }

            fn can_steer(system: &str, terminal: bool) -> bool {
                $($(if system == $module::SYSTEM.name && terminal {
                    return <$module::$terminal as driver::Harness>::can_steer(terminal);
                })?)+
                $((system == $module::SYSTEM.name && <$module::$system as driver::Harness>::can_steer(terminal)))||+
            }

            fn login_variables() -> Vec<&'static str> {
                [$(<$module::$system as driver::Harness>::login_variables(),)+].concat()
            }

            fn places() -> Vec<login::Place> {
                [$(<$module::$system as driver::Harness>::places(),)+].concat()
            }

            fn confines_itself(system: &str) -> bool {
                $((system == $module::SYSTEM.name && <$module::$system as driver::Harness>::confines_itself()))||+
            }

            fn lists_skills(system: &str) -> bool {
                $((system == $module::SYSTEM.name && <$module::$system as driver::Harness>::lists_skills()))||+
            }

            fn can_bridge(system: &str) -> bool {
                $((system == $module::SYSTEM.name && <$module::$system as driver::Harness>::can_bridge()))||+
            }

            fn get(&self) -> &dyn driver::Harness {
                match self {
                    $(Self::$system(harness) => harness.as_ref(),)+
                    $($(Self::$terminal(harness) => harness.as_ref(),)?)+
                }
            }

            fn get_mut(&mut self) -> &mut dyn driver::Harness {
                match self {
                    $(Self::$system(harness) => harness.as_mut(),)+
                    $($(Self::$terminal(harness) => harness.as_mut(),)?)+
                }
            }
        }
    };
}
pub(crate) use register;

/// Speaks a harness's protocol for one run of its program.
///
/// It is deterministic and holds no secret. It may be stored as JSON between any two calls, and carries on from there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Driver {
    progress: Progress,
    harness: Registered,
}

impl Driver {
    pub(crate) fn plan(intent: &Intent, draft: &mut Draft) -> Result<Self, PlanError> {
        Ok(Self { progress: Progress::new(intent.runtime), harness: Registered::plan(intent, draft)? })
    }

    /// Gives the first frames. Call it once, when the program has started.
    pub fn open(&mut self, out: &mut Out) {
        self.step(out, |harness, host| harness.open(host));
    }

    /// Takes one line of the program's output. What it does not know, it ignores.
    pub fn feed(&mut self, line: &[u8], out: &mut Out) {
        self.step(out, |harness, host| harness.feed(line, host));
    }

    pub fn command(&mut self, command: Command, out: &mut Out) {
        self.step(out, |harness, host| match command {
            Command::Prompt { id, text } if host.is_idle() => {
                host.sent(id);
                harness.prompt(id, text, host);
            }
            // A prompt can cross with a turn that the harness started by itself. It then joins that turn.
            Command::Prompt { id, text } | Command::Steer { id, text } if host.is_steerable() => {
                host.sent(id);
                harness.steer(id, text, host);
            }
            Command::Prompt { id, .. } | Command::Steer { id, .. } => host.emit(Event::Dropped(id)),
            Command::Interrupt => {
                if host.interrupt() {
                    harness.interrupt(host);
                }
            }
            Command::Answer { request, decision } => harness.answer(&request, decision, host),
        });
    }

    /// How many commands and subagents the agent left running, and may be waiting for.
    pub fn background(&self) -> usize {
        self.harness.get().background()
    }

    fn step(&mut self, out: &mut Out, step: impl FnOnce(&mut dyn Harness, &mut Host)) {
        let (background, first) = (self.background(), out.events.len());
        step(self.harness.get_mut(), &mut Host::new(&mut self.progress, out));
        if self.background() != background {
            // First, so that whoever acts on the end of a turn already knows what it left running.
            out.events.insert(first, Event::BackgroundChanged);
        }
    }
}
