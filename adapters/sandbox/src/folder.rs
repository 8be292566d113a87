//! Writing into a folder that an agent has had the use of, while nothing of that agent runs.
//!
//! Whatever is in the way is removed and never opened, so no link that the agent left leads anywhere.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path};

/// The folder itself is out of the agent's hands.
pub struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    pub fn make(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.0)?;
        fs::set_permissions(self.0, Permissions::from_mode(0o700))
    }

    pub fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        self.clear(path)?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(text.as_bytes())
    }

    /// A link inside `from` is copied as a link.
    pub fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.clear(to)?;
        copy(from, to)
    }

    /// Leaves nothing at `path`, and real folders all the way to it.
    fn clear(&self, path: &Path) -> io::Result<()> {
        let inside = path.strip_prefix(self.0).ok().filter(|inside| {
            inside.file_name().is_some() && inside.components().all(|part| matches!(part, Component::Normal(_)))
        });
        let inside = inside.ok_or_else(|| io::Error::other(format!("it is not in {}", self.0.display())))?;
        let mut folder = self.0.to_owned();
        for part in inside.parent().into_iter().flatten() {
            folder.push(part);
            if folder.symlink_metadata().is_ok_and(|there| there.is_dir()) {
                fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
            } else {
                remove(&folder)?;
                DirBuilder::new().mode(0o700).create(&folder)?;
            }
        }
        remove(path)
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(there) if there.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, from, to) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
        if kind.is_dir() {
            copy(&from, &to)?;
        } else if kind.is_symlink() {
            symlink(from.read_link()?, to)?;
        } else if kind.is_file() {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}
