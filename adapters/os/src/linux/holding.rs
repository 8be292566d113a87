//! What a process needs to give a program a terminal, and to learn that its own files are gone.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;

use super::Signals;

/// The child's standard input becomes its controlling terminal. Call [`detach`](super::detach) first.
pub fn control_terminal(command: &mut Command) {
    // SAFETY: this is a bare system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)) };
}

/// A copy of a descriptor that a library shows only as a number. It is closed on `exec`.
pub fn duplicate(descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call fails on a number that is not open, and what it returns has no other owner.
    match unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) } {
        // SAFETY: as above.
        copy @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(copy) }),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The first descriptor after the standard streams.
const HANDED: RawFd = 3;

/// The child gets these as its descriptors 3 and 4. Call [`clean_start`](super::clean_start) first, and keep them open
/// until the spawn, so that the standard library's own pipe takes neither number.
pub fn hand_over(command: &mut Command, descriptors: &[OwnedFd; 2]) -> io::Result<()> {
    let [first, second] = descriptors.each_ref().map(|fd| rustix::io::fcntl_dupfd_cloexec(fd, HANDED + 2));
    let copies = [first?, second?];
    let place = move || {
        (HANDED..).zip(&copies).try_for_each(|(number, copy)| {
            // SAFETY: this is a bare system call, and what it replaces would be closed by the `exec` anyway.
            if unsafe { libc::dup2(copy.as_raw_fd(), number) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
        })
    };
    // SAFETY: `place` takes no lock and allocates nothing.
    unsafe { command.pre_exec(place) };
    Ok(())
}

/// Copies of what [`hand_over`] gave this process.
pub fn handed_over() -> io::Result<[OwnedFd; 2]> {
    // The later one first: the first copy would otherwise take its number, were that free.
    let second = duplicate(HANDED + 1)?;
    Ok([duplicate(HANDED)?, second])
}

/// While the result is open, this process gets `SIGIO` whenever a file leaves `directory`. Catch the signal first.
///
/// This is dnotify. An inotify instance for each session would use up the 128 that a user has by default.
pub fn signal_deletions(directory: &Path) -> io::Result<OwnedFd> {
    notify(directory, DN_DELETE)
}

/// Waits for a file to enter or leave some folders.
pub struct Changed(Signals);

impl Changed {
    pub fn new() -> io::Result<Self> {
        Signals::catch(&[Signal::IO]).map(Self)
    }

    /// The folder counts while the result is open.
    pub fn watch(&self, folder: &Path) -> io::Result<OwnedFd> {
        notify(folder, DN_CREATE | DN_DELETE)
    }

    /// Returns at once if there was a change since the last call.
    pub fn wait(&self) -> io::Result<()> {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None))?;
        while self.0.take().is_some() {}
        Ok(())
    }
}

const DN_CREATE: libc::c_ulong = 0x4;
const DN_DELETE: libc::c_ulong = 0x8;

fn notify(directory: &Path, changes: libc::c_ulong) -> io::Result<OwnedFd> {
    const DN_MULTISHOT: libc::c_ulong = 0x8000_0000;
    let directory = rustix::fs::open(directory, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    // SAFETY: the descriptor is open, and the argument is a plain number.
    match unsafe { libc::fcntl(directory.as_raw_fd(), libc::F_NOTIFY, changes | DN_MULTISHOT) } {
        0 => Ok(directory),
        _ => Err(io::Error::last_os_error()),
    }
}
