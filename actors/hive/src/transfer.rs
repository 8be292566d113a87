//! A board as files: exports, imports, and the snapshot of an emergency stop.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use apiary_board::Board;
use apiary_protocol::Error;
use apiary_protocol::actions::Transfer;
use apiary_store::Op;

use crate::hive::Keeping;
use crate::{Hive, blocking};

/// Snapshots that are kept of one hive.
const SNAPSHOTS: usize = 3;

impl Hive {
    /// Gives also the last operation that is in it.
    pub async fn export(&self, dir: PathBuf) -> Result<(Transfer, u64), Error> {
        let Keeping::Stored(number) = self.keeping else { return Err(Error::usage("a dream leaves no files")) };
        let board = self.read(|board| Ok(board.clone())).await?;
        let log = self.log(number, board.seq()).await?;
        blocking(move || {
            write(&dir, board.export(&log)).map_err(|error| {
                Error::failed(format!("cannot export to {}: {error}", dir.display())).hint("name another folder")
            })?;
            Ok((Transfer { dir: dir.to_string_lossy().into(), items: board.counts().1 }, board.seq()))
        })
        .await
    }

    pub async fn import(self: &Arc<Self>, dir: PathBuf, op: Option<Op>) -> Result<Transfer, Error> {
        let (version, from) = (self.version(), dir.clone());
        let (playbook, digest) = (version.playbook.clone(), version.digest.clone());
        let (board, log) = blocking(move || {
            let pages = fs::read_dir(from.join(apiary_board::ITEMS)).into_iter().flatten().flatten();
            let pages: Vec<String> = pages.map(|page| page.file_name().to_string_lossy().into()).collect();
            let log = apiary_board::import(|name| read_file(&from.join(name)), &pages)?;
            Ok((Board::replay(playbook, digest, log.iter().cloned()), log))
        })
        .await?;
        let name = self.name.clone();
        let is_empty = move |board: &Board| match board.counts().1 + board.decisions().len() {
            0 => Ok(()),
            _ => Err(Error::refused(format!("the board of {name} is not empty, and an import would replace it"))
                .hint("import into a new hive; `keeper hive remove` keeps an export of this one")),
        };
        // First, so that no crash leaves an imported tool free to run again.
        let (check, imported) = (is_empty.clone(), board.seq());
        if self.read(move |board| Ok(check(board).is_ok())).await? {
            self.amend(None, |record| record.imported = imported).await?;
        }
        self.change(op, move |pen| {
            is_empty(pen.board())?;
            pen.replace(board, log, version)?;
            Ok(Transfer { dir: dir.to_string_lossy().into(), items: pen.board().counts().1 })
        })
        .await
    }

    /// Once for each emergency stop: at that time, or at the node's next start.
    pub(crate) async fn snapshot_under_estop(&self) -> Result<(), Error> {
        let site = &self.yard.site;
        let Some(latch) = site.custody.latch().filter(|latch| latch.confirmed && self.dream().is_none()) else {
            return Ok(());
        };
        let all = site.home.state().join("snapshots").join(&self.name);
        let dir = all.join(latch.at_ms.to_string());
        if !dir.exists() {
            self.export(dir).await?;
            blocking(move || drop_old(&all).map_err(Error::failed)).await?;
        }
        Ok(())
    }
}

/// Checked before opening, which would wait for ever on a pipe.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    if path.metadata()?.is_file() { fs::read(path) } else { Err(io::Error::other("it is not a regular file")) }
}

fn drop_old(all: &Path) -> io::Result<()> {
    let mut snapshots = fs::read_dir(all)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    snapshots.sort();
    snapshots.iter().rev().skip(SNAPSHOTS).try_for_each(fs::remove_dir_all)
}

/// Fills a new folder, and only then puts it in place. So a failure leaves the last export whole, and no link that an
/// agent left in it is followed. What is in the folder and is not an export's is kept.
fn write(dir: &Path, files: Vec<(String, String)>) -> io::Result<()> {
    if dir.is_symlink() {
        return Err(io::Error::other("it is a link"));
    }
    let is_export = dir.join("MANIFEST").is_file();
    if !is_export
        && fs::read_dir(dir)
            .is_ok_and(|mut entries| entries.any(|entry| entry.is_ok_and(|one| one.file_name() != ".git")))
    {
        return Err(io::Error::other("it has other files, and no earlier export"));
    }
    let parent = dir.parent().ok_or_else(|| io::Error::other("it is the root"))?;
    fs::create_dir_all(parent)?;
    let (new, old) = (tempfile::tempdir_in(parent)?, tempfile::tempdir_in(parent)?);
    let fresh = new.path().join("board");
    for (name, text) in files {
        let path = fresh.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)?;
    }
    rustix::fs::syncfs(fs::File::open(&fresh)?)?;
    if !dir.exists() {
        return fs::rename(fresh, dir);
    }
    for entry in fs::read_dir(&fresh)? {
        let name = entry?.file_name();
        if dir.join(&name).symlink_metadata().is_ok() {
            fs::rename(dir.join(&name), old.path().join(&name))?;
        }
        fs::rename(fresh.join(&name), dir.join(&name))?;
    }
    Ok(())
}
