//! The names on a board: bare where unique, else `playbook.name`. A playbook's own names hide those of the others.

use std::collections::BTreeMap;

use crate::compose::Part;
use crate::suggest::suggest;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Role,
    Type,
    Workflow,
    Slot,
    Param,
    Schedule,
}

/// A rule, a problem and a suggestion.
pub(super) type Miss = (&'static str, String, String);

pub(super) struct Names {
    playbooks: Vec<String>,
    /// The parts that declare each name.
    declared: BTreeMap<Kind, BTreeMap<String, Vec<usize>>>,
}

impl Names {
    pub(super) fn new(parts: &[Part]) -> Names {
        let sections = [
            (Kind::Role, "roles"),
            (Kind::Type, "entities"),
            (Kind::Workflow, "workflows"),
            (Kind::Slot, "slots"),
            (Kind::Param, "params"),
            (Kind::Schedule, "schedules"),
        ];
        let mut declared = BTreeMap::new();
        for (kind, section) in sections {
            let names: &mut BTreeMap<String, Vec<usize>> = declared.entry(kind).or_default();
            for (index, part) in parts.iter().enumerate() {
                let listed = part.node[section].items().iter().map(|item| item["name"].text());
                for name in part.node[section].members().iter().map(|(name, _)| name.as_str()).chain(listed) {
                    names.entry(name.into()).or_default().push(index);
                }
            }
        }
        Names { playbooks: parts.iter().map(|part| part.name().into()).collect(), declared }
    }

    pub(super) fn of(&self, kind: Kind, part: usize, bare: &str) -> String {
        let shared = self.declared[&kind].get(bare).is_some_and(|parts| parts.iter().any(|&other| other != part));
        if shared || kind == Kind::Slot { format!("{}.{bare}", self.playbooks[part]) } else { bare.into() }
    }

    pub(super) fn find(&self, kind: Kind, parts: &[Part], from: usize, name: &str) -> Result<String, Miss> {
        self.locate(kind, parts, from, name).map(|(part, bare)| self.of(kind, part, bare))
    }

    pub(super) fn locate<'n>(
        &self,
        kind: Kind,
        parts: &[Part],
        from: usize,
        name: &'n str,
    ) -> Result<(usize, &'n str), Miss> {
        let (playbook, bare) = name.split_once('.').map_or((None, name), |(playbook, bare)| (Some(playbook), bare));
        let mut having = self.declared[&kind].get(bare).cloned().unwrap_or_default();
        having.retain(|&part| playbook.is_none_or(|playbook| parts[part].answers_to(playbook)));
        let noun = match kind {
            Kind::Role => "role",
            Kind::Type => "type",
            Kind::Workflow => "workflow",
            Kind::Slot => "slot",
            Kind::Param => "param",
            Kind::Schedule => "schedule",
        };
        match having[..] {
            _ if having.contains(&from) => Ok((from, bare)),
            [only] => Ok((only, bare)),
            [] => {
                let all = self.declared[&kind].iter();
                let known = all.flat_map(|(bare, parts)| parts.iter().map(|&part| self.of(kind, part, bare)));
                Err(("unknown-name", format!("there is no {noun} `{name}`"), suggest(name, known)))
            }
            _ => {
                let choices = Vec::from_iter(having.iter().map(|&part| format!("`{}`", self.of(kind, part, bare))));
                Err((
                    "ambiguous-name",
                    format!("several playbooks have a {noun} `{bare}`"),
                    format!("write {}", choices.join(" or ")),
                ))
            }
        }
    }
}
