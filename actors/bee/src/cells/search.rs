//! A search of the files beneath the root, in the order of their names.
//!
//! It passes over links, `.git`, files that are not text, and what a `.gitignore` or `.ignore` beneath the root names.
//! The walk is our own because that of `ignore` opens whole paths, which a swapped link could turn out of the root.

use std::fmt::Write;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use super::root::{Root, about, join, pages, text};
use crate::Fault;

/// The most lines that are reported.
const MATCHES: usize = 50;
/// The most bytes of each.
const LINE: usize = 160;
/// The most levels of folders.
const DEPTH: usize = 64;

struct Search<'a> {
    root: &'a Root,
    pattern: Regex,
    /// The rules of each folder above, the root's first.
    rules: Vec<Gitignore>,
    found: Vec<String>,
}

pub(super) fn search(root: &Root, start: &Path, pattern: &str) -> Result<String, Fault> {
    let case = syntax::Config::new().case_insensitive(!pattern.chars().any(char::is_uppercase));
    let regex = Regex::builder().syntax(case).build(pattern).map_err(|error| {
        let why = error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string);
        format!("{why}\nPut a backslash before any of ( ) [ ] {{ }} . * + ? that stands for itself.")
    })?;
    let mut search = Search { root, pattern: regex, rules: Vec::new(), found: Vec::new() };
    if root.dir.metadata(start).map_err(about(&start.to_string_lossy()))?.is_dir() {
        search.rules = start.ancestors().skip(1).map(|folder| rules(root, folder)).collect();
        search.rules.reverse();
        search.folder(start);
    } else {
        search.file(start, &text(&root.dir, start).map_err(about(&start.to_string_lossy()))?);
    }
    let mut report = match search.found.len() {
        0 => format!("No line in {} matches `{pattern}`.", start.display()),
        1..=MATCHES => format!("Lines that match `{pattern}`:"),
        _ => format!("The first {MATCHES} lines that match `{pattern}` (narrow the search for the rest):"),
    };
    search.found.iter().take(MATCHES).try_for_each(|line| write!(report, "\n{line}"))?;
    Ok(report)
}

/// A folder's own rules. As in git, a line that is no pattern is passed over.
fn rules(root: &Root, folder: &Path) -> Gitignore {
    let mut rules = GitignoreBuilder::new(root.path().join(join(folder, "")));
    for name in [".gitignore", ".ignore"] {
        for line in text(&root.dir, &join(folder, name)).unwrap_or_default().lines() {
            let _ = rules.add_line(None, line);
        }
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

impl Search<'_> {
    fn folder(&mut self, folder: &Path) {
        let entries = self.root.dir.read_dir(folder).into_iter().flatten().flatten();
        let mut entries: Vec<_> =
            entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?))).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        self.rules.push(rules(self.root, folder));
        for (name, kind) in entries {
            let path = join(folder, &name);
            if self.found.len() > MATCHES {
                break;
            } else if name == ".git" || self.is_ignored(&path, kind.is_dir()) {
                continue;
            } else if kind.is_dir() && self.rules.len() < DEPTH {
                self.folder(&path);
            } else if kind.is_file() {
                self.file(&path, &text(&self.root.dir, &path).unwrap_or_default());
            }
        }
        self.rules.pop();
    }

    /// The nearest rule that speaks of a path decides.
    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let path = self.root.path().join(path);
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(&path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn file(&mut self, path: &Path, text: &str) {
        let lines =
            pages(text).into_iter().zip(1..).flat_map(|(text, page)| text.lines().map(move |line| (line, page)));
        let found = lines.filter_map(|(line, page): (&str, u32)| {
            let from = line.floor_char_boundary(self.pattern.find(line)?.start().saturating_sub(LINE / 2));
            let shown = &line[from..line.floor_char_boundary(from + LINE)];
            Some(format!("{} (page {page}): {}", path.display(), shown.trim()))
        });
        self.found.extend(found.take(MATCHES + 1));
    }
}
