//! `keeper backup` and `keeper restore`: a home as one tar archive. Neither needs the node, and neither replaces anything.
//!
//! A backup is the home as a power cut would have left it: the database of one instant, and files that are no older.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use apiary_config::Home;
use apiary_protocol::Error;

use crate::cli::{Context, Ending, tool};
use crate::launch;
use crate::view::{KEEPER, text};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The archive, a .tar.gz
    file: PathBuf,
}

/// The database, at the top of the archive, and the path of the home that it was in.
const DATABASE: &str = "backup.db";
const ORIGIN: &str = "backup.home";

/// Under `state/`: the live database, what names a process of this boot, checkouts of other repositories, and the
/// tokens of channels.
const LEFT_OUT: [&str; 9] =
    ["apiary.db*", "node.*", "*.id", "holders", "sessions/*/holder", "settings.json", "bin", "worktrees", "*.token"];
/// With the dot, tar reads the folder also if it is a link, as to a larger disk.
const STATE: &str = "./state/.";

/// A private folder beside `path`, so that what is finished in it can be renamed into place.
struct Draft {
    folder: PathBuf,
    _lock: File,
}

impl Draft {
    /// Removes those that interrupted commands have left there.
    fn beside(path: &Path) -> Result<Self, Error> {
        const NAME: &str = ".keeper-draft-";
        let lock = |folder: &Path| File::open(folder).and_then(|file| Ok(file.try_lock().map(|()| file)?));
        let others = path.with_file_name("").read_dir().into_iter().flatten().flatten();
        let maker = |name: &str| name.strip_prefix(NAME)?.parse::<u32>().ok();
        for other in others.filter(|it| it.file_name().to_str().and_then(maker).is_some()) {
            let _ = lock(&other.path()).and_then(|_lock| fs::remove_dir_all(other.path()));
        }
        let folder = path.with_file_name(format!("{NAME}{}", std::process::id()));
        let made = DirBuilder::new().mode(0o700).create(&folder).and_then(|()| lock(&folder));
        Ok(Self { _lock: made.map_err(cannot_write(path))?, folder })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        Error::failed(format!("cannot write {}: {error}", path.display()))
            .hint("check that its folder exists, and the disk's free space")
    }
}

pub(in crate::cli) fn backup(Args { file }: Args, cx: &mut Context) -> Ending {
    launch::operator_only(&cx.client.custody, "make a backup")?;
    let (home, file) = (&cx.client.home, path::absolute(&file).map_err(cannot_write(&file))?);
    if !home.database().exists() {
        return Err(Error::usage(format!("{} has no state yet", home.root().display()))
            .hint("check APIARY_HOME")
            .into());
    }
    if file.symlink_metadata().is_ok() {
        return Err(Error::usage(format!("{} exists", file.display())).hint("name a new file").into());
    }
    let folder = file.with_file_name("").canonicalize().map_err(cannot_write(&file))?;
    if [home.root(), &home.state()].iter().any(|own| own.canonicalize().is_ok_and(|own| folder.starts_with(own))) {
        return Err(Error::usage(format!("{} is inside the home", file.display())).hint("name another folder").into());
    }
    let names =
        home.root().read_dir().and_then(|all| all.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>());
    let names = names.map_err(|error| Error::failed(format!("cannot read {}: {error}", home.root().display())))?;
    let on_top = names.iter().filter(|name| *name != "state").map(|name| Path::new(".").join(name));
    let draft = Draft::beside(&file)?;
    apiary_supervisors::snapshot(&home.database(), &draft.folder.join(DATABASE), apiary_os::boot_id())
        .map_err(Error::failed)?;
    fs::write(draft.folder.join(ORIGIN), home.root().as_os_str().as_encoded_bytes()).map_err(cannot_write(&file))?;

    let (archive, mut tar) = (draft.folder.join("archive"), Command::new("tar"));
    // In under half the time of gzip's usual level, for an archive that is a quarter larger.
    tar.args(["--create", "--use-compress-program=gzip --fast"]);
    tar.args(["--anchored", "--no-wildcards-match-slash", "--file"]).arg(&archive);
    tar.args(LEFT_OUT.map(|name| format!("--exclude={STATE}/{name}")));
    tar.args(["--no-unquote", "--directory"]).arg(home.root()).args(on_top).arg(STATE);
    tar.arg("--directory").arg(&draft.folder).args([DATABASE, ORIGIN]);
    // Status 1 says that a file changed while it was read, as a live session's do.
    tool::run_accepting(&mut tar, &[0, 1], "mend that, and try again")?;
    let finish = || {
        fs::set_permissions(&archive, fs::Permissions::from_mode(0o600))?;
        File::open(&archive)?.sync_all()?;
        fs::rename(&archive, &file)?;
        File::open(file.with_file_name(""))?.sync_all().and(file.metadata())
    };
    let bytes = finish().map_err(cannot_write(&file))?.len();
    cx.out.either(&serde_json::json!({ "file": file, "bytes": bytes }), |_| {
        let size = bytes as f64 / f64::from(1 << 20);
        text::lines(&format!(
            "Wrote {} ({size:.1} MiB). It has transcripts and this node's keys: keep it private.",
            file.display()
        ))
    })
}

pub(in crate::cli) fn restore(Args { file }: Args, cx: &mut Context) -> Ending {
    launch::operator_only(&cx.client.custody, "restore a home")?;
    let root = cx.client.home.root().to_owned();
    if root.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        let steps =
            format!("run `{0} park` and `{0} down`, and move it aside; or set APIARY_HOME to a new folder", *KEEPER);
        return Err(Error::usage(format!("{} is not empty, and a restore replaces nothing", root.display()))
            .hint(steps)
            .into());
    }
    let hint = "give a whole file that `keeper backup` wrote";
    let file = File::open(&file)
        .and_then(|_| path::absolute(&file))
        .map_err(|error| Error::usage(format!("cannot read {}: {error}", file.display())).hint(hint))?;
    // Where a link leads, if the home is one.
    let place = root.canonicalize().unwrap_or_else(|_| root.clone());
    fs::create_dir_all(place.with_file_name("")).map_err(cannot_write(&root))?;
    let (draft, mut tar) = (Draft::beside(&place)?, Command::new("tar"));
    tar.args(["--extract", "--gzip", "--no-same-owner", "--file"]).arg(&file).arg("--directory").arg(&draft.folder);
    tool::run(&mut tar, hint)?;
    let (unpacked, origin) = (Home::at(&draft.folder), draft.folder.join(ORIGIN));
    let unpack = || {
        // Through a link, the database would replace that of another home.
        let was_at = fs::read_to_string(&origin).ok().filter(|_| !unpacked.state().is_symlink())?;
        fs::rename(draft.folder.join(DATABASE), unpacked.database())
            .and(fs::remove_file(&origin))
            .ok()
            .and(Some(was_at))
    };
    let was_at =
        unpack().ok_or_else(|| Error::usage(format!("{} is no backup of a home", file.display())).hint(hint))?;
    unpacked.create().map_err(Error::failed)?;
    let finish = || {
        apiary_os::sync_disk(&File::open(&draft.folder)?)?;
        fs::rename(&draft.folder, &place).and(File::open(place.with_file_name(""))?.sync_all())
    };
    finish().map_err(cannot_write(&root))?;
    let moved = (Path::new(&was_at) != root).then(|| {
        format!(
            "warning: it was at {was_at}. Run `keeper confirm` in each hive; sessions from before may not resume.\n"
        )
    });
    cx.out.either(&serde_json::json!({ "home": root, "was_at": was_at }), |_| {
        let done = format!("Restored {}. Nothing runs until `{} up`.\n", root.display(), *KEEPER);
        text::lines(&(done + &moved.unwrap_or_default()))
    })
}
