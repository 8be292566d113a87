//! What is wrong with a playbook, where, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::File;
use crate::json::{self, Node, Place};

/// More than this many of one kind help nobody.
const FINDING_LIMIT: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub file: String,
    /// Both count from 1; a column counts characters.
    pub line: usize,
    pub column: usize,
    /// A stable name for what was broken, such as `guard-bypass`.
    pub rule: String,
    pub message: String,
    pub suggestion: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Finding { file, line, column, message, suggestion, .. } = self;
        write!(f, "{file}:{line}:{column}: {message}\nhint: {suggestion}")
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Note {
    pub(crate) at: Place,
    pub(crate) rule: &'static str,
    pub(crate) message: String,
    pub(crate) suggestion: String,
}

/// The files read so far, and what was found in them.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) files: Vec<File>,
    pub(crate) errors: Vec<Note>,
    pub(crate) warnings: Vec<Note>,
    /// What the next findings are about, as in `workflow order, state sent`.
    pub(crate) subject: String,
}

impl Report {
    pub(crate) fn parse(&mut self, file: &File) -> Option<Node> {
        let index = self.files.len();
        self.subject.clear();
        self.files.push(File { name: file.name.clone(), text: json::normalize(&file.text) });
        json::parse(&self.files[index].text, index)
            .map_err(|it| self.error(Place { file: index, offset: it.offset }, "json", it.problem, it.suggestion))
            .ok()
    }

    pub(crate) fn error(&mut self, at: Place, rule: &'static str, problem: impl AsRef<str>, hint: impl Into<String>) {
        add(&mut self.errors, &self.subject, at, rule, problem.as_ref(), hint.into());
    }

    pub(crate) fn warn(&mut self, at: Place, rule: &'static str, problem: impl AsRef<str>, hint: impl Into<String>) {
        add(&mut self.warnings, &self.subject, at, rule, problem.as_ref(), hint.into());
    }

    pub(crate) fn finding(&self, note: &Note) -> Finding {
        let file = &self.files[note.at.file];
        let before = &file.text[..note.at.offset.min(file.text.len())];
        let line = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        Finding {
            file: file.name.clone(),
            line: 1 + before.iter().filter(|&&byte| byte == b'\n').count(),
            column: 1 + String::from_utf8_lossy(line).chars().count(),
            rule: note.rule.into(),
            message: note.message.clone(),
            suggestion: note.suggestion.clone(),
        }
    }
}

fn add(notes: &mut Vec<Note>, subject: &str, at: Place, rule: &'static str, problem: &str, suggestion: String) {
    let message = if subject.is_empty() { problem.into() } else { format!("{subject}: {problem}") };
    let note = Note { at, rule, message: message.chars().take(600).collect(), suggestion };
    if notes.len() < FINDING_LIMIT && !notes.contains(&note) {
        notes.push(note);
    }
}
