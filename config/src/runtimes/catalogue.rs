//! What is assumed of models that nobody has described: `catalogue.toml` of the home, over the one that is built in.
//!
//! It only fills gaps. A model that it does not know still runs.

use std::cmp::Reverse;

use super::{Facts, file};
use crate::document::Document;
use crate::{ConfigError, Home};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Catalogue {
    /// In both lists, the first that speaks decides.
    harnesses: Vec<(String, Vec<String>)>,
    models: Vec<(String, Facts)>,
}

impl Catalogue {
    pub fn load(home: &Home) -> Result<Catalogue, ConfigError> {
        let own = Document::read(home.root().join("catalogue.toml"))?;
        let built_in = Document::parse("the built-in catalogue".into(), include_str!("catalogue.toml").into(), true)?;
        let mut catalogue = Catalogue::default();
        own.iter().chain([&built_in]).try_for_each(|document| catalogue.add(document))?;
        Ok(catalogue)
    }

    fn add(&mut self, document: &Document) -> Result<(), ConfigError> {
        const EXAMPLE: &str = "[harnesses] claude = [\"model-1\", \"model-2\"]";
        for top in document.fields() {
            match top.key {
                "harnesses" => {
                    for field in top.table(EXAMPLE)? {
                        let models = field.texts(EXAMPLE)?.into_iter().map(Into::into).collect();
                        self.harnesses.push((field.key.to_lowercase(), models));
                    }
                }
                "models" => {
                    let mut models = file::models(&top)?;
                    models.sort_by_key(|(name, _)| Reverse(name.replace('*', "").len()));
                    self.models.extend(models.into_iter().map(|(name, facts)| (name.to_lowercase(), facts)));
                }
                _ => return Err(top.unknown(&["harnesses", "models", "schema_version"])),
            }
        }
        Ok(())
    }

    /// The models that a harness offers on its own login.
    pub fn offered(&self, system: &str) -> &[String] {
        self.harnesses.iter().find(|(name, _)| name == system).map_or(&[], |(_, models)| models)
    }

    /// A provider before the model's name, as in `openrouter/qwen/qwen3`, makes no difference.
    pub fn facts(&self, model: &str) -> Facts {
        let model = model.to_lowercase();
        let bare = model.rsplit('/').next().unwrap_or_default();
        let fitting = self.models.iter().filter(|(name, _)| fits(name, &model) || fits(name, bare));
        fitting.fold(Facts::default(), |known, (_, facts)| known.or(facts))
    }
}

/// Whether `text` is `pattern`, with any text for each `*`.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}
