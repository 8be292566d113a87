//! Channels: what is stored of each, and the person's commands on them.
//!
//! `link` reads from a messenger and writes to it, `hear` deals with what comes in, and `notify` sends the inbox out.
//! A token is never stored: it is in the heart's memory, or in a file that the person keeps.

mod grant;
mod hear;
mod link;
mod notify;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::Arc;

use apiary_channel::{Access, KINDS, Kind, Outgoing};
use apiary_hive::Vars;
use apiary_protocol::actions::{ChannelAdd, ChannelAllow, Messenger, PairedChat, PairingCode};
use apiary_protocol::wire::Origin;
use apiary_protocol::{Error, Id, Millis, Need, NeedKind, What};
use apiary_runtime::lock;
use apiary_store::{Op, StoreError, Tx};
use serde::{Deserialize, Serialize};

use crate::desk::SUBJECT;
use crate::request::{About, Said};
use crate::round::Next;
use crate::{Keeper, NAME};

/// Where the heart keeps the channels' tokens, apart from what agents are started with.
const TOKENS: Id = Id(uuid::Uuid::max());
const PROXY: &str = "proxy";
const PAIRING: Millis = 10 * 60 * 1000;

/// It is stored as JSON: add defaulted fields, and rename none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Line {
    kind: String,
    endpoint: String,
    variable: String,
    file: Option<String>,
    bot: String,
    cursor: Option<String>,
    /// The messenger has asked to be sent nothing before this.
    quiet_until: Millis,
    /// How long it asked for, which a clock that is set back must not add to.
    quiet_for: Millis,
    pairing: Option<Pairing>,
    chats: Vec<PairedChat>,
    /// The entries of the inbox that each chat has been sent.
    told: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pairing {
    code: String,
    until: Millis,
    hive: Option<String>,
}

/// A message to a chat, with what a reply to it or a tap under it means. It is stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Posted {
    message: Outgoing,
    hive: Option<String>,
    /// The id and kind of the inbox's entry that it shows.
    need: Option<(String, NeedKind)>,
}

/// Queues it in as many pieces as it takes. Its buttons come under the last.
fn post(tx: &mut Tx, kind: &str, chat: &str, posted: &Posted) -> Result<(), StoreError> {
    let pieces = Kind::named(kind).map(|kind| kind.pieces(&posted.message.text)).unwrap_or_default();
    for (place, text) in pieces.iter().enumerate() {
        let buttons = if place + 1 == pieces.len() { posted.message.buttons.clone() } else { Vec::new() };
        let message = Outgoing { text: (*text).into(), replies_to: posted.message.replies_to.clone(), buttons };
        tx.queue_chat_message(kind, chat, &Posted { message, hive: posted.hive.clone(), need: posted.need.clone() })?;
    }
    Ok(())
}

fn line_of(tx: &Tx, kind: &str) -> Result<Option<Line>, StoreError> {
    Ok(tx.channels::<Line>()?.into_iter().find(|line| line.kind == kind))
}

/// Queues a request's news for the chat that asked, and says whether that is still paired. What is in the inbox reaches
/// it as a notification.
pub(crate) fn answer(
    tx: &mut Tx,
    (kind, chat, message): (&str, &str, &str),
    news: &[Said],
) -> Result<bool, StoreError> {
    if line_of(tx, kind)?.is_none_or(|line| line.chat(chat).is_none()) {
        return Ok(false);
    }
    for said in news.iter().filter(|said| said.about != About::Need) {
        let message = Outgoing { text: said.text.clone(), replies_to: Some(message.into()), buttons: Vec::new() };
        post(tx, kind, chat, &Posted { message, hive: said.hive.clone(), need: None })?;
    }
    Ok(true)
}

fn kind_named(name: &str) -> Result<&'static Kind, Error> {
    let all = Vec::from_iter(KINDS.iter().map(|kind| kind.name)).join(", ");
    Kind::named(name).ok_or_else(|| Error::usage("there is no such kind of channel").hint(format!("use one of: {all}")))
}

impl Line {
    /// What is left of the messenger's pause. If that is unknown, nothing: it asks again.
    fn quiet(&self, now: Millis) -> Millis {
        Some(self.quiet_until.saturating_sub(now)).filter(|left| *left <= self.quiet_for).unwrap_or(0)
    }

    fn chat(&self, id: &str) -> Option<&PairedChat> {
        self.chats.iter().find(|chat| chat.id == id)
    }

    fn access(&self, tokens: &Vars) -> Result<Access, Error> {
        let token = match &self.file {
            Some(file) => apiary_config::profile::read_text(file.as_ref())
                .map_err(Error::usage)?
                .ok_or_else(|| Error::usage(format!("there is no file {file}")).hint("put the bot's token in it"))?,
            None => tokens.get(&self.variable).cloned().ok_or_else(|| {
                Error::usage(format!("{} is not set, and its value is kept only in memory", self.variable))
                    .hint("export it, or keep the token in a file and give that with `keeper channel add --token-file`")
            })?,
        };
        Ok(Access { endpoint: self.endpoint.clone(), token: token.trim().into(), proxy: tokens.get(PROXY).cloned() })
    }

    /// What it needs of a person's variables.
    fn tokens(&self, vars: &Vars) -> Vars {
        let set = |name: &str| vars.get(name).filter(|value| !value.trim().is_empty()).cloned();
        let proxy = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"].into_iter().find_map(set);
        let both = [(self.variable.clone(), set(&self.variable)), (PROXY.into(), proxy)];
        both.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl Keeper {
    async fn lines(&self) -> Result<Vec<Line>, Error> {
        self.site.store.read(|tx| tx.channels()).await
    }

    /// Changes a channel as it is stored at that moment. `change` must refuse before it writes.
    async fn amend_line<T: Serialize + serde::de::DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        kind: &str,
        op: Option<Op>,
        change: impl FnOnce(&mut Tx, &mut Line) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Error> {
        let kind = kind.to_owned();
        self.write(move |tx, _| {
            tx.once(op.as_ref(), |tx| {
                let mut line = line_of(tx, &kind)?.ok_or_else(|| Error::failed(format!("{kind} has been removed")))?;
                let reply = change(tx, &mut line)?;
                tx.put_channel(&kind, &line).map(|()| reply)
            })
        })
        .await
    }

    /// A token that is there stays: another shell may have another bot's under the same name.
    pub(crate) async fn take_tokens(&self, vars: &Vars) -> Result<(), Error> {
        let offered: Vars = self.lines().await?.iter().flat_map(|line| line.tokens(vars)).collect();
        if !offered.is_empty() {
            self.hives.keep(TOKENS, offered.into_iter().chain(self.hives.kept(TOKENS).unwrap_or_default()).collect());
        }
        Ok(())
    }

    /// Puts what keeps a channel from being heard into the inbox, or takes it out.
    async fn set_trouble(&self, kind: &str, why: Option<(NeedKind, String)>) {
        let Some((need, why)) = why else { return drop(lock(&self.troubles).remove(kind)) };
        let (id, text) = (format!("channel-{kind}"), format!("The channel {kind} is not heard: {why}"));
        let since = apiary_protocol::now();
        let entry = Need { id: id.clone(), session: NAME.into(), kind: need, text: text.clone(), since };
        if lock(&self.troubles).insert(kind.into(), entry).is_none() {
            // The inbox has it, whether or not a notification goes out.
            let _ = self.site.store.write(move |tx| tx.event(Some(SUBJECT), &What::Asked { id, need, text })).await;
        }
    }

    /// Gives the channels that are to be heard, and whether any has a chat. One with nobody to hear is not polled.
    pub(crate) async fn see_to_channels(
        self: &Arc<Self>,
        next: &mut Next,
    ) -> Result<(BTreeMap<String, Access>, bool), Error> {
        let (lines, now, mut heard) = (self.lines().await?, apiary_protocol::now(), BTreeMap::new());
        let tokens = self.hives.kept(TOKENS).unwrap_or_default();
        for line in &lines {
            let pairing = line.pairing.as_ref().map(|pairing| pairing.until).filter(|until| *until > now);
            pairing.into_iter().for_each(|until| next.by(until));
            match line.access(&tokens) {
                _ if line.chats.is_empty() && pairing.is_none() => self.set_trouble(&line.kind, None).await,
                Ok(access) => _ = heard.insert(line.kind.clone(), access),
                Err(error) => self.set_trouble(&line.kind, Some((NeedKind::Secret, error.to_string()))).await,
            }
        }
        let has_chats = lines.iter().any(|line| !line.chats.is_empty());
        if has_chats {
            self.notify(&lines).await?;
        }
        Ok((heard, has_chats))
    }

    fn show_line(&self, line: Line) -> Messenger {
        let trouble = lock(&self.troubles).get(&line.kind).map(|need| need.text.clone());
        Messenger { kind: line.kind, bot: line.bot, endpoint: line.endpoint, trouble, chats: line.chats }
    }

    pub async fn channels(&self) -> Result<Vec<Messenger>, Error> {
        Ok(self.lines().await?.into_iter().map(|line| self.show_line(line)).collect())
    }

    /// Asks the messenger whose token it is, and stores nothing unless it knows.
    pub async fn add_channel(self: &Arc<Self>, add: ChannelAdd, origin: &Origin) -> Result<Messenger, Error> {
        let kind = kind_named(&add.kind)?;
        let old = self.lines().await?.into_iter().find(|line| line.kind == kind.name);
        let kept =
            |part: fn(&Line) -> &String, otherwise: &str| old.as_ref().map_or(otherwise, |old| part(old)).to_owned();
        let file = add.file.map(|file| std::path::Path::new(&origin.cwd).join(file).to_string_lossy().into());
        let mut line = Line {
            kind: kind.name.into(),
            endpoint: add.endpoint.unwrap_or_else(|| kept(|line| &line.endpoint, kind.endpoint)),
            file: file.or_else(|| old.as_ref().filter(|_| add.variable.is_none())?.file.clone()),
            variable: add.variable.unwrap_or_else(|| kept(|line| &line.variable, kind.variable)),
            ..Line::default()
        };
        let tokens = line.tokens(&origin.env);
        let channel = (kind.open)(&line.access(&tokens)?).map_err(Error::usage)?;
        line.bot = channel.identify().await.map_err(Error::failed)?;
        let mut kept = self.hives.kept(TOKENS).unwrap_or_default();
        kept.remove(PROXY);
        self.hives.keep(TOKENS, kept.into_iter().chain(tokens).collect());
        let stored = self.write(move |tx, _| {
            // Another bot has other chats, and counts its updates afresh.
            match line_of(tx, kind.name)?.filter(|old| old.bot == line.bot) {
                Some(old) => line = Line { endpoint: line.endpoint, variable: line.variable, file: line.file, ..old },
                None => tx.delete_channel(kind.name)?,
            }
            tx.put_channel(kind.name, &line).map(|()| line)
        });
        let line = stored.await?;
        self.set_trouble(kind.name, None).await;
        Ok(self.show_line(line))
    }

    /// The code works once. A new one replaces it.
    pub async fn pair(self: &Arc<Self>, kind: Option<&str>, hive: Option<&str>) -> Result<PairingCode, Error> {
        let (kind, lines) = (kind.map(kind_named).transpose()?, self.lines().await?);
        let line = match &Vec::from_iter(lines.iter().filter(|line| kind.is_none_or(|kind| kind.name == line.kind)))[..]
        {
            [line] => *line,
            [] => return Err(Error::usage("there is no such channel").hint("run `keeper channel add telegram` first")),
            _ => return Err(Error::usage("there are several channels").hint("name one")),
        };
        let hive = hive.map(|name| self.hive(name).map(|hive| hive.name.clone())).transpose()?;
        let mut bytes = [0; 16];
        std::fs::File::open("/dev/urandom").and_then(|mut file| file.read_exact(&mut bytes)).map_err(Error::failed)?;
        let (code, until) = (format!("{:032x}", u128::from_le_bytes(bytes)), apiary_protocol::now() + PAIRING);
        let pairing = Pairing { code: code.clone(), until, hive };
        let store = move |_: &mut Tx, line: &mut Line| {
            line.pairing = Some(pairing);
            Ok(())
        };
        self.amend_line(&line.kind, None, store).await?;
        Ok(PairingCode { how: (kind_named(&line.kind)?.how_to_pair)(&line.bot, &code), code, until })
    }

    /// The kind and id of the chat that a person means: by `kind:id`, its id, or its title.
    async fn meant(&self, typed: &str) -> Result<(String, String), Error> {
        let (lines, typed) = (self.lines().await?, typed.trim().to_lowercase());
        let chats = lines.iter().flat_map(|line| line.chats.iter().map(move |chat| (&line.kind, chat)));
        let is_it = |(kind, chat): &(&String, &PairedChat)| {
            [format!("{kind}:{}", chat.id), chat.id.clone(), chat.title.to_lowercase()].contains(&typed)
        };
        match &Vec::from_iter(chats.filter(is_it))[..] {
            [(kind, chat)] => Ok(((*kind).clone(), chat.id.clone())),
            [] => Err(Error::usage("no paired chat has that name").hint("see `keeper channel list`")),
            _ => Err(Error::usage("several chats have that name").hint("give its id, from `keeper channel list`")),
        }
    }

    async fn amend_chat(
        self: &Arc<Self>,
        typed: &str,
        op: Option<Op>,
        change: impl FnOnce(&mut PairedChat) + Send + 'static,
    ) -> Result<Messenger, Error> {
        let (kind, id) = self.meant(typed).await?;
        let amended = self.amend_line(&kind, op, move |_, line| {
            line.chats.iter_mut().find(|chat| chat.id == id).map(change);
            Ok(Line { pairing: None, ..line.clone() })
        });
        Ok(self.show_line(amended.await?))
    }

    pub async fn bind(self: &Arc<Self>, chat: &str, hive: Option<&str>, op: Option<Op>) -> Result<Messenger, Error> {
        let hive = hive.map(|name| self.hive(name).map(|hive| hive.name.clone())).transpose()?;
        self.amend_chat(chat, op, |chat| chat.hive = hive).await
    }

    pub async fn allow(
        self: &Arc<Self>,
        hive: &apiary_hive::Hive,
        ask: ChannelAllow,
        op: Option<Op>,
    ) -> Result<Messenger, Error> {
        let new = grant::make(&hive.name, &hive.version(), &ask, apiary_protocol::now())?;
        self.amend_chat(&ask.chat, op, |chat| {
            chat.grants.retain(|old| (&old.hive, &old.kind, &old.state) != (&new.hive, &new.kind, &new.state));
            chat.grants.push(new);
        })
        .await
    }

    pub async fn deny(self: &Arc<Self>, chat: &str, op: Option<Op>) -> Result<Messenger, Error> {
        self.amend_chat(chat, op, |chat| chat.grants.clear()).await
    }

    /// Forgets a channel, or one chat.
    pub async fn forget(self: &Arc<Self>, name: &str, op: Option<Op>) -> Result<(), Error> {
        let earlier = op.clone();
        if self.site.store.read(move |tx| tx.replay::<()>(earlier.as_ref())).await?.is_some() {
            return Ok(());
        }
        if let Some(line) = self.lines().await?.into_iter().find(|line| line.kind.eq_ignore_ascii_case(name)) {
            let kind = line.kind.clone();
            self.write(move |tx, _| tx.once(op.as_ref(), |tx| tx.delete_channel(&kind))).await?;
            let mut tokens = self.hives.kept(TOKENS).unwrap_or_default();
            tokens.remove(&line.variable);
            self.hives.keep(TOKENS, tokens);
            self.set_trouble(&line.kind, None).await;
            return Ok(());
        }
        let (kind, id) = self.meant(name).await?;
        self.amend_line(&kind, op, move |tx, line| {
            line.chats.retain(|chat| chat.id != id);
            line.told.remove(&id);
            tx.move_chat_messages(&line.kind, &id, None)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_never_longer_than_the_messenger_asked() {
        let line = Line { quiet_until: 10_000, quiet_for: 3_000, ..Line::default() };
        assert_eq!([1_000, 7_000, 9_000, 11_000].map(|now| line.quiet(now)), [0, 3_000, 1_000, 0]);
    }
}
