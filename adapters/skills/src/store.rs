//! `state/skills/<digest>/`. A folder appears there whole, and changes only to be repaired.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use apiary_config::Home;
use tempfile::TempDir;

use crate::Error;
use crate::package::Package;

fn root(home: &Home) -> PathBuf {
    home.state().join("skills")
}

fn place(home: &Home, digest: &str) -> PathBuf {
    root(home).join(digest.trim_start_matches("sha256:"))
}

/// `None` if it is not there, or is no longer what the digest says.
pub(crate) fn get(home: &Home, digest: &str) -> Option<(PathBuf, Package)> {
    let dir = place(home, digest);
    let package = Package::of_folder(&dir).ok().filter(|package| package.digest == digest)?;
    Some((dir, package))
}

pub(crate) fn put(home: &Home, package: &Package) -> Result<PathBuf, Error> {
    let (dir, is_there) = (place(home, &package.digest), || get(home, &package.digest).is_some());
    if is_there() {
        return Ok(dir);
    }
    let scratch = scratch(home)?;
    let (new, damaged) = (scratch.path().join("new"), scratch.path().join("damaged"));
    write(&new, package).map_err(|cause| unwritable(home, &cause))?;
    // What is in the way is damaged, unless another process has just stored the same.
    if fs::rename(&new, &dir).is_err() && !is_there() {
        fs::rename(&dir, damaged).and_then(|()| fs::rename(&new, &dir)).map_err(|cause| unwritable(home, &cause))?;
    }
    Ok(dir)
}

/// A folder in the store that is removed when dropped.
pub(crate) fn scratch(home: &Home) -> Result<TempDir, Error> {
    home.create()?;
    fs::create_dir_all(root(home)).and_then(|()| TempDir::new_in(root(home))).map_err(|cause| unwritable(home, &cause))
}

fn write(dir: &Path, package: &Package) -> io::Result<()> {
    for (path, file) in &package.files.by_path {
        let path = dir.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut new = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        new.write_all(&file.bytes)?;
        new.set_permissions(fs::Permissions::from_mode(if file.executable { 0o555 } else { 0o444 }))?;
    }
    Ok(())
}

fn unwritable(home: &Home, cause: &io::Error) -> Error {
    let problem = format!("cannot write in {}: {cause}", root(home).display());
    Error::failed(problem, "only the operator installs skills; check too that the disk has room")
}
