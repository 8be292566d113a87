//! Running a program of the person's, for a limited time and output.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use apiary_protocol::limits;
use rustix::process::{Pid, Signal, kill_process};

/// The person's environment. The node has none of its own.
pub type Variables = BTreeMap<String, String>;

/// For local work. A pipe that was left where git expects a file would otherwise be waited on for ever.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);

/// Of either pipe. A repository of a few kilobytes can list billions of files.
const MOST_OUTPUT: usize = 256 << 20;

/// A program as the person would start it. A relative folder of `PATH` is left out: it could be an agent's.
pub fn command_as(program: &str, variables: &Variables) -> Command {
    let path = variables.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
    let path = Vec::from_iter(path.split(':').filter(|folder| folder.starts_with('/'))).join(":");
    // To search another `PATH` than its own, the standard library forks, which takes longer the larger the node is.
    let found = apiary_config::find_program(program, &path, Path::new("/"));
    let mut command = Command::new(found.unwrap_or_else(|| program.into()));
    command.env_clear().envs(variables).env("PATH", path).env("LC_ALL", "C");
    command
}

/// After `limit` the program is ended, and the error is of the kind `TimedOut`. For too much output it is `FileTooLarge`.
pub fn output_within(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    if !input.is_empty() {
        return finish(command.stdin(Stdio::piped()), input, limit);
    }
    finish(command.stdin(Stdio::null()), input, limit)
}

/// Does both at once. Most of a short git command's time is its start.
pub(crate) fn together<A: Send, B>(one: impl FnOnce() -> A + Send, other: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        (one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), other)
    })
}

/// As [`output_within`], with the standard input that the command has.
pub(crate) fn finish(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (pid, (done, result)) = (Pid::from_child(&child), mpsc::channel());
    if let Some((mut stdin, input)) = child.stdin.take().map(|stdin| (stdin, input.to_vec())) {
        // From another thread, since git answers as it reads and either pipe may fill.
        std::thread::Builder::new().spawn(move || stdin.write_all(&input))?;
    }
    std::thread::Builder::new().spawn(move || done.send(collect(child)).is_ok())?;
    result.recv_timeout(limit).unwrap_or_else(|_| {
        // Git takes its lock files away on this signal.
        let _ = kill_process(pid, Signal::TERM);
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs())))
    })
}

/// Reads both pipes as they fill, and waits for the program. One that prints too much is ended.
fn collect(mut child: Child) -> io::Result<Output> {
    let (pid, stdout, stderr) = (Pid::from_child(&child), child.stdout.take(), child.stderr.take());
    let read = |pipe: Option<OwnedFd>| {
        let all = pipe.map_or(Ok(Vec::new()), |pipe| limits::read_all(File::from(pipe), MOST_OUTPUT));
        all.inspect_err(|_| kill_process(pid, Signal::TERM).unwrap_or(()))
    };
    let (stderr, stdout) = together(|| read(stderr.map(Into::into)), || read(stdout.map(Into::into)));
    Ok(Output { status: child.wait()?, stdout: stdout?, stderr: stderr? })
}
