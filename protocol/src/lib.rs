//! What Apiary's node and its clients say to each other, and the time and the limits that both go by.
//!
//! An [`Action`] is a typed request with its locks. The command line, the MCP server and every other front end are
//! views of the same [`actions`]; the node alone decides who may call which.

pub mod actions;
pub mod board;
mod brief;
mod error;
mod event;
mod id;
pub mod limits;
mod mail;
mod session;
mod time;
pub mod wire;

pub use actions::{Action, Audience};
pub use apiary_runtime::{Lane, Snapshot};
pub use brief::Brief;
pub use error::{Error, ErrorKind};
pub use event::{Event, What};
pub use id::{Id, Principal};
pub use mail::{MAIL_NEED, Mail, MailState};
pub use session::{Finish, Goal, Need, NeedKind, Outcome, RestartPolicy, Session, State, Usage};
pub use time::{DAY, HOUR, MINUTE, Millis, Patience, now, sleep_toward};

/// The built-in keys. Any other word is a key of the user's own.
pub mod keys {
    pub const READ: &str = "read";
    pub const WRITE: &str = "write";
    pub const SPAWN: &str = "spawn";
    pub const MAIL: &str = "mail";
    /// No type has it. With it, a session in a hive's directory acts as that hive's queen.
    pub const QUEEN: &str = "queen";
    /// No type has it. With it, a session may ask for a privileged operation.
    pub const PRIVILEGED: &str = "privileged";

    /// The keys of a built-in type of bee.
    pub fn of_type(name: &str) -> Option<&'static [&'static str]> {
        match name {
            "scout" => Some(&[READ, SPAWN, MAIL]),
            "worker" => Some(&[READ, WRITE, SPAWN, MAIL]),
            _ => None,
        }
    }
}

/// Declares an enum of plain words, spelled the same in JSON, in the store and on the command line.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant,)+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let same = |word: &str| word.replace('-', "_").eq_ignore_ascii_case(&text.replace('-', "_"));
                $(if same($word) { return Ok(Self::$variant); })+
                Err(format!("use one of: {}", Self::WORDS.join(", ")))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "enum": Self::WORDS })
            }
        }
    };
}
pub(crate) use words;
