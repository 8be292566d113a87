//! What an observer of a run is told. Steps that are read back from a journal are not told again.

use crate::{Birth, Decision, Finish, Note, Turn};

/// Something that happened to a bee.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// It entered its cell, which has this name.
    Enter(&'a str),
    /// Its mind is about to be shown this.
    View(&'a Turn),
    /// Its mind chose this.
    Action(&'a Decision),
    /// Its log gained a note that is no error.
    Observe(&'a Note),
    /// It has a new child.
    Spawn(&'a Birth),
    /// It has its result.
    Resolve(&'a Finish),
    /// Its log gained a note of something that went wrong.
    Error(&'a str),
}
