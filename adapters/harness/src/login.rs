//! Where the person's logins are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

type Env = BTreeMap<String, String>;

/// A folder in which a harness keeps a login.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// The variable that moves it, and the path below that variable's value.
    pub(crate) moved: Option<(&'static str, &'static str)>,
    /// Under the person's home.
    pub(crate) usual: &'static str,
}

impl Place {
    pub(crate) const fn at(usual: &'static str) -> Self {
        Self { moved: None, usual }
    }

    pub(crate) const fn or(self, variable: &'static str, below: &'static str) -> Self {
        Self { moved: Some((variable, below)), ..self }
    }

    /// The one in use first.
    pub(crate) fn candidates(self, env: &Env) -> impl Iterator<Item = PathBuf> {
        let under = |(variable, below): (&str, &str)| {
            let root = Path::new(env.get(variable)?);
            root.is_absolute().then(|| root.join(below).components().collect())
        };
        self.moved.into_iter().chain([("HOME", self.usual)]).filter_map(under)
    }
}

/// Where every known harness keeps logins. A sandbox hides them all, but for what a launch's `reach` opens.
pub fn login_places(env: &Env) -> Vec<PathBuf> {
    let mut places: Vec<_> = crate::Registered::places().iter().flat_map(|place| place.candidates(env)).collect();
    places.sort();
    places.dedup();
    places
}
