//! Who is calling: the one rule that the node, the holders and the commands that need no node all apply.
//!
//! A caller is a session only by ancestry, which it cannot choose. Its mark, which it can lower to look like another's,
//! only ever counts against it. Whatever cannot be found out makes it a stranger.

use std::io;

use apiary_os::{Mark, Peer, Process, boot_id, user_id};

use crate::{Custody, Role};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    /// The owner of the home, from outside all of its sessions.
    Operator,
    Node,
    /// The holder of the session with this id, or a descendant of it.
    Session(String),
    /// No one who may act, and why: a clause that begins with "it".
    Stranger(String),
}

impl Custody {
    pub fn identify(&self, peer: &Peer) -> Caller {
        self.trace(peer).unwrap_or_else(untraceable)
    }

    /// Who this process would be as a caller. Needs no node.
    pub fn identify_self(&self) -> Caller {
        if let Some(id) = self.sandboxed_as() {
            return Caller::Session(id);
        }
        Process::current().map_or_else(untraceable, |process| self.identify(&Peer { process, uid: user_id() }))
    }

    fn trace(&self, peer: &Peer) -> io::Result<Caller> {
        let node = self.appointment(Role::Node)?.filter(|(node, _)| node.boot == boot_id());
        if node.as_ref().is_some_and(|(node, _)| *node == peer.process) {
            return Ok(Caller::Node);
        }
        // Read before the walk, which proves that the pid has not changed hands since.
        let mark = Mark::of(peer.process.pid)?;
        for ancestor in peer.process.lineage()? {
            if let Some(id) = self.held_by(&ancestor)? {
                return Ok(Caller::Session(id));
            }
            if node.as_ref().is_some_and(|(node, _)| *node == ancestor) {
                return Ok(Caller::Stranger("it was started by the node, outside any session".into()));
            }
        }
        if peer.uid != user_id() {
            return Ok(Caller::Stranger(format!("it runs as another user (uid {})", peer.uid)));
        }
        Ok(self.objection(mark, node)?.map_or(Caller::Operator, Caller::Stranger))
    }

    /// Why a caller with this mark cannot be the operator. The node's own mark is the base: it is not `NONE` when
    /// this whole home runs inside a session of another.
    fn objection(&self, mark: Mark, node: Option<(Process, Mark)>) -> io::Result<Option<String>> {
        if mark == Mark::NONE || node.as_ref().is_some_and(|(_, base)| *base == mark) {
            return Ok(None);
        }
        let holders = self.holders()?;
        if let Some((id, _)) = holders.iter().find(|(_, holder)| holder.mark.covers(mark)) {
            return Ok(Some(format!("it bears the mark of session {id}, but cannot be traced to its holder")));
        }
        // A home with no node and no sessions has no base, and a session of any other home may take it up.
        let narrowed = node.is_some_and(|(node, base)| mark < base && (!holders.is_empty() || node.is_alive()));
        Ok(narrowed.then(|| "it bears a session's mark (its `ulimit -Hx` is lower than the node's)".into()))
    }
}

fn untraceable(error: io::Error) -> Caller {
    Caller::Stranger(format!("it cannot be traced: {error}"))
}
