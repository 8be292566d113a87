//! Where the files come from that a playbook names.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::json::{self, SIZE_LIMIT};

pub const PROJECT_FILE: &str = "Playbook.json";
pub const BOARD_CONFIG: &str = "task-board.config.json";
/// How a template's file name ends.
pub const TEMPLATE_SUFFIX: &str = ".playbook.json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// As shown in messages.
    pub name: String,
    pub text: Vec<u8>,
}

impl File {
    /// Reads no more than it takes to tell that a file is too large.
    pub fn read(path: &Path) -> io::Result<File> {
        // Checked before opening, which would wait for ever on a pipe.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut text = Vec::new();
        std::fs::File::open(path)?.take(2 * SIZE_LIMIT as u64 + 8).read_to_end(&mut text)?;
        Ok(File { name: path.strip_prefix(".").unwrap_or(path).display().to_string(), text })
    }

    /// Its top-level `name` and `description`, if it can be read and has a name.
    pub fn title(&self) -> Option<(String, String)> {
        let node = json::parse(&json::normalize(&self.text), 0).ok()?;
        Some((node["name"].string()?, node["description"].text().into()))
    }
}

/// Bundled templates are the last resort, and no source need give them.
pub trait Source {
    fn template(&self, name: &str) -> Option<File>;

    /// The template of that name in the package of that locked identity.
    fn packaged(&self, _name: &str, _package: &Value) -> Option<File> {
        None
    }

    /// The names of its templates, for suggestions.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    /// A skill's `data/role.json`.
    fn role_data(&self, _skill: &str) -> Option<File> {
        None
    }

    /// `task-board.config.json`.
    fn board_config(&self) -> Option<File> {
        None
    }

    /// The principals that there are. With none, `people` is not compared with them.
    fn roster(&self) -> Option<Vec<String>> {
        None
    }
}

/// The first of `files` whose `name` is this. One that has none, perhaps being broken, goes by its file name, so that
/// its fault is reported and it is not passed over.
pub fn named(files: &[File], name: &str) -> Option<File> {
    let file_name = format!("{name}{TEMPLATE_SUFFIX}");
    let is_it = |file: &&File| match file.title() {
        Some((own, _)) => own == name,
        None => {
            let quoted = format!("\"name\": \"{name}\"");
            Path::new(&file.name).ends_with(&file_name) || String::from_utf8_lossy(&file.text).contains(&quoted)
        }
    };
    files.iter().find(is_it).cloned()
}

/// The working tree around a project's folder.
pub struct Beside(pub PathBuf);

impl Beside {
    /// Where templates are looked for, nearest first and relative to the project's folder: there and in each folder above,
    /// up to the repository's root or, outside a repository, one level; and in the `playbooks` of each.
    pub fn folders(&self) -> Vec<PathBuf> {
        let real = self.0.join(".").canonicalize().unwrap_or_default();
        let levels = real.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(1);
        let above = (0..=levels).map(|level| std::iter::repeat_n("..", level).collect::<PathBuf>());
        above.flat_map(|folder| [folder.clone(), folder.join("playbooks")]).collect()
    }

    /// Every template in [`Beside::folders`].
    pub fn files(&self) -> Vec<File> {
        let in_folder = |folder: PathBuf| {
            let entries = std::fs::read_dir(Path::new(".").join(&self.0).join(&folder)).into_iter().flatten().flatten();
            let mut names = Vec::from_iter(entries.map(|entry| entry.file_name()));
            names.retain(|name| name.to_string_lossy().ends_with(TEMPLATE_SUFFIX));
            names.sort();
            Vec::from_iter(names.iter().filter_map(|name| File::read(&self.0.join(&folder).join(name)).ok()))
        };
        self.folders().into_iter().flat_map(in_folder).collect()
    }
}

impl Source for Beside {
    fn template(&self, name: &str) -> Option<File> {
        named(&self.files(), name)
    }

    fn names(&self) -> Vec<String> {
        self.files().iter().filter_map(|file| Some(file.title()?.0)).collect()
    }

    fn board_config(&self) -> Option<File> {
        File::read(&self.0.join(BOARD_CONFIG)).ok()
    }
}
