//! Profiles, skills and networks, through the real `keeper`.

mod exits;
mod network;
mod playbooks;
mod profiles;
mod proxy;
mod skills;
mod sources;

use std::fs;
use std::path::Path;

use apiary_rig::Rig;

fn rig() -> Rig {
    Rig::new(env!("CARGO_BIN_EXE_keeper"))
}

fn write(path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn skill(dir: impl AsRef<Path>, name: &str, body: &str) {
    write(dir.as_ref().join("SKILL.md"), format!("---\nname: {name}\ndescription: About {name}\n---\n{body}\n"));
}

/// The text as an editor on Windows saves it.
fn as_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

/// What a session with these flags prints when it runs `keeper`. It stays, and so do its children.
#[track_caller]
fn from_a_session(rig: &Rig, name: &str, flags: &[&str], arguments: &str) -> String {
    rig.sh(name, flags, &format!("keeper {arguments} 2>&1 | cat; echo the-end; exec sleep 600"));
    rig.log_with(name, "the-end")
}
