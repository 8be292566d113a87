//! One run of the program: starting it on a terminal or on pipes, and seeing it and all that it started to their end.
//!
//! The holder is a subreaper with no other children, so "no child is left" means that no descendant is. That makes a
//! clean end cost one system call. Where there are no subreapers, the strays are looked for too.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use apiary_os::{Process, Signal};
use portable_pty::{MasterPty, PtySize};
use rustix::fs::{Mode, OFlags};
use rustix::process::WaitOptions;
use rustix::termios::{self, InputModes, OptionalActions};

use super::input::Input;
use crate::terminal::Size;
use crate::wire::{Cause, Program};

/// What the processes that outlive the program get between TERM and KILL.
const LEFTOVER_GRACE: Duration = Duration::from_millis(500);
const LONGEST_GRACE: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Run {
    pub(super) pid: u32,
    pub(super) input: Input,
    /// The terminal or standard output, until its end.
    pub(super) output: Option<OwnedFd>,
    pub(super) errors: Option<OwnedFd>,
    /// The two ways of a terminal's side channel.
    pub(super) side_input: Option<Input>,
    pub(super) side_output: Option<OwnedFd>,
    terminal: Option<Terminal>,
    /// How the program itself ended, once it has.
    pub(super) cause: Option<Cause>,
    /// Set once the run has been asked to end.
    pub(super) kill_at: Option<Instant>,
}

struct Terminal {
    master: Box<dyn MasterPty + Send>,
    /// Kept open, or a program that closed its terminal would leave the master readable for ever.
    slave: OwnedFd,
}

impl Run {
    /// Starts `program` on a new terminal of the given size, or else on pipes. The error is a sentence for a person.
    pub(super) fn start(program: &Program, size: Option<Size>, side_channel: bool) -> Result<Self, String> {
        let (name, arguments) = program.argv.split_first().ok_or("there is no program to run")?;
        let mut command = Command::new(name);
        command.args(arguments).env_clear().envs(program.env.iter().map(|(name, value)| (name, value)));
        apiary_os::detach(command.current_dir(&program.cwd));
        Self::spawn(command, size, side_channel).map_err(|error| match Path::new(&program.cwd).is_dir() {
            true => format!("cannot run {name}: {error}"),
            false => format!(
                "its folder {} is gone; make it again and run `keeper session restart`, or start a new session",
                program.cwd
            ),
        })
    }

    fn spawn(mut command: Command, size: Option<Size>, side_channel: bool) -> io::Result<Self> {
        let (input, output, errors, terminal) = if let Some(size) = size {
            let (terminal, master) = Terminal::open(size)?;
            let slave = || terminal.slave.try_clone().map(Stdio::from);
            apiary_os::control_terminal(command.stdin(slave()?).stdout(slave()?).stderr(slave()?));
            (master.try_clone()?, master, None, Some(terminal))
        } else {
            let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
            command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
            (stdin.1.into(), stdout.0.into(), Some(stderr.0.into()), None)
        };
        let (side_output, theirs) = side_channel.then(UnixStream::pair).transpose()?.unzip();
        let side_output = side_output.map(OwnedFd::from);
        let theirs = theirs.map(|side| input.try_clone().map(|keyboard| [side.into(), keyboard])).transpose()?;
        theirs.iter().try_for_each(|theirs| apiary_os::hand_over(&mut command, theirs))?;
        let side_input = side_output.as_ref().map(OwnedFd::try_clone).transpose()?.map(|fd| Input::new(fd, false));
        [&input, &output]
            .into_iter()
            .chain(&errors)
            .chain(&side_output)
            .try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
        let (pid, input) = (command.spawn()?.id(), Input::new(input, terminal.is_some()));
        Ok(Self {
            pid,
            input,
            output: Some(output),
            errors,
            side_input,
            side_output,
            terminal,
            cause: None,
            kill_at: None,
        })
    }

    pub(super) fn resize(&self, size: Size) {
        if let Some(terminal) = &self.terminal {
            let _ = terminal.master.resize(pty_size(size));
        }
    }

    /// Asks every descendant to end, once, and has them killed after `grace` at the latest.
    pub(super) fn stop(&mut self, grace: Duration) {
        if self.kill_at.is_none() {
            // An interactive shell ignores TERM. CONT lets a stopped process act on the others.
            let hang_up = self.terminal.as_ref().map(|_| Signal::HUP);
            let processes = descendants();
            for signal in [Some(Signal::TERM), hang_up, Some(Signal::CONT)].into_iter().flatten() {
                processes.iter().for_each(|process| drop(process.signal(signal)));
            }
        }
        let at = Instant::now() + grace.min(LONGEST_GRACE);
        self.kill_at = Some(self.kill_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// Collects the children that have ended, and returns whether the run is over. If the program has ended and left
    /// processes behind, they are asked to end.
    pub(super) fn reap(&mut self) -> bool {
        let over = !self.collect();
        if !over && self.cause.is_some() && self.kill_at.is_none() {
            self.stop(LEFTOVER_GRACE);
        }
        if over {
            apiary_custody::end_processes(apiary_os::strays, LEFTOVER_GRACE);
        }
        over
    }

    /// Kills every descendant, and returns those that would not die. Only they make this take long.
    pub(super) fn kill(&mut self) -> Vec<u32> {
        let survivors = apiary_custody::end_processes(descendants, Duration::ZERO);
        self.collect();
        survivors.iter().map(|process| process.pid).collect()
    }

    /// Returns whether any child is left.
    fn collect(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid().cast_unsigned() == self.pid && self.cause.is_none() => {
                    self.cause =
                        status.exit_status().map(Cause::Code).or(status.terminating_signal().map(Cause::Signal));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

fn descendants() -> Vec<Process> {
    [Process::current().map(|holder| holder.descendants()).unwrap_or_default(), apiary_os::strays()].concat()
}

impl Terminal {
    /// Also returns the master's descriptor. The library's own writer would type an end of file when dropped, and its
    /// way of spawning adds to the environment.
    fn open(size: Size) -> io::Result<(Self, OwnedFd)> {
        let pair = portable_pty::native_pty_system().openpty(pty_size(size)).map_err(io::Error::other)?;
        let (Some(master), Some(name)) = (pair.master.as_raw_fd(), pair.master.tty_name()) else {
            return Err(io::Error::other("the new terminal has no name"));
        };
        let slave = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
        Ok((Self { master: pair.master, slave }, apiary_os::duplicate(master)?))
    }
}

fn pty_size(size: Size) -> PtySize {
    PtySize { rows: size.rows, cols: size.columns, pixel_width: 0, pixel_height: 0 }
}
