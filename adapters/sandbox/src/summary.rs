//! A policy as a dry run shows it.

use std::collections::BTreeMap;

use crate::{Access, Policy};

impl Policy {
    /// The paths under a word for their access. It leaves out those where nothing is now.
    pub fn summary(&self) -> BTreeMap<String, Vec<String>> {
        let mut summary = BTreeMap::from([("read".to_owned(), vec!["/".to_owned()])]);
        for (path, access) in self.rules.0.iter().filter(|(path, _)| path.exists()) {
            let word = match access {
                Access::Read => "read",
                Access::Write | Access::Cache => "write",
                Access::Socket => "sockets",
                Access::Hidden | Access::Empty => "hidden",
                Access::Redacted => "read, less its tokens",
                Access::Scratch | Access::Layer => "scratch",
                Access::Link(_) => continue,
            };
            summary.entry(word.into()).or_default().push(path.to_string_lossy().into());
        }
        summary
    }
}
