//! `keeper account`.

use super::{Context, Ending};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Verb {}

pub(super) fn run(verb: Verb, _cx: &mut Context) -> Ending {
    match verb {}
}
