//! One channel's reader and writer.
//!
//! The cursor is stored only after all before it has been dealt with, so nothing that a person sent is lost. A message
//! is marked as sent only after the messenger has taken it. Messengers have no way to make that safe to repeat, so a
//! kill between the two sends that one message twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use apiary_channel::{Access, Channel, Fault, Kind};
use apiary_protocol::{Error, Lane, NeedKind};
use apiary_store::Letter;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Line, Posted};
use crate::Keeper;
use crate::desk::SUBJECT;

/// The pause after a failure: at first, and at most.
const BACKOFF: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
/// Failures in a row before the inbox hears of a messenger that cannot be reached.
const PATIENCE: u32 = 8;
/// A server that does not hold a poll is asked no more often than this.
const POLL_GAP: Duration = Duration::from_millis(500);

fn pause(fault: &Fault, failures: u32) -> Duration {
    match fault {
        Fault::Wait(pause) => *pause,
        _ => BACKOFF.0.saturating_mul(1 << failures.min(16)).min(BACKOFF.1),
    }
}

fn local(error: Error) -> Fault {
    Fault::Unreachable(error.message)
}

impl Keeper {
    pub(crate) async fn serve(self: Arc<Self>, kind: String, access: Access) {
        let Some(opened) = Kind::named(&kind).map(|kind| (kind.open)(&access)) else { return };
        match opened {
            Ok(channel) => {
                self.set_trouble(&kind, None).await;
                tokio::join!(self.read(&kind, &*channel), self.send(&kind, &*channel));
            }
            Err(why) => self.set_trouble(&kind, Some((NeedKind::Hive, why))).await,
        }
    }

    async fn line(&self, kind: &str) -> Result<Line, Fault> {
        let line = self.lines().await.map_err(local)?.into_iter().find(|line| line.kind == kind);
        line.ok_or_else(|| Fault::Unreachable("it has been removed".into()))
    }

    async fn read(self: &Arc<Self>, kind: &str, channel: &dyn Channel) {
        let (mut failures, mut is_known) = (0, false);
        loop {
            let Err(fault) = self.poll(kind, channel, &mut is_known).await else {
                failures = 0;
                continue;
            };
            if matches!(fault, Fault::Broken(_)) || failures >= PATIENCE {
                self.set_trouble(kind, Some((NeedKind::Hive, fault.to_string()))).await;
            }
            sleep(pause(&fault, failures)).await;
            failures += 1;
        }
    }

    async fn poll(self: &Arc<Self>, kind: &str, channel: &dyn Channel, is_known: &mut bool) -> Result<(), Fault> {
        let (began, line) = (Instant::now(), self.line(kind).await?);
        // One bot's cursor would throw away another's messages.
        if !*is_known && channel.identify().await? != line.bot {
            return Err(Fault::Broken(format!(
                "the token is not that of {}; run `keeper channel add` again",
                line.bot
            )));
        }
        *is_known = true;
        let (all, cursor) = channel.receive(line.cursor.clone()).await?;
        self.set_trouble(kind, None).await;
        for incoming in all {
            self.hear(kind, channel, incoming).await.map_err(local)?;
        }
        if cursor == line.cursor {
            sleep_until(began + POLL_GAP).await;
            return Ok(());
        }
        let store = move |_: &mut apiary_store::Tx, line: &mut Line| {
            line.cursor = cursor;
            Ok(())
        };
        self.amend_line(kind, None, store).await.map_err(local)
    }

    async fn send(self: &Arc<Self>, kind: &str, channel: &dyn Channel) {
        let (mut stored, mut ready, mut failures) = (self.stored.subscribe(), HashMap::new(), 0);
        loop {
            stored.mark_unchanged();
            match self.send_next(kind, channel, &mut ready).await {
                Ok(due) => {
                    failures = 0;
                    tokio::select! {
                        _ = stored.changed() => {}
                        () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                    }
                }
                Err(fault) => {
                    sleep(pause(&fault, failures)).await;
                    failures += 1;
                }
            }
        }
    }

    /// Sends one message if one is due. Gives when to look again, if any waits. `ready` has when each chat takes its next.
    async fn send_next(
        self: &Arc<Self>,
        kind: &str,
        channel: &dyn Channel,
        ready: &mut HashMap<String, Instant>,
    ) -> Result<Option<Instant>, Fault> {
        let (own, now) = (kind.to_owned(), Instant::now());
        let waiting = self.site.store.read(move |tx| tx.next_chat_messages::<Posted>(&own)).await.map_err(local)?;
        let due = |chat: &String| ready.get(chat).copied().unwrap_or(now).max(now);
        let Some((number, chat, posted)) = waiting.into_iter().min_by_key(|(number, chat, _)| (due(chat), *number))
        else {
            return Ok(None);
        };
        let quiet = Duration::from_millis(self.line(kind).await?.quiet(apiary_protocol::now()));
        if due(&chat) > now || !quiet.is_zero() {
            return Ok(Some(due(&chat).max(Instant::now() + quiet)));
        }
        let sending = self.sending.lock().await;
        let (sent, (to_it, to_any)) = (channel.send(&chat, &posted.message).await, channel.pace(&chat));
        ready.insert(chat.clone(), Instant::now() + to_it);
        let (id, undelivered) = match sent {
            Ok(id) => (Some(id), None),
            Err(Fault::Declined(why)) => {
                let why = format!("A message to {kind}:{chat} is given up: {why}");
                tracing::warn!("{why}");
                // Only an answer. A notification is in the inbox already, and this mail will be one in its turn.
                (None, posted.message.replies_to.is_some().then(|| format!("{why}\n{}", posted.message.text)))
            }
            Err(Fault::Moved(to)) => return self.move_chat(kind, chat, to).await.map(|()| Some(now)).map_err(local),
            Err(Fault::Wait(pause)) => {
                // Stored, so that no restart cuts it short.
                let store = move |_: &mut apiary_store::Tx, line: &mut Line| {
                    line.quiet_for = pause.as_millis() as u64 + 1;
                    line.quiet_until = apiary_protocol::now() + line.quiet_for;
                    Ok(())
                };
                let _ = self.amend_line(kind, None, store).await;
                return Err(Fault::Wait(pause));
            }
            Err(fault) => return Err(fault),
        };
        // Until this is stored, the message would go out again and again.
        let mark = move |tx: &mut apiary_store::Tx| {
            if let Some(text) = &undelivered {
                tx.post(&Letter { from: Some(SUBJECT), to: None, lane: Lane::NextTurn, text })?;
            }
            tx.chat_message_sent(number, id.as_deref())
        };
        while self.site.store.write(mark.clone()).await.is_err() {
            sleep(BACKOFF.0).await;
        }
        drop(sending);
        sleep(to_any).await;
        Ok(Some(now))
    }
}
