//! `keeper park` and `keeper resume`.

use apiary_protocol::actions::{Park, Resume};

use super::{Context, Ending};
use crate::view::{KEEPER, count, session};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A hive, or a session with its descendants [default: everything]
    target: Option<String>,
}

pub(super) fn park(Args { target }: Args, cx: &mut Context) -> Ending {
    cx.out.note(|style| if style.columns.is_some() { "Parking; each agent is asked for a note…\n" } else { "" }.into());
    cx.client.waiting();
    cx.show(&Park { target }, |style, parked| {
        if parked.is_empty() {
            return format!("Nothing to park. `{} status` shows what there is.\n", *KEEPER);
        }
        let each =
            parked.iter().map(|one| session::standing(style, one) + &style.quote(one.note.as_deref().unwrap_or("")));
        format!("{}`{} resume` continues.\n", each.collect::<String>(), *KEEPER)
    })
}

pub(super) fn resume(Args { target }: Args, cx: &mut Context) -> Ending {
    let custody = cx.client.custody.clone();
    let was_stopped = custody.latch().is_some();
    cx.show(&Resume { target }, |style, woke| {
        let lifted = if was_stopped && custody.latch().is_none() { "Lifted the emergency stop.\n" } else { "" };
        match woke.len() {
            0 => format!("{lifted}Nothing to resume. `{} status` shows what there is.\n", *KEEPER),
            number => format!("{lifted}Resumed {}:\n{}", count(number, "session"), session::list_of(style, &woke)),
        }
    })
}
