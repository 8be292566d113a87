//! From what a failed command said to the allowance that it may lack. The kernel reports no denial, so this is a guess.

use std::path::Path;

use crate::NAMED;
use crate::catalog::SECRETS;

#[derive(Debug, PartialEq, Eq)]
pub struct Allowance {
    /// For a shell.
    pub command: String,
    pub writes: bool,
}

/// What would lift the denial that `output` seems to tell of. `home` is the person's, which is never offered whole.
/// Where Landlock is alone, a folder that is read-only says that permission is denied.
pub fn allowance_for(output: &str, home: &Path, landlock_only: bool) -> Option<Allowance> {
    let allow = |what: &str| Allowance { command: format!("keeper project allow {what}"), writes: false };
    let lower = output.to_lowercase();
    if let Some(named) = NAMED.iter().find(|named| named.signs.iter().any(|sign| lower.contains(sign))) {
        return Some(allow(named.name));
    }
    output.lines().find_map(|line| {
        let says = |words: &str| line.to_lowercase().contains(words);
        let (path, is_denied) = (path_in(line), says("permission denied"));
        if let Some(path) = path.filter(|_| is_denied || says("no such file")) {
            let mut secrets = SECRETS.iter().filter_map(|place| place.strip_prefix('~')).filter(|it| *it != "/.apiary");
            if path.ends_with(".sock") {
                return Some(allow(&format!("socket {path}")));
            } else if secrets.any(|place| format!("{path}/").contains(&format!("{place}/"))) {
                return Some(allow(&format!("read {path}")));
            }
        }
        // No allowance opens a repository's hooks, or the home.
        let is_fixed = line.contains(".git/") || path.is_some_and(|path| path.contains("/.apiary"));
        if is_fixed || !(says("read-only file system") || (landlock_only && is_denied)) {
            return None;
        }
        // Only what is there can be allowed.
        let (first, path) = match path.map(|path| (path, path.rsplit_once('/').map_or("", |(folder, _)| folder))) {
            None => (String::new(), "<path>"),
            Some((path, _)) if says("mkdir") || says("create directory") => (format!("mkdir -p {path} && "), path),
            Some((path, folder)) if home.starts_with(folder) || folder == "/dev" => (format!("touch {path} && "), path),
            Some((_, folder)) => (String::new(), folder),
        };
        Some(Allowance { command: first + &allow(&format!("write {path}")).command, writes: true })
    })
}

/// The last absolute path. It is only ever one plain word for a shell, since a person may paste it.
fn path_in(line: &str) -> Option<&str> {
    let mut words = line.rsplit(|letter: char| letter.is_whitespace() || "'\"`‘’:,()".contains(letter));
    let path = words.find(|word| word.starts_with('/') && word.len() > 1)?;
    (path.len() < 300 && path.chars().all(|it| it.is_ascii_alphanumeric() || "/._-+@".contains(it))).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::allowance_for;

    #[test]
    fn a_denial_names_its_allowance_and_an_ordinary_failure_names_none() {
        for (said, allowance) in [
            ("touch: cannot touch '/opt/x': Read-only file system", Some("write /opt")),
            ("cannot create /home/me/x: Read-only file system", Some("touch /home/me/x && write /home/me/x")),
            ("mkdir: cannot create directory '/a/b': Read-only file system", Some("mkdir -p /a/b && write /a/b")),
            ("touch: cannot touch '/opt/x': Permission denied", None),
            ("sh: 1: cannot create /a/$x;y: Read-only file system", Some("write <path>")),
            ("cat: /home/me/.aws/config: No such file or directory", Some("read /home/me/.aws/config")),
            ("connect /run/db.sock: Permission denied", Some("socket /run/db.sock")),
            ("Cannot connect to the Docker daemon", Some("docker")),
            ("git@host: Permission denied (publickey).", Some("ssh-agent")),
            ("cannot create .git/hooks/x: Read-only file system", None),
            ("cat: /home/me/.awsome: No such file or directory", None),
        ] {
            let found = allowance_for(said, "/home/me".as_ref(), false);
            assert_eq!(found.map(|it| it.command.replace("keeper project allow ", "")).as_deref(), allowance, "{said}");
        }
    }
}
