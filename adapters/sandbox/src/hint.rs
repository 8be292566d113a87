//! From what a failed command said to the allowance that it may lack. The kernel reports no denial, so this is a guess.

use crate::NAMED;
use crate::catalog::SECRETS;

/// The arguments of the `keeper project allow` that would lift the denial that `output` seems to tell of.
pub fn allowance_for(output: &str) -> Option<String> {
    let lower = output.to_lowercase();
    if let Some(named) = NAMED.iter().find(|named| named.signs.iter().any(|sign| lower.contains(sign))) {
        return Some(named.name.into());
    }
    output.lines().find_map(|line| {
        let says = |words: &str| line.to_lowercase().contains(words);
        let path = path_in(line);
        if says("read-only file system") {
            // No allowance opens a repository's hooks, or the home.
            let is_fixed = line.contains(".git/") || path.is_some_and(|path| path.contains("/.apiary"));
            return (!is_fixed).then(|| format!("write {}", path.unwrap_or("<path>")));
        }
        let path = path.filter(|_| says("no such file") || says("permission denied"))?;
        let mut secrets = SECRETS.iter().filter_map(|place| place.strip_prefix('~')).filter(|it| *it != "/.apiary");
        match path.ends_with(".sock") {
            true => Some(format!("socket {path}")),
            false => {
                secrets.any(|place| format!("{path}/").contains(&format!("{place}/"))).then(|| format!("read {path}"))
            }
        }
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
            ("touch: cannot touch '/opt/x': Read-only file system", Some("write /opt/x")),
            ("sh: 1: cannot create /a/$x;y: Read-only file system", Some("write <path>")),
            ("cat: /home/me/.aws/config: No such file or directory", Some("read /home/me/.aws/config")),
            ("connect /run/db.sock: Permission denied", Some("socket /run/db.sock")),
            ("Cannot connect to the Docker daemon", Some("docker")),
            ("git@host: Permission denied (publickey).", Some("ssh-agent")),
            ("cannot create .git/hooks/x: Read-only file system", None),
            ("cat: /home/me/.awsome: No such file or directory", None),
        ] {
            assert_eq!(allowance_for(said).as_deref(), allowance, "{said}");
        }
    }
}
