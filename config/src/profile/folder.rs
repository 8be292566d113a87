//! A profile as a person keeps it: the folder `profiles/<name>/` of the home.
//!
//! Names of folders and files are matched in any letter case. Skills are only named here: `apiary_skills` reads them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::{Server, servers};
use crate::document::{Document, read_text};
use crate::error::suggest;
use crate::{ConfigError, Home};

/// What a spawned agent gets when no profile is named.
pub const DEFAULT: &str = "default";

/// Bytes. Some harnesses take instructions as one argument, which Linux limits to 128 KiB.
const INSTRUCTIONS_LIMIT: usize = 64 << 10;
/// All that are there are read, in this order.
const INSTRUCTIONS: [&str; 5] = ["AGENTS.md", "instructions.md", "CLAUDE.md", "GEMINI.md", "QWEN.md"];
const SETTINGS: &str = "profile.toml";
const SERVERS_AS_JSON: [&str; 2] = [".mcp.json", "mcp.json"];
/// Read here or by `apiary_skills`, or not meant for an agent.
const OTHERS: [&str; 6] = [SETTINGS, "skills", "Skillfile.json", "Skillfile.lock.json", "README.md", "LICENSE"];
const SKELETON: [(&str, &str); 2] = [(INSTRUCTIONS[0], ""), (SETTINGS, include_str!("skeleton.toml"))];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folder {
    pub name: String,
    pub dir: PathBuf,
    pub instructions: String,
    /// The folders in its `skills/`.
    pub own_skills: Vec<PathBuf>,
    /// The installed skills that it names.
    pub named_skills: Vec<String>,
    pub servers: Vec<Server>,
}

fn root(home: &Home) -> PathBuf {
    home.root().join("profiles")
}

/// Sorted. A folder that is not there is empty.
fn entries(dir: &Path) -> Result<Vec<(String, PathBuf)>, ConfigError> {
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
    match fs::read_dir(dir).and_then(|entries| entries.map(|entry| entry.map(named)).collect::<io::Result<Vec<_>>>()) {
        Ok(mut entries) => {
            entries.sort();
            Ok(entries)
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !dir.is_symlink() => Ok(Vec::new()),
        Err(cause) => Err(ConfigError::Unreadable { path: dir.into(), cause }),
    }
}

/// A link to nowhere counts, so that reading it is an error.
fn subfolders(dir: &Path) -> Result<Vec<(String, PathBuf)>, ConfigError> {
    Ok(entries(dir)?.into_iter().filter(|(name, path)| !name.starts_with('.') && !path.is_file()).collect())
}

fn pick<'a>(entries: &'a [(String, PathBuf)], wanted: &str) -> Option<&'a (String, PathBuf)> {
    let exact = entries.iter().find(|(name, _)| name == wanted);
    exact.or_else(|| entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)))
}

fn invalid(place: &Path, problem: impl Into<String>, hint: impl Into<String>) -> ConfigError {
    ConfigError::Invalid { place: place.display().to_string(), problem: problem.into(), hint: hint.into() }
}

impl Folder {
    pub fn names(home: &Home) -> Result<Vec<String>, ConfigError> {
        Ok(subfolders(&root(home))?.into_iter().map(|(name, _)| name).collect())
    }

    /// Where the profile of this name is, with its name as the folder spells it.
    pub fn find(home: &Home, name: &str) -> Result<(String, PathBuf), ConfigError> {
        let all = subfolders(&root(home))?;
        pick(&all, name).cloned().ok_or_else(|| {
            let names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).collect();
            let name = &name[..name.floor_char_boundary(64)];
            let hint = if names.is_empty() {
                "make it with `keeper profile new <name>`".into()
            } else {
                suggest(name, &names)
            };
            invalid(&root(home), format!("there is no profile {name:?}"), hint)
        })
    }

    pub fn read(home: &Home, name: &str) -> Result<Folder, ConfigError> {
        let (name, dir) = Folder::find(home, name)?;
        let files = entries(&dir)?;
        let file = |name: &str| pick(&files, name).map(|(_, path)| path.clone());

        let mut texts: Vec<String> = Vec::new();
        for path in INSTRUCTIONS.into_iter().filter_map(file) {
            let text = read_text(&path)?.unwrap_or_default().trim().to_owned();
            // One is often a link to another.
            if !text.is_empty() && !texts.contains(&text) {
                texts.push(text);
            }
        }
        let instructions = texts.join("\n\n");
        if instructions.len() > INSTRUCTIONS_LIMIT {
            let problem = format!("its instructions have {} bytes, and the limit is 64 KiB", instructions.len());
            return Err(invalid(&dir, problem, "move what is seldom needed into a skill"));
        }

        let own_skills = file("skills").map(|skills| subfolders(&skills)).transpose()?.unwrap_or_default();
        let own_skills = own_skills.into_iter().map(|(_, path)| path).collect();
        let (mut named_skills, mut all_servers) = (Vec::new(), Vec::new());
        let json = SERVERS_AS_JSON.into_iter().filter_map(file).map(Document::read_json);
        for document in file(SETTINGS).map(Document::read).into_iter().chain(json) {
            let Some(document) = document? else { continue };
            for field in document.fields() {
                match field.key {
                    "skills" => named_skills.extend(field.texts("[\"review\"]")?.into_iter().map(String::from)),
                    "servers" | "mcp" | "mcp_servers" | "mcpServers" => servers::add(&field, &mut all_servers)?,
                    _ => return Err(field.unknown(&["skills", "servers"])),
                }
            }
        }
        Ok(Folder { name, dir, instructions, own_skills, named_skills, servers: all_servers })
    }

    /// What lies in a profile's folder and reaches no agent, such as a harness's own settings.
    pub fn unread(dir: &Path) -> Result<Vec<String>, ConfigError> {
        let files = entries(dir)?;
        let known = INSTRUCTIONS.iter().chain(&SERVERS_AS_JSON).chain(&OTHERS);
        let read: Vec<_> = known.filter_map(|name| pick(&files, name)).collect();
        let is_clutter = |name: &str| name.starts_with(".git") || name == ".DS_Store";
        let strays = files.iter().filter(|file| !read.contains(file) && !is_clutter(&file.0));
        let mut unread: Vec<_> = strays.map(|(name, _)| name.clone()).collect();
        if let Some((skills, path)) = pick(&files, "skills") {
            let flat = entries(path)?.into_iter().filter(|(name, path)| path.is_file() && !is_clutter(name));
            unread.extend(flat.map(|(name, _)| format!("{skills}/{name}")));
        }
        Ok(unread)
    }

    /// Makes an empty profile whose files say what goes where, and gives its folder.
    pub fn create(home: &Home, name: &str) -> Result<PathBuf, ConfigError> {
        let is_name = name.len() <= 64
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_name {
            let hint = "use up to 64 ASCII letters, digits, `.`, `_` and `-`, starting with a letter or digit";
            return Err(invalid(&root(home), "that cannot be a profile's name", hint));
        }
        if let Ok((name, dir)) = Folder::find(home, name) {
            return Err(invalid(&dir, "this profile exists", format!("see it with `keeper profile show {name}`")));
        }
        home.create()?;
        let dir = root(home).join(name);
        fs::create_dir_all(dir.join("skills"))
            .and_then(|()| SKELETON.iter().try_for_each(|(file, text)| fs::write(dir.join(file), text)))
            .map_err(|cause| invalid(&dir, format!("cannot make it: {cause}"), "check the folders above it"))?;
        Ok(dir)
    }
}
