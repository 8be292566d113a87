//! The shapes of the names and paths that a stranger's file may hold.

/// Safe as one part of a path, and never read as an option.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && !name.ends_with('.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

pub(crate) const IDENTIFIER: &str = "use up to 128 letters, digits, `.`, `_` and `-`, starting with a letter or digit";

/// A path that stays inside the folder that it starts from.
pub(crate) fn is_inner_path(path: &str) -> bool {
    path.len() <= 4096
        && !path.contains(|c: char| c.is_control() || c == '\\')
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// A folder in a source, without the `./` and the last `/` that people add. `.` is the source itself.
pub(crate) fn directory(written: &str) -> Option<&str> {
    let path = written.strip_suffix('/').unwrap_or(written);
    let path = path.strip_prefix("./").unwrap_or(path);
    (path == "." || is_inner_path(path)).then_some(path)
}

pub(crate) fn join(directory: &str, name: &str) -> String {
    if directory == "." { name.into() } else { format!("{directory}/{name}") }
}

pub(crate) fn is_digest(digest: &str) -> bool {
    digest.strip_prefix("sha256:").is_some_and(|hex| hex.len() == 64 && apiary_git::is_commit(hex))
}
