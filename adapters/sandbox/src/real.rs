//! Resolving the links in a path whose end need not exist.

use std::path::{Component, Path, PathBuf};

/// As the kernel has it.
const MOST_LINKS: u8 = 40;

/// `path` with its links resolved, except those inside one of the `untrusted` folders. A sandbox passes over a path
/// that still leads through a link.
pub fn real(path: &Path, untrusted: &[PathBuf]) -> PathBuf {
    follow(PathBuf::from("/"), path, untrusted, &mut { MOST_LINKS })
}

fn follow(mut done: PathBuf, rest: &Path, untrusted: &[PathBuf], links: &mut u8) -> PathBuf {
    for part in rest.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(done.pop()),
            Component::RootDir | Component::Prefix(_) => done = "/".into(),
            Component::Normal(name) => {
                done.push(name);
                if let (Ok(target), 1..) = (done.read_link(), *links)
                    && !untrusted.iter().any(|folder| done.starts_with(folder) && done != *folder)
                {
                    *links -= 1;
                    done.pop();
                    done = follow(done, &target, untrusted, links);
                }
            }
        }
    }
    done
}
