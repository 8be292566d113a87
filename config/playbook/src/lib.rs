//! Playbook.json: reading, composing and checking it. `docs/playbooks.md` is the reference.
//!
//! [`load`] takes a file through these steps, and stops after the first three if one finds an error:
//!
//! 1. `json` reads it, keeping every position.
//! 2. `shape` checks it against `format`, from which [`schema`] is also made.
//! 3. `compose` follows `extends` and `uses`, and `merge` applies the overrides.
//! 4. `resolve` looks up every name and types every value, giving a [`Playbook`].
//! 5. `check` judges each workflow as a whole.
//!
//! Nothing here is async, and files are read only through a [`Source`].

pub mod bundled;
mod check;
mod compose;
mod describe;
mod finding;
mod format;
mod json;
mod load;
mod merge;
mod model;
mod resolve;
mod schema;
mod shape;
mod source;
mod suggest;
mod time;
mod value;

pub use finding::Finding;
pub use load::{Loaded, load};
pub use model::*;
pub use schema::schema;
pub use source::{BOARD_CONFIG, Beside, File, PROJECT_FILE, Source, TEMPLATE_SUFFIX, named};
pub use time::Span;
