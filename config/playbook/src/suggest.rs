//! Finding a name as a person typed it, and guessing what a wrong one meant.

use std::collections::BTreeMap;

/// The name that was probably meant, or else the choices.
pub(crate) fn suggest<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let word: String = fold(word).chars().take(100).collect();
    let distance = |name: &String| {
        let name = fold(name);
        let bare = name.split_once('.').map_or(name.as_str(), |(_, bare)| bare);
        strsim::osa_distance(&word, &name).min(strsim::osa_distance(&word, bare))
    };
    match known.iter().map(|name| (distance(name), name)).min() {
        None => "declare it first: there are none".into(),
        Some((distance, name)) if distance <= (word.len() / 3).max(1) => format!("did you mean `{name}`?"),
        Some(_) if known.len() > 30 => format!("use one of: {}, ...", known[..30].join(", ")),
        Some(_) => format!("use one of: {}", known.join(", ")),
    }
}

/// Evens out letter case, and the three ways to part words.
pub(crate) fn fold(word: &str) -> String {
    word.trim().to_lowercase().replace([' ', '_'], "-")
}

pub(crate) fn find<'a, T>(what: &str, name: &str, all: &'a BTreeMap<String, T>) -> Result<(&'a str, &'a T), String> {
    let loosely = || {
        let folded = fold(name);
        all.iter().find(|(key, _)| fold(key) == folded)
    };
    match all.get_key_value(name).or_else(loosely) {
        Some((key, value)) => Ok((key, value)),
        None if all.is_empty() => Err(format!("there is no {what} `{name}`, nor any other")),
        None => Err(format!("there is no {what} `{name}`; {}", suggest(name, all.keys()))),
    }
}
