//! Playbook.json: reading, composing and checking it.

mod model;
mod suggest;
mod time;
mod value;

pub use model::*;
pub use time::Span;
