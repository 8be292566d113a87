//! A session that runs whatever script a test hands it. The scripts go through a FIFO, so no node is needed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use apiary_protocol::Session;
use serde::de::DeserializeOwned;

use crate::{PATIENCE, Rig};

/// Its `$0` is the FIFO, and each line there names a job's folder. The answer goes through a FIFO too, since a
/// sandboxed session can write no file there.
const SERVE: &str = r#"while read -r job; do
    (set -- "$job/out" "$job/err"; [ -w "$job" ] || set -- /tmp/job-out /tmp/job-err
     sh "$job/script" </dev/null >"$1" 2>"$2"; status=$?
     { echo "$status"; cat "$1"; printf '\0'; cat "$2"; printf '\0'; rm "$1" "$2"; } >"$job/fifo")
done <"$0""#;

pub struct Shell<'r> {
    rig: &'r Rig,
    jobs: File,
}

/// A script that has been handed over.
pub struct Job(File);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// The text as one word for `sh`.
pub fn quoted(text: impl AsRef<Path>) -> String {
    format!("'{}'", text.as_ref().to_str().unwrap().replace('\'', r"'\''"))
}

impl Rig {
    /// A FIFO, and its writing end. It stays open both ways as long as the rig, so no one waits to open it or meets its end.
    pub fn new_fifo(&self) -> (PathBuf, File) {
        let path = self.new_folder().join("fifo");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let file = File::options().read(true).write(true).open(&path).unwrap();
        self.fifos.lock().unwrap().push(file.try_clone().unwrap());
        (path, file)
    }

    /// Starts a top-level session.
    #[track_caller]
    pub fn shell(&self, name: &str, flags: &[&str]) -> Shell<'_> {
        Shell::by(self, |serve| drop(self.sh(name, flags, &format!("exec sh -c {}", quoted(serve)))))
    }
}

impl<'r> Shell<'r> {
    /// `start` is given a script, and must get it running somewhere.
    pub fn by(rig: &'r Rig, start: impl FnOnce(&str)) -> Self {
        let (fifo, jobs) = rig.new_fifo();
        start(&format!("exec sh -c {} {}", quoted(SERVE), quoted(fifo)));
        Self { rig, jobs }
    }

    /// Has this session start another.
    #[track_caller]
    pub fn child(&self, name: &str, flags: &str) -> Self {
        Self::by(self.rig, |serve| {
            self.json::<Session>(&format!("run --name {name} {flags} -- sh -c {}", quoted(serve)));
        })
    }

    pub fn begin(&self, script: &str) -> Job {
        let (fifo, answer) = self.rig.new_fifo();
        let folder = fifo.parent().unwrap();
        fs::write(folder.join("script"), script).unwrap();
        (&self.jobs).write_all(format!("{}\n", folder.display()).as_bytes()).unwrap();
        Job(answer)
    }

    /// Standard output of a script that must succeed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let ran = self.begin(script).finish();
        assert_eq!(ran.status, 0, "{script}: {ran:?}");
        ran.out
    }

    /// Standard error of a script that must end with this status.
    #[track_caller]
    pub fn fails(&self, status: i32, script: &str) -> String {
        let ran = self.begin(script).finish();
        assert_eq!(ran.status, status, "{script}: {ran:?}");
        ran.err
    }

    /// The reply of `keeper` to these arguments.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self, args: &str) -> T {
        let text = self.ok(&format!("keeper --json {args}"));
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("keeper {args}: {error}: {text}"))
    }
}

impl Job {
    #[track_caller]
    pub fn finish(self) -> Ran {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut answer = BufReader::new(self.0);
            let [status, out, err] = [b'\n', 0, 0].map(|end| {
                let mut part = Vec::new();
                answer.read_until(end, &mut part).unwrap();
                String::from_utf8_lossy(&part[..part.len() - 1]).into_owned()
            });
            let _ = sender.send(Ran { status: status.parse().unwrap(), out, err });
        });
        receiver.recv_timeout(PATIENCE).expect("a job's answer")
    }
}
