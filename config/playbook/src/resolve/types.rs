//! Types of item with their fields, the slots that stand for them, and the schedules that make them.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Kind, Resolver};
use crate::json::Node;
use crate::suggest::{fold, suggest};
use crate::{Field, FieldType, Members, Schedule, Slot, Test, Type, When, Writer};

impl Resolver<'_> {
    pub(super) fn slots(&mut self) {
        self.each("slots", |it, bare, node| {
            let slot = Slot {
                playbook: it.parts[it.part].name().into(),
                process: node["kind"].text() == "process",
                bound: None,
                writes_fields: node["writes"]["fields"].strings().into_iter().collect(),
                writes_estimates: node["writes"]["estimates"].strings().into_iter().collect(),
            };
            it.book.slots.insert(it.declared(Kind::Slot, bare), slot);
        });
        self.each("bind", |it, name, target| {
            let key = it.lookup(Kind::Slot, name, target.key_at);
            let Some(process) = it.book.slots.get(&key).map(|slot| slot.process) else { return };
            let bound = if process { it.playbook(target) } else { it.refer(Kind::Type, target) };
            it.sites.binds.insert(key.clone(), target.at);
            it.book.slots.entry(key).or_default().bound = Some(bound);
        });
    }

    pub(super) fn contract(&mut self, bare: &str, node: &Node) {
        let key = self.declared(Kind::Slot, bare);
        let slot = &self.book.slots[&key];
        self.sites.promised_ends.insert(key.clone(), node["requires"]["terminal"].strings());
        if let Some(contract) = node.get("requires").or(node.get("writes")).filter(|_| slot.process) {
            self.report.error(
                contract.key_at,
                "slot",
                "a process has no fields or states",
                "put this on a slot for a type",
            );
        }
        let Some(bound) = &slot.bound else {
            if !self.is_template {
                let hint = format!("add \"bind\": {{\"{key}\": ...}} to the project's file");
                self.report.warn(
                    node.key_at,
                    "unbound-slot",
                    "nothing is bound to it, so a move that needs it is refused",
                    hint,
                );
            }
            return;
        };
        let (Some(kind), Some(workflow), false) =
            (self.book.types.get(bound), self.book.workflow_of(bound), slot.process)
        else {
            return;
        };
        for (what, list) in [("estimate", "estimates"), ("field", "fields"), ("terminal state", "terminal")] {
            for name in node["requires"][list].items().iter().chain(node["writes"][list].items()).map(Node::text) {
                let has = match list {
                    "estimates" => kind.estimates.contains_key(name),
                    "fields" => kind.fields.contains_key(name),
                    _ => workflow.states.get(name).is_some_and(|state| state.terminal),
                };
                if !has {
                    let problem = format!("it needs the {what} `{name}`, which `{bound}` lacks");
                    self.report.error(self.sites.binds[&key], "slot", problem, "add it to that type, or bind another");
                }
            }
        }
    }

    pub(super) fn entity(&mut self, bare: &str, node: &Node) {
        let playbook = self.parts[self.part].name();
        let mut estimates = BTreeMap::new();
        for estimate in node["estimates"].items() {
            let (name, Some(scale)) = (estimate["name"].text(), estimate["scale"].read()) else { continue };
            if estimates.insert(name.to_owned(), scale).is_some() {
                self.report.error(estimate.at, "duplicate", format!("it has the estimate `{name}` twice"), "keep one");
            }
        }
        let kind = Type {
            playbook: playbook.into(),
            bare: bare.into(),
            orchestrator: self.book.playbooks[playbook].clone(),
            description: node["description"].string(),
            root: node["root"].is_true(),
            parents: node["parents"].items().iter().map(|it| self.type_or_slot(it)).collect(),
            contains: node["contains"].items().iter().map(|it| self.type_or_slot(it)).collect(),
            workflow: self.refer(Kind::Workflow, &node["workflow"]),
            derived_status: node["derived_status"].is_true(),
            estimates,
            privacy: node["privacy"].read().unwrap_or_default(),
            members: node.get("members").map(|members| Members {
                kind: self.type_or_slot(&members["type"]),
                max_per_item: members["max_per_item"].read(),
            }),
            fields: node["fields"]
                .members()
                .iter()
                .map(|(name, it)| (name.clone(), self.field(bare, name, it)))
                .collect(),
        };
        if !kind.root && kind.parents.is_empty() {
            self.report.error(node.key_at, "hierarchy", "it has no `parents`", "list them, or add \"root\": true");
        }
        self.book.types.insert(self.declared(Kind::Type, bare), kind);
    }

    /// `parents` and `contains` mirror each other. A type cannot know what will name it through a slot, so that side is
    /// filled in.
    pub(super) fn hierarchy(&mut self) {
        self.each("entities", |it, bare, node| {
            let name = it.declared(Kind::Type, bare);
            for (key, mirror) in [("parents", "contains"), ("contains", "parents")] {
                for named in node[key].items() {
                    let (by_slot, other) = (it.through_slot(named, false).is_some(), it.type_or_slot(named));
                    let Some(kind) = it.book.types.get_mut(&other) else { continue };
                    let back = if key == "parents" { &mut kind.contains } else { &mut kind.parents };
                    if by_slot && !back.contains(&name) {
                        back.push(name.clone());
                    } else if !back.contains(&name) {
                        let problem = format!("its `{key}` has `{other}`, whose `{mirror}` lacks `{name}`");
                        it.report.error(
                            named.at,
                            "hierarchy",
                            problem,
                            format!("add `{name}` there, or drop `{other}` here"),
                        );
                    }
                }
            }
        });
    }

    fn field(&mut self, owner: &str, name: &str, node: &Node) -> Field {
        self.report.subject = format!("type {owner}, field {name}");
        let is_list = node["type"].text() == "list";
        let base = if is_list { node["of"].text() } else { node["type"].text() };
        for (key, applies, needed) in [
            ("of", is_list, true),
            ("values", base == "enum", true),
            ("ref", base == "ref", true),
            ("currency", base == "money", false),
        ] {
            if applies && needed && node[key].items().is_empty() {
                self.report.error(node.at, "missing-key", format!("its type needs `{key}`"), format!("add \"{key}\""));
            } else if !applies && node.has(key) {
                self.report.error(node[key].key_at, "field", format!("its type takes no `{key}`"), "remove it");
            }
        }
        let values = node["values"].items();
        let mut seen = std::collections::BTreeSet::new();
        if let Some(twice) = values.iter().find(|value| !seen.insert(fold(value.text()))) {
            self.report.error(twice.at, "duplicate", format!("it has the value `{}` twice", twice.text()), "keep one");
        }
        let base = match base {
            "money" => FieldType::Money { currency: node["currency"].string() },
            "enum" => FieldType::Enum { values: node["values"].strings() },
            "ref" => FieldType::Ref { to: node.get("ref").map(|to| self.type_or_slot(to)).unwrap_or_default() },
            "list" => {
                self.report.error(node["of"].at, "field", "a list cannot hold lists", "use child items");
                FieldType::String
            }
            plain => serde_json::from_value(plain.into()).unwrap_or(FieldType::String),
        };
        let kind = if is_list { FieldType::List { of: base.into() } } else { base };
        let default = node.get("default").filter(|it| !it.value().is_null()).map(|it| self.value(&kind, it));
        self.report.subject = format!("type {owner}");
        Field {
            description: node["description"].string(),
            kind,
            required: node["required"].is_true(),
            default,
            writer: Writer::Anyone,
        }
    }

    pub(super) fn value(&mut self, kind: &FieldType, node: &Node) -> Value {
        kind.parse(&node.value()).unwrap_or_else(|why| {
            self.report.error(node.at, "field-value", why, format!("give {}", kind.describe()));
            node.value()
        })
    }

    /// The field of that type, or `None` if the type is unknown, which was reported, or is an unbound slot.
    pub(super) fn field_of(&mut self, kind: &str, name: &str, at: crate::json::Place) -> Option<FieldType> {
        let fields = &self.book.types.get(kind)?.fields;
        if !fields.contains_key(name) {
            let problem = format!("the type `{kind}` has no field `{name}`");
            self.report.error(at, "unknown-field", problem, suggest(name, fields.keys()));
        }
        Some(fields.get(name)?.kind.clone())
    }

    /// The fields that a new item of `kind` is given. With `per`, `$item` is left for the board to fill in.
    pub(super) fn values(&mut self, kind: &str, node: &Node, per: bool) -> BTreeMap<String, Value> {
        let read = |(name, value): &(String, Node)| {
            let field = self.field_of(kind, name, value.key_at);
            let open = value.text().contains("$item");
            if open && !per {
                self.report.error(
                    value.at,
                    "create",
                    "`$item` stands for nothing here",
                    "name a list field with `per`",
                );
            }
            (name.clone(), field.filter(|_| !open).map_or_else(|| value.value(), |field| self.value(&field, value)))
        };
        node.members().iter().filter(|(_, value)| !value.value().is_null()).map(read).collect()
    }

    pub(super) fn schedules(&mut self) {
        for (index, part) in self.parts.iter().enumerate() {
            for node in part.node["schedules"].items() {
                (self.part, self.report.subject) = (index, format!("schedule {}", node["name"].text()));
                self.schedule(node);
            }
        }
    }

    fn schedule(&mut self, node: &Node) {
        let name = self.declared(Kind::Schedule, node["name"].text());
        if self.book.schedules.iter().any(|other| other.name == name) {
            self.report.error(node["name"].at, "duplicate", "two schedules have this name", "rename one");
        }
        let when = match (node.get("every"), node.get("cron")) {
            (Some(every), None) => self.span(every).map(When::Every),
            (None, Some(cron)) => {
                let when = When::Cron(cron.text().into());
                let never = || when.next(0, &TimeZone::UTC).is_none().then(|| "no day fits it".into());
                if let Some(why) = crate::time::cron(cron.text()).err().or_else(never) {
                    let hint = "write minute, hour, day, month and weekday, as in \"0 7 * * MON\"";
                    self.report.error(cron.at, "schedule", format!("its `cron` is wrong: {why}"), hint);
                }
                Some(when)
            }
            _ => {
                self.report.error(
                    node.at,
                    "schedule",
                    "it needs exactly one of `every` and `cron`",
                    "keep one of them",
                );
                None
            }
        };
        if let Some(zone) = node.get("timezone").filter(|zone| TimeZone::get(zone.text()).is_err()) {
            let near = suggest(zone.text(), jiff::tz::db().available().map(|name| name.to_string()));
            let hint = if near.ends_with('?') { near } else { "use an IANA name such as \"Europe/Lisbon\"".into() };
            self.report.error(zone.at, "schedule", format!("there is no time zone `{}`", zone.text()), hint);
        }
        let create = &node["create"];
        let kind = self.type_or_slot(&create["type"]);
        let parent = create["parent"].as_str();
        let parent = parent.map(|it| self.names.find(Kind::Type, self.parts, self.part, it).unwrap_or(it.into()));
        if let Some(made) = self.book.types.get(&kind) {
            let holds = |parent: &String| {
                let of_id = parent.rsplit_once('-').filter(|(_, number)| number.parse::<u64>().is_ok());
                made.parents.iter().any(|it| it == parent || of_id.is_some_and(|(kind, _)| kind == it))
            };
            if !parent.as_ref().map_or(made.root, holds) {
                let hint = match &made.parents[..] {
                    [] => "remove `parent`".into(),
                    some => format!("set `parent` to one of these types, or to an item of one: {}", some.join(", ")),
                };
                self.report.error(create.at, "create", format!("nothing given here can hold a `{kind}`"), hint);
            }
        }
        let fields = self.values(&kind, &create["fields"], false);
        let Some(when) = when else { return };
        self.book.schedules.push(Schedule {
            name,
            description: node["description"].string(),
            when,
            timezone: node["timezone"].string(),
            missed: node["missed"].read().unwrap_or_default(),
            kind,
            title: create["title"].string(),
            parent,
            fields,
            enabled: false,
        });
    }

    /// A field that decides where an item goes is not for a run to write.
    pub(super) fn authority(&mut self) {
        for kind in self.book.types.values_mut() {
            let Some(workflow) = self.book.workflows.get(&kind.workflow) else { continue };
            let guards = workflow.states.values().flat_map(|state| &state.requires);
            let read =
                guards.chain(workflow.edges.iter().flat_map(|edge| &edge.guards)).filter_map(|guard| {
                    match &guard.test {
                        Test::Field { name, .. } => Some((name, Writer::Authority)),
                        _ => None,
                    }
                });
            let recorded =
                workflow.states.values().filter_map(|state| Some((state.record_source.as_ref()?, Writer::Kernel)));
            for (name, writer) in read.chain(recorded) {
                kind.fields.entry(name.clone()).and_modify(|field| field.writer = field.writer.max(writer));
            }
        }
    }
}
