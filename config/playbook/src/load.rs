//! From a file to a playbook, or to what is wrong with it.
//!
//! The verdict depends on the file and on what the [`Source`] gives, and on nothing else.

use std::path::Path;

use crate::compose::Composer;
use crate::finding::{Note, Report};
use crate::json::{self, Node};
use crate::{File, Finding, Playbook, Source, resolve};

#[derive(Clone, Debug)]
pub struct Loaded {
    /// `None` if there are errors.
    pub playbook: Option<Playbook>,
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

/// Reads, composes and checks `project`. A file with a `name` that is called `*.playbook.json`, in that letter case,
/// or `data/playbook.json`, is taken as a template: what only a project can bind may then be unbound.
pub fn load(project: &File, source: &dyn Source) -> Loaded {
    let path = Path::new(&project.name);
    let attempt =
        Attempt::new(project, source, project.name.ends_with(".playbook.json") || path.ends_with("data/playbook.json"));
    Loaded {
        errors: attempt.blamed(source).into_iter().map(|(_, blamed)| blamed).collect(),
        warnings: attempt.report.warnings.iter().map(|note| attempt.report.finding(note)).collect(),
        playbook: attempt.playbook.filter(|_| attempt.report.errors.is_empty()),
    }
}

struct Attempt {
    playbook: Option<Playbook>,
    report: Report,
    top: Option<Node>,
    templates: Vec<File>,
}

impl Attempt {
    fn new(file: &File, source: &dyn Source, named_as_template: bool) -> Attempt {
        let mut report = Report::default();
        let top = report.parse(file);
        let is_template = named_as_template && top.as_ref().is_some_and(|top| top.has("name"));
        let mut composer = Composer { source, report: &mut report, chain: Vec::new(), direct: Vec::new() };
        let parts = top.clone().and_then(|top| composer.compose(top, is_template));
        // Without its parts there is nothing that a template could be cleared of.
        let templates = if parts.is_some() { composer.direct } else { Vec::new() };
        let playbook = parts.and_then(|parts| resolve::resolve(parts, source, is_template, &mut report));
        report.errors.sort();
        report.warnings.sort();
        Attempt { playbook, report, top, templates }
    }

    /// Each error where it shows, and where it was caused. One that shows in a template, but not when that template is
    /// checked alone, was caused by this file.
    fn blamed(&self, source: &dyn Source) -> Vec<(Finding, Finding)> {
        let report = &self.report;
        let in_template = |note: &Note| {
            let name = &report.files[note.at.file].name;
            note.at.file != 0
                && !self.templates.is_empty()
                && !name.ends_with("role.json")
                && !name.ends_with("config.json")
        };
        let mut theirs = Vec::new();
        if report.errors.iter().any(in_template) {
            theirs.extend(self.templates.iter().flat_map(|file| Attempt::new(file, source, true).blamed(source)));
        }
        let blame = |note: &Note| {
            let shows = report.finding(note);
            let spot = |it: &Finding| (it.file.clone(), it.line, it.column, it.rule.clone());
            let cause = match (theirs.iter().find(|(theirs, _)| spot(theirs) == spot(&shows)), &self.top) {
                (Some((_, cause)), _) => Finding { message: shows.message.clone(), ..cause.clone() },
                (None, Some(top)) if in_template(note) => {
                    let message = format!("{} (see {}:{}:{})", shows.message, shows.file, shows.line, shows.column);
                    report.finding(&Note { at: self.counterpart(top, note).key_at, message, ..note.clone() })
                }
                (None, _) => shows.clone(),
            };
            (shows, cause)
        };
        report.errors.iter().map(blame).collect()
    }

    /// What `top` says of the thing that `note` points at, or else where it brings in the templates.
    fn counterpart<'a>(&self, top: &'a Node, note: &Note) -> &'a Node {
        let template = json::parse(&self.report.files[note.at.file].text, note.at.file).ok();
        let (mut theirs, mut ours, mut depth) = (template.as_ref(), top, 0);
        while let Some((key, inner)) = theirs.and_then(|it| it.members().iter().rfind(|(_, it)| it.key_at <= note.at)) {
            let same =
                ours.members().iter().find(|(own, _)| own == key || own.split_once('.').is_some_and(|it| it.1 == key));
            let Some((_, same)) = same else { break };
            (theirs, ours, depth) = (Some(inner), same, depth + 1);
        }
        if depth > 1 { ours } else { top.get("extends").or(top.get("uses")).unwrap_or(top) }
    }
}
