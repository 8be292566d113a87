//! The files of one skill, in memory and within limits, whether they came from a folder or a commit.
//!
//! A link is never followed on disk. One that leads to a file or folder of the same skill becomes a copy of it, and
//! any other is an error.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use apiary_git::{Entry, Kind, Repo};

use crate::{Error, LOCK_FILE, names};

const MOST_FILES: usize = 2000;
const MOST_BYTES: u64 = 32 << 20;
const DEEPEST: usize = 32;
/// What tools leave behind. It would differ between two machines that have the same skill.
const LEFT_OUT: [&str; 4] = [".git", ".DS_Store", "__pycache__", LOCK_FILE];

#[derive(Clone)]
pub(crate) struct File {
    pub bytes: Vec<u8>,
    pub executable: bool,
}

pub(crate) struct Files {
    /// The skill's folder, for messages.
    pub place: String,
    pub by_path: BTreeMap<String, File>,
    bytes: u64,
}

impl Files {
    pub(crate) fn new(place: String) -> Files {
        Files { place, by_path: BTreeMap::new(), bytes: 0 }
    }

    pub(crate) fn of_folder(dir: &Path) -> Result<Files, Error> {
        let (mut files, mut links) = (Files::new(dir.display().to_string()), Vec::new());
        let (mut folders, mut seen) = (vec![".".to_owned()], 0);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(dir.join(&folder)).map_err(|cause| files.unreadable(&folder, &cause))? {
                let entry = entry.map_err(|cause| files.unreadable(&folder, &cause))?;
                let name = entry.file_name();
                let path = names::join(&folder, &name.to_string_lossy());
                if is_left_out(&path) {
                    continue;
                }
                seen += 1;
                let unreadable = |cause: io::Error| files.unreadable(&path, &cause);
                let about = entry.metadata().map_err(unreadable)?;
                if seen > DEEPEST * MOST_FILES {
                    return Err(files.too_large());
                } else if name.to_str().is_none() {
                    return Err(files.error(&path, "its name is not UTF-8", "rename it"));
                } else if about.is_dir() {
                    folders.push(path);
                } else if about.is_symlink() {
                    let target = fs::read_link(entry.path()).map_err(unreadable)?;
                    links.push((path, target.to_string_lossy().into_owned()));
                } else if about.is_file() {
                    let mut bytes = Vec::new();
                    let read = |file: fs::File| file.take(MOST_BYTES + 1).read_to_end(&mut bytes);
                    fs::File::open(entry.path()).and_then(read).map_err(unreadable)?;
                    files.add(&path, File { bytes, executable: about.permissions().mode() & 0o100 != 0 })?;
                } else {
                    return Err(files.error(&path, "it is neither a file nor a folder", "remove it"));
                }
            }
        }
        files.with_copies_for(&links)
    }

    /// `entries` are those of the whole commit.
    pub(crate) fn of_commit(repo: &Repo, entries: &[Entry], directory: &str, place: String) -> Result<Files, Error> {
        let (mut files, mut links, prefix) = (Files::new(place), Vec::new(), names::join(directory, ""));
        let is_ours = |entry: &&Entry| entry.path.strip_prefix(&prefix).is_some_and(|path| !is_left_out(path));
        let ours: Vec<Entry> = entries.iter().filter(is_ours).cloned().collect();
        if let Some(module) = ours.iter().find(|entry| entry.kind == Kind::Submodule) {
            let path = &module.path[prefix.len()..];
            return Err(files.error(path, "it is a submodule", "commit its files instead"));
        }
        if ours.len() > MOST_FILES || ours.iter().fold(0u64, |sum, entry| sum.saturating_add(entry.size)) > MOST_BYTES {
            return Err(files.too_large());
        }
        let contents = repo.contents(&ours).map_err(|error| files.error(".", &error.to_string(), "try again"))?;
        for (entry, bytes) in ours.iter().zip(contents) {
            let path = &entry.path[prefix.len()..];
            match entry.kind {
                Kind::Link => links.push((path.to_owned(), String::from_utf8_lossy(&bytes).into_owned())),
                kind => files.add(path, File { bytes, executable: kind == Kind::Executable })?,
            }
        }
        files.with_copies_for(&links)
    }

    pub(crate) fn add(&mut self, path: &str, file: File) -> Result<(), Error> {
        if !names::is_inner_path(path) || path.split('/').count() > DEEPEST {
            let hint = format!("a path has no backslash or control character, and at most {DEEPEST} parts");
            return Err(self.error(path, "a skill cannot have this path", &hint));
        }
        self.bytes += file.bytes.len() as u64;
        self.by_path.insert(path.into(), file);
        if self.bytes > MOST_BYTES || self.by_path.len() > MOST_FILES { Err(self.too_large()) } else { Ok(()) }
    }

    /// No copy is made of another, so the order of the links does not matter.
    fn with_copies_for(mut self, links: &[(String, String)]) -> Result<Files, Error> {
        let real: Vec<String> = self.by_path.keys().cloned().collect();
        for (link, target) in links {
            let target = destination(link, target);
            let below = |path: &'_ String| {
                let rest = path.strip_prefix(target.as_deref()?)?;
                (rest.is_empty() || rest.starts_with('/')).then(|| (format!("{link}{rest}"), path.clone()))
            };
            let copies: Vec<_> = real.iter().filter_map(below).collect();
            if copies.is_empty() {
                let problem = "it is a link, and leads to no file of this skill";
                return Err(self.error(link, problem, "put a copy in its place"));
            }
            for (path, original) in copies {
                self.add(&path, self.by_path[&original].clone())?;
            }
        }
        Ok(self)
    }

    pub(crate) fn place_of(&self, path: &str) -> String {
        if path == "." { self.place.clone() } else { format!("{}/{}", self.place, path.escape_debug()) }
    }

    pub(crate) fn error(&self, path: &str, problem: &str, hint: &str) -> Error {
        Error::invalid(self.place_of(path), problem, hint)
    }

    fn unreadable(&self, path: &str, cause: &io::Error) -> Error {
        self.error(path, &format!("cannot read it: {cause}"), "a skill is a folder with a SKILL.md")
    }

    fn too_large(&self) -> Error {
        let problem = format!("a skill has at most {MOST_FILES} files and {} MiB", MOST_BYTES >> 20);
        self.error(".", &problem, "keep the skill in a folder of its own, without build output")
    }
}

fn is_left_out(path: &str) -> bool {
    path.split('/').any(|part| LEFT_OUT.iter().any(|name| name.eq_ignore_ascii_case(part)))
}

/// The path in the skill that a link leads to. `None` if it leaves the skill on the way.
fn destination(link: &str, target: &str) -> Option<String> {
    let mut parts: Vec<&str> = link.split('/').collect();
    parts.pop();
    for part in target.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    (!target.starts_with('/')).then(|| parts.join("/"))
}
