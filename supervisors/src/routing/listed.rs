//! The models that each harness has listed, kept in `state/models/`. A list that is missing or damaged is no list.

use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use apiary_config::runtimes::Facts;
use apiary_config::{Home, Runtime};
use apiary_harness::offer::{self, Listing};
use apiary_protocol::Error;
use serde::Serialize;

use super::candidates::{has_own_login, read_regular};

const PATIENCE: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: u64 = 64 << 20;

#[derive(Debug, Serialize)]
pub struct Refreshed {
    pub runtime: String,
    pub models: Vec<String>,
    /// Its earlier list is then kept.
    pub error: Option<String>,
}

fn folder(home: &Home) -> PathBuf {
    home.state().join("models")
}

pub(super) fn read(home: &Home, runtime: &str) -> Vec<(String, Facts)> {
    let bytes = read_regular(&folder(home).join(format!("{runtime}.json"))).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

/// Asks each harness that runs on the person's own login, and can list its models. It has this process's environment.
pub fn refresh(home: &Home, path_var: &str) -> Result<Vec<Refreshed>, Error> {
    let runtimes = crate::runtimes(home).map_err(Error::usage)?.available(path_var);
    home.create().map_err(Error::usage)?;
    let refresh = |runtime: Runtime| {
        let listed = ask(home, &runtime, &offer::listing(&runtime.system)?);
        let error = listed.as_ref().err().map(ToString::to_string);
        let models = listed.into_iter().flatten().map(|(model, _)| model).collect();
        Some(Refreshed { runtime: runtime.name, models, error })
    };
    Ok(runtimes.into_iter().filter(has_own_login).filter_map(refresh).collect())
}

fn ask(home: &Home, runtime: &Runtime, listing: &Listing) -> io::Result<Vec<(String, Facts)>> {
    let folder = folder(home);
    fs::create_dir_all(&folder)?;
    // Not in the caller's directory, where a project's settings could name a command.
    let mut command = Command::new(&runtime.command[0]);
    command.args(&runtime.command[1..]).args(listing.args).current_dir(&folder);
    let models = (listing.parse)(&String::from_utf8_lossy(&output(&mut command, listing.input)?));
    if models.is_empty() {
        let asked = [&runtime.command.join(" "), &listing.args.join(" ")].map(String::as_str).join(" ");
        return Err(io::Error::other(format!("`{asked}` listed no model; is it logged in?")));
    }
    let draft = folder.join(format!("{}.{}.new", runtime.name, std::process::id()));
    fs::write(&draft, serde_json::to_vec(&models)?)?;
    fs::rename(draft, folder.join(format!("{}.json", runtime.name)))?;
    Ok(models)
}

fn output(command: &mut Command, input: &str) -> io::Result<Vec<u8>> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // A program that reads nothing may have gone already.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let (stdout, (done, printed)) = (child.stdout.take(), mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let read = stdout.map(|stdout| stdout.take(OUTPUT_LIMIT).read_to_end(&mut bytes)).transpose();
        done.send(read.map(|_| bytes))
    });
    let printed = printed.recv_timeout(PATIENCE);
    child.kill()?;
    child.wait()?;
    printed.map_err(|_| io::Error::other(format!("it gave no list in {} s", PATIENCE.as_secs())))?
}
