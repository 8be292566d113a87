//! `keeper install`: this executable, its man pages, completions and manual, in place of any older ones.

mod docs;
mod files;
mod pages;
pub(in crate::cli) mod uninstall;

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use apiary_custody::Role;
use apiary_protocol::Error;
use docs::Manual;
use files::Prefix;

use crate::cli::{Context, Ending, tool};
use crate::launch;
use crate::view::{self, count, text};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Into DIR/bin and DIR/share [default: where it is installed already, or else ~/.local]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

fn own_program() -> Result<PathBuf, Error> {
    let program = env::current_exe().and_then(|program| program.canonicalize());
    program.map_err(|error| Error::failed(format!("cannot find this executable: {error}")).hint("run it again"))
}

fn on_path() -> Option<PathBuf> {
    apiary_config::find_program("keeper", &view::path_variable(), Path::new("."))?.canonicalize().ok()
}

/// Where the program and its pages go, and where the completions do. `man` looks beside each folder of PATH, but no
/// shell looks in cargo's.
fn places(chosen: Option<PathBuf>, own: &Path) -> Result<(Prefix, Prefix), Error> {
    let prefix = match chosen {
        Some(folder) => Prefix(path::absolute(&folder).map_err(|_| Error::usage("--prefix needs a folder"))?),
        None => {
            let earlier = || Prefix::of(&on_path()?).filter(|it| it.is_installed() || it.is_cargos());
            Prefix::of(own).filter(Prefix::is_cargos).or_else(earlier).map_or_else(Prefix::personal, Ok)?
        }
    };
    let shells = if prefix.is_cargos() { Prefix::personal()? } else { prefix.clone() };
    Ok((prefix, shells))
}

pub(in crate::cli) fn run(Args { prefix }: Args, cx: &mut Context) -> Ending {
    launch::operator_only(&cx.client.custody, "install keeper")?;
    let own = own_program()?;
    let (prefix, shells) = places(prefix, &own)?;
    let (program, pages, completions) = (prefix.program(), prefix.new_pages(), shells.new_completions());
    let is_there = program.canonicalize().is_ok_and(|program| program == own);
    let may_replace = is_there || prefix.is_cargos() || files::is_our_program(&program);
    let manual = Prefix::of(&own).and_then(|archive| archive.manual()).map(|it| Manual::read(&it)).transpose()?;
    let docs = manual.is_some().then(|| prefix.manual_folder());
    let written = || pages.iter().chain(&completions);
    let taken = written().map(|(file, _)| file).chain((!may_replace).then_some(&program));
    let mut taken = taken.chain(docs.iter().filter(|_| prefix.manual().is_none()));
    if let Some(file) = taken.find(|file| files::is_foreign(file)) {
        let error = Error::refused(format!("{} is there, and `keeper install` did not write it", file.display()));
        return Err(error.hint("move it away, or name another folder with --prefix").into());
    }

    written().try_for_each(|(file, text)| files::put(file, 0o644, text.as_bytes()))?;
    for stale in prefix.pages().iter().filter(|old| pages.iter().all(|(file, _)| file != *old)) {
        let _ = fs::remove_file(stale);
    }
    if !is_there {
        if let Some(old) = prefix.manual() {
            fs::remove_dir_all(&old).map_err(|error| {
                Error::failed(format!("cannot remove the old manual, {}: {error}", old.display()))
                    .hint("delete it, and try again")
            })?;
        }
        manual.iter().try_for_each(|manual| manual.put(&prefix.manual_folder()))?;
        let source = File::open(&own).map_err(|error| Error::failed(format!("cannot read {}: {error}", own.display())));
        files::put(&program, 0o755, source?)?;
    }
    let has_node = cx.client.custody.running(Role::Heart).is_some();
    let renewed = has_node.then(|| renew_node(&program, cx)).transpose()?;

    let completions = Vec::from_iter(completions.iter().map(|(file, _)| file));
    let value = serde_json::json!({
        "program": program, "pages": pages.len(), "completions": completions, "manual": docs,
        "node": renewed.is_some(),
    });
    cx.out.either(&value, |_| {
        let (version, top) = (env!("CARGO_PKG_VERSION"), |it: &Prefix| it.0.join("share").display().to_string());
        let word = |path: &Path| text::shell_word(&path.to_string_lossy()).into_owned();
        let mut words = format!("Installed keeper {version} as {}\n", program.display());
        words += &format!("  {} in {}\n", count(pages.len(), "man page"), top(&prefix));
        words += &format!("  completions for bash, zsh and fish in {}\n", top(&shells));
        words.extend(docs.iter().map(|docs| format!("  the manual in {}\n", docs.display())));
        words.extend(renewed);
        words += "\nNext:\n";
        if on_path() != program.canonicalize().ok() {
            let bin = word(&prefix.0.join("bin"));
            words += &format!("  export PATH={bin}:\"$PATH\"   # here, and in your shell's profile\n");
        }
        if env::var("SHELL").is_ok_and(|shell| shell.ends_with("zsh")) {
            words +=
                &format!("  fpath+=({})   # in ~/.zshrc, before compinit\n", word(&completions[1].with_file_name("")));
        }
        words += "  keeper doctor   # check this machine, and see which agents it has\n";
        text::lines(&words)
    })
}

/// Through its service if that runs it, which would otherwise be left stopped. Says what came of it.
fn renew_node(program: &Path, cx: &Context) -> Result<&'static str, Error> {
    if super::init::service::restart_if_it_runs(&cx.client.home, program)? {
        return Ok("The node runs this version. Its service was restarted, which wakes what `keeper up` would.\n");
    }
    tool::run(
        Command::new(program).args(["up", "--no-wake"]),
        "the new version is installed; mend that, and run `keeper up`",
    )?;
    Ok("The node runs this version, and no session was touched.\n")
}
