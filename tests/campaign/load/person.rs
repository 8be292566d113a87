//! A person who looks at the inbox, and does the three things that the docs leave to one after a fault.

use std::sync::atomic::Ordering::SeqCst;

use apiary_protocol::{Need, NeedKind};

use crate::record::Harm;
use crate::world::World;

const TABLE: &str = "What a person had to do";
pub(super) const NO_ROOM: &str = "its check met a full disk";

/// Until all other work has ended.
pub(crate) fn attend(world: &World) {
    let World { north, record, .. } = world;
    while world.at_work.load(SeqCst) > 0 {
        world.pause(1000);
        let inbox: Vec<Need> = world.read(north, &["inbox"]);
        for need in &inbox {
            // Git names the lock, and a power cut is the only fault that leaves one.
            let lock = need.text.split([' ', '\'']).find(|word| word.starts_with('/') && word.ends_with(".lock"));
            if let Some(lock) = lock.filter(|lock| is_stale(world, lock)) {
                record.note(format_args!("  person  removes {lock}"));
                record.count(
                    TABLE,
                    "remove a lock file of git after a reboot",
                    std::fs::remove_file(lock).iter().count(),
                );
            } else if need.kind == NeedKind::Secret {
                record.note(format_args!("  person  resumes {}", need.session));
                let is_done = world.attempt(north, &["resume", &need.session]).status.success();
                record.count(TABLE, "resume a session whose key died with its holder and the node", is_done.into());
            } else if need.kind != NeedKind::Mail && need.text.contains(NO_ROOM) {
                record.note(format_args!("  person  approves {}", need.id));
                let is_done = world.attempt(north, &["approve", &need.id]).status.success();
                record.count(TABLE, "approve a change whose check met a full disk", is_done.into());
            }
        }
        if inbox.iter().any(|need| need.kind == NeedKind::Mail) {
            world.attempt(north, &["mail", "read"]);
        }
    }
}

/// Whether there has been a reboot since the file was made.
fn is_stale(world: &World, file: &str) -> bool {
    let age = std::fs::metadata(file).and_then(|it| it.modified()).ok().and_then(|made| made.elapsed().ok());
    age.is_some_and(|age| world.record.had(std::time::Instant::now() - age, &[Harm::Kill(None)]))
}
