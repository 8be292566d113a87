//! Which process belongs to which session, and the emergency stop.
//!
//! All of it is kept in a few small files, so that the node, a holder and a lone command reach the same answers with
//! no database and without asking one another:
//!
//! ```text
//! state/sessions/<id>/holder        a link that names the session's holder and its mark
//! state/holders/<boot.pid.start>    the way back: a link that names a holder's mark and its session
//! state/{node,heart,starting}.id    the process that has each role
//! state/estop/{clear,frozen,stopped}   one file, whose name is the state of the latch
//! ```
//!
//! Outside a sandbox this is a guardrail and not a wall: a process that may write to `state/` can change any of it.

mod caller;
mod ending;
mod estop;
mod holders;
mod latch;
mod record;
mod roles;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub use caller::Caller;
pub use ending::end_processes;
pub use estop::Frozen;
pub use holders::Holder;
pub use latch::Latch;
pub use roles::Role;

const BEHIND_THE_DOOR: &str = "door/node.sock";
const INSIDE: &str = "inside";

/// The records of one home.
#[derive(Debug, Clone)]
pub struct Custody {
    state: PathBuf,
}

impl Custody {
    /// Touches nothing.
    pub fn at(state_dir: impl Into<PathBuf>) -> Custody {
        Custody { state: state_dir.into() }
    }

    /// Makes in advance all that an estop needs, and drops the index of earlier boots. Safe to repeat; it never
    /// changes the latch.
    pub fn prepare(&self) -> io::Result<()> {
        self.prepare_latch()?;
        make_private_dir(&self.state.join("sessions"))?;
        self.prepare_index()
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn session_dir(&self, id: &str) -> PathBuf {
        self.state.join("sessions").join(id)
    }

    /// The node's control socket.
    pub fn socket(&self) -> PathBuf {
        self.state.join("node.sock")
    }

    /// Gives the socket a second name, in a folder of its own. A sandbox has that folder, and so also the socket of a
    /// later heart. Call it once the socket is bound.
    pub fn open_door(&self) -> io::Result<()> {
        make_private_dir(&self.state.join("door"))?;
        if_present(fs::remove_file(self.socket_behind_the_door()))?;
        fs::hard_link(self.socket(), self.socket_behind_the_door())
    }

    /// The only name by which the socket answers where Landlock is alone.
    pub fn socket_behind_the_door(&self) -> PathBuf {
        self.state.join(BEHIND_THE_DOOR)
    }

    /// All that the sandbox of session `id` has of these records: the folder of the socket, and two links with their
    /// targets.
    pub fn seen_from_a_sandbox(&self, id: &str) -> (PathBuf, [(PathBuf, PathBuf); 2]) {
        (self.state.join("door"), [(self.socket(), BEHIND_THE_DOOR.into()), (self.state.join(INSIDE), id.into())])
    }

    /// The session of this home in whose sandbox this process is. One of Landlock alone does not tell.
    pub fn sandboxed_as(&self) -> Option<String> {
        Some(fs::read_link(self.state.join(INSIDE)).ok()?.to_string_lossy().into())
    }

    /// Whether this process is in a sandbox of this home, of either kind.
    pub fn is_sandboxed(&self) -> bool {
        // No socket can be opened, but only Landlock gives this reason for one that can be found.
        let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        self.sandboxed_as().is_some() || (self.socket().exists() && fs::File::open(self.socket()).is_err_and(is_denied))
    }
}

fn make_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Turns "no such file" into `None`, and keeps every other error.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
