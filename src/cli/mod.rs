//! The command line: a file for each command or small noun. The doc comments on commands and arguments are the help.

mod account;
mod board;
mod comb;
mod confirm;
mod cost;
mod demo;
mod doctor;
mod down;
mod dream;
mod engines;
mod estop;
mod events;
mod help;
mod hive;
mod inbox;
mod input;
mod mail;
mod models;
mod network;
mod output;
mod park;
mod playbook;
mod profile;
mod project;
mod refute;
mod run;
mod runtimes;
mod session;
mod skills;
mod spawn;
mod status;
mod terms;
mod tree;
mod up;

use std::ffi::OsString;
use std::process::ExitCode;

use apiary_config::Home;
use apiary_protocol::{Action, Error};
use clap::{Parser, Subcommand};
use output::{Ending, Out};

use crate::client::Client;
use crate::view::Style;

/// Apiary: a supervision tree for AI agents. With no command, prints the status and what to type next
#[derive(Parser)]
#[command(name = "keeper", bin_name = "keeper", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print one JSON value (one a line for streams), errors too
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// Make a write safe to repeat: the same id again gives the first reply and does nothing
    #[arg(id = "operation", long = "id", value_name = "ID", global = true, display_order = 101)]
    op: Option<String>,
    /// The hive that is meant [default: the one whose directory this is]
    #[arg(long, value_name = "NAME", global = true, display_order = 102)]
    hive: Option<String>,
}

// Deferred, so that a call builds the arguments of its own command only.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show what waits for you, the node and every session. Starts nothing
    Status,
    /// Start a headless agent; with no goal it idles until mail comes
    Spawn(spawn::Args),
    /// Start a harness or any program in a terminal of its own, and attach to it
    Run(run::Args),
    /// Look at sessions and direct them
    #[command(subcommand)]
    Session(session::Verb),
    /// Show a session and its descendants, with their goals and results
    Comb(comb::Args),
    /// List all that waits for a person
    Inbox(inbox::ListArgs),
    /// Grant a permission, or say yes to a question
    Approve(inbox::ApproveArgs),
    /// Deny a permission, or say no to a question
    Reject(inbox::RejectArgs),
    /// Answer a question
    Answer(inbox::AnswerArgs),
    /// Make hives: processes that run from a playbook
    #[command(subcommand)]
    Hive(hive::Verb),
    /// Add, find and move the items of a hive
    #[command(subcommand)]
    Board(board::Verb),
    /// Show how a hive's committed rules differ from those in force, and put them in force
    Confirm(confirm::Args),
    /// Rehearse a process on a copy of its board, on a fast clock. Needs no account
    Dream(dream::Args),
    /// Wind sessions and hives down in order; each agent leaves a note
    Park(park::Args),
    /// Lift the emergency stop, or continue what is parked
    Resume(park::Args),
    /// Freeze every session at once, then end them if you type EMERGENCY STOP
    Estop(estop::Args),
    /// Show tokens and money by session, runtime and day
    Cost(cost::Args),
    /// Print the event log
    Events(events::Args),
    /// Start the node, or replace an older one, and wake what a reboot stopped
    Up(up::Args),
    /// Stop the node and its heart; sessions keep running
    Down(down::Args),
    /// Check the home, the settings, the runtimes and the node. Starts nothing
    Doctor,
    /// See which harnesses there are to spawn
    #[command(subcommand)]
    Runtimes(runtimes::Verb),
    /// The instructions, skills and MCP servers that agents are given
    #[command(subcommand)]
    Profile(profile::Verb),
    /// Install a project's skills from its Skillfile.json
    #[command(subcommand)]
    Skills(skills::Verb),
    /// The proxies that agents go out through
    #[command(subcommand)]
    Network(network::Verb),
    /// A repository's commands, and what its agents may reach
    #[command(subcommand)]
    Project(project::Verb),
    /// Run agents as another user of this machine
    #[command(subcommand)]
    Account(account::Verb),
    /// See which model a role would get, and why
    #[command(subcommand)]
    Models(models::Verb),
    /// Local model servers, which start on demand
    #[command(subcommand)]
    Engines(engines::Verb),
    /// Check and read the processes that hives run
    #[command(subcommand)]
    Playbook(playbook::Verb),
    /// Show the live supervision tree, with lane depths and keys
    Tree(tree::TreeArgs),
    /// Restart a subtree of actors; no session notices
    Restart(tree::RestartArgs),
    /// See it all work in a throwaway home, with shell scripts as agents. Needs no account or network
    Demo,
    /// Print a shell's completion script
    Completions(help::CompletionsArgs),
    /// Send and read mail
    #[command(subcommand)]
    Mail(mail::Verb),
    /// Ask a person; the answer comes as mail
    Question(inbox::QuestionArgs),
    /// Finish this session's goal with its result
    Resolve(comb::ResolveArgs),
    /// Serve the actions that the caller's keys open as MCP tools, on standard input and output
    Mcp,
}

/// What every command is given.
struct Context {
    client: Client,
    out: Out,
    hive: Option<String>,
}

impl Context {
    /// Calls an action and prints its reply: as the node wrote it with `--json`, and otherwise in words.
    fn show<A: Action>(&mut self, action: &A, words: impl FnOnce(Style, A::Reply) -> String) -> Ending {
        if self.out.json {
            return self.out.either(&self.client.forward(A::NAME, action, A::TRAITS)?, |_| String::new());
        }
        self.out.print(words(self.out.style, self.client.call(action)?))
    }
}

pub(crate) fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().collect();
    let status = match Cli::try_parse_from(&args) {
        Ok(Cli { command, json, op, hive }) => match Home::locate() {
            Ok(home) => {
                let mut cx = Context { client: Client::new(home, op), out: Out::new(json), hive };
                let ending = dispatch(command, &mut cx);
                cx.out.finish(ending)
            }
            Err(error) => Out::new(json).finish(Err(Error::usage(error).into())),
        },
        Err(error) => help::unparsed(error, &args),
    };
    status.into()
}

fn dispatch(command: Option<Command>, cx: &mut Context) -> Ending {
    let Some(command) = command else { return status::welcome(cx) };
    match command {
        Command::Status => status::run(cx),
        Command::Spawn(args) => spawn::run(args, cx),
        Command::Run(args) => run::run(args, cx),
        Command::Session(verb) => session::run(verb, cx),
        Command::Comb(args) => comb::run(args, cx),
        Command::Inbox(args) => inbox::list(args, cx),
        Command::Approve(args) => inbox::approve(args, cx),
        Command::Reject(args) => inbox::reject(args, cx),
        Command::Answer(args) => inbox::answer(args, cx),
        Command::Hive(verb) => hive::run(verb, cx),
        Command::Board(verb) => board::run(verb, cx),
        Command::Confirm(args) => confirm::run(args, cx),
        Command::Dream(args) => dream::run(args, cx),
        Command::Park(args) => park::park(args, cx),
        Command::Resume(args) => park::resume(args, cx),
        Command::Estop(args) => estop::run(args, cx),
        Command::Cost(args) => cost::run(args, cx),
        Command::Runtimes(verb) => runtimes::run(verb, cx),
        Command::Profile(verb) => profile::run(verb, cx),
        Command::Skills(verb) => skills::run(verb, cx),
        Command::Network(verb) => network::run(verb, cx),
        Command::Project(verb) => project::run(verb, cx),
        Command::Account(verb) => account::run(verb, cx),
        Command::Models(verb) => models::run(verb, cx),
        Command::Engines(verb) => engines::run(verb, cx),
        Command::Playbook(verb) => playbook::run(verb, cx),
        Command::Events(args) => events::run(args, cx),
        Command::Up(args) => up::run(args, cx),
        Command::Down(args) => down::run(args, cx),
        Command::Doctor => doctor::run(cx),
        Command::Tree(args) => tree::show(args, cx),
        Command::Restart(args) => tree::restart(args, cx),
        Command::Demo => demo::run(cx),
        Command::Completions(args) => help::completions(args, cx),
        Command::Mail(verb) => mail::run(verb, cx),
        Command::Question(args) => inbox::question(args, cx),
        Command::Resolve(args) => comb::resolve(args, cx),
        Command::Mcp => Ok(crate::mcp::serve(&cx.client)?),
    }
}
