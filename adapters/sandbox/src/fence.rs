//! A policy held by Landlock alone, for a user who gets no namespaces.
//!
//! A right that Landlock grants holds for all that is below. So a folder with something to hide gets none, and each of its
//! other entries gets its own. Inside a folder that can be written nothing can be taken back: what is to be read-only
//! there stays open, as `docs/sandbox.md` says, and what is to be hidden refuses the start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use apiary_os::{Landlock, Right, Spot};

use crate::view::{DEVICES, redacted};
use crate::{Access, Rules};

/// The error is a sentence for a person, with a hint.
pub(crate) fn check(rules: &Rules) -> Result<(), String> {
    let secrets = rules.0.iter().filter(|(_, it)| matches!(it, Access::Hidden | Access::Empty | Access::Redacted));
    for (path, _) in secrets.filter(|(path, _)| path.symlink_metadata().is_ok()) {
        if let Some(folder) = path.ancestors().find(|above| rules.0.get(*above).is_some_and(Access::writes)) {
            return Err(format!(
                "without user namespaces, a sandbox cannot hide {} while it lets the session write {}\n\
                 hint: `keeper doctor` says how to get them; or else move it out of there, or if that is a login's \
                 folder, give the runtime a `credential`",
                path.display(),
                folder.display()
            ));
        }
    }
    Ok(())
}

/// Call it once the privileges are dropped.
pub(crate) fn enforce(landlock: Landlock, mut rules: Rules) -> io::Result<()> {
    check(&rules).map_err(io::Error::other)?;
    let dev = Path::new("/dev");
    rules.0.entry(dev.into()).or_insert(Access::Empty);
    let devices = DEVICES.iter().map(|name| dev.join(name)).chain(apiary_os::own_terminal());
    rules.0.extend(devices.chain([dev.join("ptmx")]).map(|device| (device, Access::Write)));
    for (path, access) in &mut rules.0 {
        match access {
            Access::Redacted if has_no_secret(path) => *access = Access::Read,
            Access::Cache => make_last_folder(path),
            _ => {}
        }
    }
    let find = |(path, right): (PathBuf, Right)| Some((Spot::find(&path).ok()??, right));
    landlock.enforce_on_files(rights(&rules).into_iter().filter_map(find))
}

fn has_no_secret(path: &Path) -> bool {
    path.is_file() && fs::read_to_string(path).is_ok_and(|text| redacted(&text) == text)
}

/// The session could not make a cache itself. Where even the folder above is missing, so is the tool.
fn make_last_folder(path: &Path) {
    if let (Some(Ok(Some(above))), Some(name)) = (path.parent().map(Spot::find), path.file_name()) {
        let _ = above.make_folder(name.as_ref());
    }
}

fn rights(rules: &Rules) -> Vec<(PathBuf, Right)> {
    let closed = rules.0.iter().filter(|(_, access)| !access.shows());
    let parents: BTreeSet<&Path> = closed.filter_map(|(path, _)| path.parent()).collect();
    let split: BTreeSet<&Path> = parents.into_iter().flat_map(Path::ancestors).collect();
    let listed = split.iter().filter(|folder| rules.at(folder).1.shows());
    // A right on a link does not reach what it leads to, since a spot is the link itself.
    let entries = listed.flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten()).map(|it| it.path());
    let shown = rules.0.iter().filter(|(_, access)| access.shows()).map(|(path, _)| path.clone());
    let read = entries.filter(|path| !rules.0.contains_key(path)).chain(shown);
    let more = rules.0.iter().filter_map(|(path, access)| match access {
        Access::Socket => Some((path.clone(), Right::Connect)),
        _ => access.writes().then(|| (path.clone(), Right::Write)),
    });
    read.filter(|path| !split.contains(path.as_path())).map(|path| (path, Right::Read)).chain(more).collect()
}
