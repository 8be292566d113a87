//! Where the person's logins are, and how an agent shares one.
//!
//! An agent's harness has a home in the session's folder, with links to the few files of the person's that make up the
//! login. Nothing is copied, since a refresh token works only once.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::launch::{Draft, unicode};
use crate::terminal::quoted;
use crate::{Intent, Launch, PlanError, Reach};

type Env = BTreeMap<String, String>;

/// A folder in which a harness keeps a login.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// The variable that moves it, and the path below that variable's value.
    pub(crate) moved: Option<(&'static str, &'static str)>,
    /// Under the person's home.
    pub(crate) usual: &'static str,
}

impl Place {
    pub(crate) const fn at(usual: &'static str) -> Self {
        Self { moved: None, usual }
    }

    pub(crate) const fn or(self, variable: &'static str, below: &'static str) -> Self {
        Self { moved: Some((variable, below)), ..self }
    }

    /// The one in use.
    pub(crate) fn of(self, intent: &Intent) -> Result<PathBuf, PlanError> {
        let lost = || intent.unsupported("there is no HOME in which to find your login", "set HOME, then try again");
        self.candidates(intent.env).next().ok_or_else(lost)
    }

    /// The one in use first.
    fn candidates(self, env: &Env) -> impl Iterator<Item = PathBuf> {
        let under = |(variable, below): (&str, &str)| {
            let root = Path::new(env.get(variable)?);
            root.is_absolute().then(|| root.join(below).components().collect())
        };
        self.moved.into_iter().chain([("HOME", self.usual)]).filter_map(under)
    }
}

/// Where every known harness keeps logins. A sandbox hides them all, but for what a launch's `reach` opens.
pub fn login_places(env: &Env) -> Vec<PathBuf> {
    let mut places: Vec<_> = crate::Registered::places().iter().flat_map(|place| place.candidates(env)).collect();
    places.sort();
    places.dedup();
    places
}

impl Draft {
    /// Links these entries of the person's folder into ours, and lets the agent read them. One may come to exist later.
    pub(crate) fn share(&mut self, theirs: &Path, names: &[&str], ours: &Path) -> Result<(), PlanError> {
        let (ours, mut targets) = (quoted(unicode(ours)?), String::new());
        for path in names.iter().map(|name| theirs.join(name)) {
            targets += &format!("{} ", quoted(unicode(&path)?));
            self.reach.read.push(path);
        }
        self.prelude += &format!("mkdir -p {ours} && ln -sf {targets}{ours} || exit\n");
        Ok(())
    }

    /// For a shared file that the harness writes in place.
    pub(crate) fn let_write(&mut self, file: PathBuf) {
        self.reach.read.retain(|path| *path != file);
        self.reach.write.push(file);
    }
}

/// What the sandbox opens only for some kinds of login.
#[derive(Debug, Clone)]
pub(crate) enum Door {
    /// The file is read if it has these words.
    Key { file: PathBuf, words: &'static str },
    /// A harness renews a token by replacing this file under a lock beside it, so it must write the folder. All else in
    /// there is closed, and so that none of the `reserved` entries can be added, each is made: a name that ends in a slash
    /// as a folder, and any other as a file that says nothing.
    Renewal { file: PathBuf, reserved: &'static [&'static str], follows_links: bool },
}

impl Launch {
    /// Completes `reach` by the kind of login that the person has. Call it before each start in the sandbox, and not for
    /// a dry run: it may add empty files and folders beside the login.
    pub fn open_login(&mut self) -> io::Result<()> {
        let has = |file: &Path, words| fs::read_to_string(file).is_ok_and(|text| text.contains(words));
        for door in std::mem::take(&mut self.doors) {
            match door {
                Door::Key { file, words } if has(&file, words) => self.reach.read.push(file),
                // It would spend the refresh token, and then fail to save the next.
                Door::Renewal { file, follows_links: true, .. } if has(&file, "\"refresh") && file.is_symlink() => {
                    return Err(io::Error::other(format!(
                        "the login {} is a link, through which a sandboxed agent could not save a renewed \
                         token\nhint: put the file itself there, or give the runtime a `credential`",
                        file.display()
                    )));
                }
                Door::Renewal { file, reserved, .. } if has(&file, "\"refresh") => {
                    open_for_renewal(&file, reserved, &mut self.reach).map_err(|error| {
                        io::Error::new(error.kind(), format!("cannot share the login {}: {error}", file.display()))
                    })?;
                }
                Door::Key { .. } | Door::Renewal { .. } => {}
            }
        }
        Ok(())
    }
}

fn open_for_renewal(file: &Path, reserved: &[&str], reach: &mut Reach) -> io::Result<()> {
    let (Some(folder), Some(login)) = (file.parent(), file.file_name()) else { return Ok(()) };
    // The person's harness may later keep keys and transcripts in these.
    let mut private = fs::OpenOptions::new();
    private.write(true).create_new(true).mode(0o600);
    for name in reserved {
        let (path, nothing) = (folder.join(name), if name.ends_with(".json") { "{}\n" } else { "" });
        let made = match name.ends_with('/') {
            true => fs::DirBuilder::new().mode(0o700).create(path),
            false => private.open(path).and_then(|mut file| file.write_all(nothing.as_bytes())),
        };
        made.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
    }
    reach.read.retain(|path| path != file);
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_the_logins = name.starts_with(&*login.to_string_lossy()) || name.contains(".lock");
        if is_the_logins || reach.read.contains(&entry.path()) {
            continue;
        }
        // What a link leads to is not the harness's to hide.
        if entry.file_type()?.is_symlink() { &mut reach.read } else { &mut reach.hide }.push(entry.path());
    }
    reach.write.push(folder.to_owned());
    Ok(())
}
