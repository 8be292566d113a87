//! Following `extends` and `uses`, to the playbooks that share a board with every override applied.

use crate::finding::Report;
use crate::format::PLAYBOOK;
use crate::json::{Json, Node, Place};
use crate::merge::{merge, merge_workflow};
use crate::shape::{self, Need};
use crate::suggest::suggest;
use crate::{File, Source, bundled};

const TEMPLATE_LIMIT: usize = 64;
const PROJECT_POLICY: [&str; 6] = ["enable", "effort_floor", "signatures", "delegation", "data", "confirmers"];

/// One playbook of a board.
pub(crate) struct Part {
    /// Its own name last, after those of what it extends. A project may have none.
    pub(crate) names: Vec<String>,
    pub(crate) node: Node,
}

impl Part {
    pub(crate) fn name(&self) -> &str {
        self.names.last().map_or("project", String::as_str)
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.name() == name || self.names.iter().any(|own| own == name)
    }
}

pub(crate) struct Composer<'a> {
    pub(crate) source: &'a dyn Source,
    pub(crate) report: &'a mut Report,
    /// The templates being read, outermost first.
    pub(crate) chain: Vec<String>,
    /// Those that the first file names itself.
    pub(crate) direct: Vec<File>,
}

impl Composer<'_> {
    /// The file's own part comes last. `None` if a file could not be read, which the report then says.
    pub(crate) fn compose(&mut self, mut node: Node, is_template: bool) -> Option<Vec<Part>> {
        let errors = self.report.errors.len();
        shape::check(&mut node, &PLAYBOOK, Need::Always, self.report);
        if self.report.errors.len() > errors {
            return None;
        }
        if is_template {
            self.drop_project_keys(&mut node);
        }
        let mut parts = match node.take("extends") {
            Some(parent) => self.template(parent.get("name").unwrap_or(&parent), parent.get("package"))?,
            None => vec![Part { names: Vec::new(), node: Node::empty(node.at) }],
        };
        let mut own = parts.pop()?;
        for name in node.take("uses").iter().flat_map(Node::items) {
            for part in self.template(name, None)? {
                if !parts.iter().any(|known| known.name() == part.name()) {
                    parts.push(part);
                }
            }
        }
        own.names.extend(node["name"].string());
        if parts.iter().any(|part| part.name() == own.name()) {
            let problem = format!("two playbooks on the board are called `{}`", own.name());
            self.report.error(node.get("name").unwrap_or(&node).at, "extends", problem, "give this one another `name`");
            return None;
        }
        own.node.at = node.at;
        parts.push(own);
        self.overlay(&mut parts, node);
        Some(parts)
    }

    fn template(&mut self, name: &Node, package: Option<&Node>) -> Option<Vec<Part>> {
        let (at, name) = (name.at, name.text());
        let mut refuse = |problem: String, hint: String| {
            self.report.subject.clear();
            self.report.error(at, "extends", problem, hint);
            None
        };
        if self.chain.iter().any(|outer| outer == name) {
            let problem = format!("the templates form a cycle: {} -> {name}", self.chain.join(" -> "));
            return refuse(problem, "drop one `extends` or `uses`, or rename a playbook".into());
        }
        let found = match package {
            Some(package) => self.source.packaged(name, &package.value()),
            None => self.source.template(name).or_else(|| bundled::template(name)),
        };
        let Some(file) = found else {
            let near =
                suggest(name, self.source.names().into_iter().chain(bundled::all().iter().map(|it| it.name.into())));
            return match package {
                Some(_) => refuse(
                    format!("no installed package of that identity has the playbook `{name}`"),
                    "compare `package` with Skillfile.lock.json, and run `keeper skills install`".into(),
                ),
                None => refuse(
                    format!("there is no playbook `{name}` beside this file, among the installed skills or built in"),
                    format!("a template is a file *.playbook.json with that `name`; {near}"),
                ),
            };
        };
        if self.report.files.len() > TEMPLATE_LIMIT {
            self.report.error(at, "extends", "this takes more than the limit of 64 templates", "use fewer");
            return None;
        }
        if self.chain.is_empty() {
            self.direct.push(file.clone());
        }
        let node = self.report.parse(&file)?;
        self.chain.push(name.into());
        let parts = self.compose(node, true);
        self.chain.pop();
        parts
    }

    fn drop_project_keys(&mut self, node: &mut Node) {
        if !node.has("name") {
            self.report.error(
                node.at,
                "missing-key",
                "a template needs a `name`",
                "add \"name\", for `extends` and `uses`",
            );
        }
        let mut dropped = Vec::from_iter(["people", "services"].map(|key| (key.to_owned(), node.take(key))));
        if node.has("policy") {
            let policy = node.entry("policy", node.at);
            dropped.extend(PROJECT_POLICY.map(|key| (format!("policy.{key}"), policy.take(key))));
        }
        for (key, member) in dropped.into_iter().filter_map(|(key, member)| Some((key, member?))) {
            let problem = format!("`{key}` is ignored in a template: only a project sets it");
            self.report.warn(member.key_at, "project-only", problem, "move it to Playbook.json");
        }
    }

    /// Puts each member of `node` into the part that it overrides, or else into the last.
    fn overlay(&mut self, parts: &mut [Part], node: Node) {
        let own = parts.len() - 1;
        for (section, value) in node.into_members() {
            match section.as_str() {
                "roles" | "entities" | "workflows" | "slots" | "params" => {
                    for (name, member) in value.into_members() {
                        self.report.subject = format!("{section}.{name}");
                        if let Some((part, bare)) = self.home(parts, &section, &name, member.key_at) {
                            self.member(parts[part].node.entry(&section, member.at), &section, bare, member);
                        }
                    }
                }
                // Their names have dots of their own, so there is one of each name for the whole board.
                "tools" | "events" => {
                    for (name, member) in value.into_members() {
                        let mut homes = Vec::from_iter((0..=own).filter(|&at| parts[at].node[&section].has(&name)));
                        homes.extend(homes.is_empty().then_some(own));
                        for home in homes {
                            merge(parts[home].node.entry(&section, member.at).entry(&name, member.at), member.clone());
                        }
                    }
                }
                "schedules" => {
                    for part in parts[..own].iter_mut().filter(|part| part.node.has("schedules")) {
                        if let Json::List(used) = &mut part.node.entry("schedules", value.at).json {
                            used.retain(|it| value.items().iter().all(|new| new["name"].text() != it["name"].text()));
                        }
                    }
                    *parts[own].node.entry(&section, value.at) = value.clone();
                }
                _ => merge(parts[own].node.entry(&section, value.at), value),
            }
        }
    }

    fn home<'n>(&mut self, parts: &[Part], section: &str, name: &'n str, at: Place) -> Option<(usize, &'n str)> {
        let own = parts.len() - 1;
        if let Some((playbook, bare)) = name.split_once('.') {
            let found = parts.iter().rposition(|part| part.answers_to(playbook));
            if found.is_none() {
                let hint = suggest(playbook, parts.iter().map(Part::name));
                self.report.error(at, "unknown-name", format!("there is no playbook `{playbook}` on the board"), hint);
            }
            return Some((found?, bare));
        }
        let having = Vec::from_iter((0..=own).filter(|&index| parts[index].node[section].has(name)));
        match having[..] {
            [] => Some((own, name)),
            [only] => Some((only, name)),
            [.., last] if last == own => Some((own, name)),
            _ => {
                let choices = Vec::from_iter(having.iter().map(|&index| format!("`{}.{name}`", parts[index].name())));
                self.report.error(
                    at,
                    "ambiguous-name",
                    "several playbooks have it",
                    format!("write {}", choices.join(" or ")),
                );
                None
            }
        }
    }

    fn member(&mut self, members: &mut Node, section: &str, name: &str, member: Node) {
        let at = member.at;
        match section {
            "workflows" => merge_workflow(members.entry(name, at), member, self.report),
            "params" if member.is_map() => merge(members.entry(name, at), member),
            "params" if members.has(name) => *members.entry(name, at).entry("default", at) = member,
            "params" => {
                let hint = suggest(name, members.members().iter().map(|(name, _)| name));
                self.report.error(member.key_at, "param", format!("no playbook declares the param `{name}`"), hint);
            }
            _ => merge(members.entry(name, at), member),
        }
    }
}
