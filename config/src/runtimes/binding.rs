//! A runtime, or one of its models, that runs on an engine.

use super::{Billing, Runtime, Runtimes};
use crate::ConfigError;
use crate::document::Field;
use crate::engines::{Engines, KINDS};

const EXAMPLE: &str = "engine = { plugin = \"llama-cpp\", name = \"local\" }";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Binding {
    /// `None` for all of the runtime's models.
    pub(super) model: Option<String>,
    kind: &'static str,
    pub(super) name: String,
}

impl Binding {
    pub(super) fn read(table: &Field<'_>, model: Option<&str>) -> Result<Binding, ConfigError> {
        let (mut kind, mut name) = (None, None);
        for field in table.table(EXAMPLE)? {
            match field.key {
                "plugin" => kind = Some(field.choice(&KINDS)?),
                "name" => name = Some(field.text("\"local\"")?.to_ascii_lowercase()),
                _ => return Err(field.unknown(&["plugin", "name"])),
            }
        }
        let incomplete = || table.error("it needs a `plugin` and a `name`", format!("write it like {EXAMPLE}"));
        kind.zip(name).map(|(kind, name)| Binding { model: model.map(Into::into), kind, name }).ok_or_else(incomplete)
    }
}

impl Runtimes {
    /// The runtime as it is for this model, or else for its first: if that runs on an engine, with its endpoint.
    pub fn for_model(&self, mut runtime: Runtime, model: Option<&str>) -> Result<Runtime, ConfigError> {
        let bindings = self.entry(&runtime.name).map_or(&[][..], |entry| &entry.engines);
        let model = model.or(runtime.models.first().map(String::as_str));
        let is_meant = |own: &String| model.is_some_and(|model| model.eq_ignore_ascii_case(own));
        let meant = bindings.iter().filter(|binding| binding.model.as_ref().is_none_or(is_meant));
        let Some(binding) = meant.max_by_key(|binding| binding.model.is_some()) else { return Ok(runtime) };

        let engines = Engines::load(&self.home)?;
        let engine = engines.get(&binding.name)?;
        if let Some(kind) = engines.kind(&binding.name).filter(|kind| *kind != binding.kind) {
            return Err(ConfigError::Runtime {
                name: runtime.name,
                problem: format!("its plugin is {}, but the engine `{}` is {kind}", binding.kind, binding.name),
                hint: "make runtimes.toml and engines.toml agree".into(),
            });
        }
        if runtime.engine.is_none() {
            // That is the key to the runtime's other models.
            runtime.credential = None;
        }
        if runtime.models.is_empty() {
            runtime.models.push(engine.model_id.clone());
        }
        Ok(Runtime { endpoint: Some(engine.endpoint()), billing: Billing::Local, engine: Some(engine.name), ..runtime })
    }
}
