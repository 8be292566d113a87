//! The process that keeps a repository's files read-only while the person goes on using git.
//!
//! Git changes a file by renaming another over it, and done from outside that takes the mount away. The guard is told of
//! each change, and mounts the new file. Between the two there is a moment, so this is a guardrail and not a wall.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use apiary_os::{Changed, Spot};

use crate::{Access, Checkout, Rules};

/// Where the sandbox of a linked worktree has the common folder as it really is. At its own path it is a layer, since git
/// locks `packed-refs` even to end a cherry-pick.
pub(crate) const REAL_COMMON: &str = "/dev/.git";

/// Call it in the new root, with the capabilities still there. It returns only with an error.
pub(crate) fn keep(mut checkout: Checkout) -> io::Result<()> {
    apiary_os::set_name("keeper-guard");
    let changed = Changed::new()?;
    loop {
        if checkout.is_linked() {
            ["packed-refs", "config", "HEAD"].into_iter().for_each(|name| drop(refresh(&checkout.common, name)));
            // It can make no worktree itself, so any new one is another's.
            checkout = checkout.now();
        }
        let rules = Rules(checkout.rules().into_iter().collect());
        let is_pin =
            |(path, access): &(&_, &Access)| **access == Access::Read && rules.above(Path::new(path)).1.writes();
        let pins: Vec<&Path> = rules.0.iter().filter(is_pin).map(|(path, _)| path.as_path()).collect();
        let mut folders: BTreeSet<&Path> = pins.iter().filter_map(|path| path.parent()).collect();
        let heads = checkout.common.join("refs/heads");
        folders.extend([Path::new(REAL_COMMON), &heads]);
        let _watched: Vec<_> = folders.into_iter().filter_map(|folder| changed.watch(folder).ok()).collect();

        if !checkout.is_linked() {
            // It would send the person's git to other hooks and another configuration.
            let _ = fs::remove_file(checkout.own.join("commondir"));
        }
        let _ = checkout.make_guardable();
        for spot in pins.into_iter().filter_map(|path| Spot::find(path).ok()?).filter(|spot| !spot.is_mounted_on()) {
            let _ = spot.mirror(false, false).and_then(|mirror| mirror.attach(&spot));
        }
        changed.wait()?;
    }
}

/// Shows in the layer the file that has replaced the one there.
fn refresh(common: &Path, name: &str) -> io::Result<()> {
    let (shown, Some(real)) = (common.join(name), Spot::find(&Path::new(REAL_COMMON).join(name))?) else {
        return Ok(());
    };
    if real.path().metadata()?.ino() == shown.symlink_metadata()?.ino() {
        return Ok(());
    }
    let mirror = real.mirror(false, false)?;
    Spot::find(&shown)?.iter().try_for_each(Spot::detach)?;
    Spot::find(&shown)?.iter().try_for_each(|place| mirror.attach(place))
}
