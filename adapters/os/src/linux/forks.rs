//! The processes that stay beside a sandboxed program. Call these before starting any thread.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus};

/// `None` in the child.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the process has one thread, so the child finds no lock held.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

pub(super) fn exit(status: i32) -> ! {
    // SAFETY: this only ends the process.
    unsafe { libc::_exit(status) }
}

/// Lets go of the standard streams and the side channel, whose readers wait for their end.
fn close_streams() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        for descriptor in 0..=4 {
            // SAFETY: what is inherited has no owner here, and whatever this process opened is closed on `exec`.
            unsafe {
                if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                    libc::dup2(null.as_raw_fd(), descriptor);
                }
            }
        }
    }
}

/// Runs `work` in a process that is no child of this one, so that a program which waits for all its children does not
/// wait for it. It belongs to the nearest subreaper, and is out of reach of the terminal's signals.
pub fn beside(work: impl FnOnce()) -> io::Result<()> {
    let Some(between) = fork()? else {
        match process::setsid().map_err(io::Error::from).and_then(|_| fork()) {
            Ok(None) => {
                close_streams();
                work();
                exit(0)
            }
            forked => exit(forked.is_err().into()),
        }
    };
    match process::waitpid(Some(between), WaitOptions::empty())? {
        Some((_, status)) if status.exit_status() == Some(0) => Ok(()),
        _ => Err(io::Error::other("cannot start another process")),
    }
}

/// Starts the first process of a new pid namespace. It collects orphans, and ends the namespace when the caller ends.
pub fn start_init() -> io::Result<()> {
    let (mut alive, caller) = io::pipe()?;
    if fork()?.is_some() {
        std::mem::forget(caller);
        return Ok(());
    }
    drop(caller);
    close_streams();
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let _ = io::copy(&mut alive, &mut io::sink());
    exit(0)
}

/// Where to keep a program's standard output, and how much of it.
pub struct Kept {
    pub file: File,
    pub room: usize,
}

/// Returns in a child. The caller stays behind in its name: it passes on the signals that are sent to it alone, keeps
/// the child's output if asked to, and ends just as the child does.
pub fn go_on_as_child(kept: Option<Kept>) -> io::Result<()> {
    let pipe = kept.as_ref().map(|_| io::pipe()).transpose()?;
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read, and the new descriptor has no other owner.
    let signals = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        match libc::signalfd(-1, all.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
            ..0 => return Err(io::Error::last_os_error()),
            signals => OwnedFd::from_raw_fd(signals),
        }
    };
    let Some(child) = fork()? else {
        // SAFETY: `before` was filled above.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
        return Ok(pipe.map_or(Ok(()), |(_, writer)| rustix::stdio::dup2_stdout(writer))?);
    };
    close_streams();
    let mut output = pipe.map(|(reader, _)| reader).zip(kept);
    output.iter().try_for_each(|(reader, _)| rustix::io::ioctl_fionbio(reader, true))?;
    loop {
        let mut watched = vec![PollFd::new(&signals, PollFlags::IN)];
        watched.extend(output.iter().map(|(reader, _)| PollFd::new(reader, PollFlags::IN)));
        let _ = poll(&mut watched, None);
        pass_on(&signals, child);
        let ended = process::waitpid(Some(child), WaitOptions::NOHANG)?;
        output.take_if(|(reader, kept)| !kept.take_from(reader));
        if let Some((_, status)) = ended {
            end_as(status);
        }
    }
}

impl Kept {
    /// Reads what is there, as far as there is room and a little beyond. False at the end.
    fn take_from(&mut self, reader: &mut impl Read) -> bool {
        let mut buffer = [0; 16 << 10];
        loop {
            let length = match reader.read(&mut buffer) {
                Ok(0) => return false,
                Ok(length) => length.min(self.room),
                Err(_) => return true,
            };
            let _ = self.file.write_all(&buffer[..length]);
            self.room -= length;
            if self.room == 0 {
                return true;
            }
        }
    }
}

fn pass_on(signals: &OwnedFd, child: Pid) {
    // SAFETY: the structure is made of integers.
    let mut info: libc::signalfd_siginfo = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel writes at most one structure.
    while unsafe { libc::read(signals.as_raw_fd(), (&raw mut info).cast(), size_of_val(&info)) } > 0 {
        // The terminal signals the whole group and a holder all its descendants, so the child has those already.
        let sender = Pid::from_raw(info.ssi_pid.cast_signed());
        if info.ssi_code <= 0 && sender != process::getppid() && sender != Some(child) {
            let _ = Signal::from_named_raw(info.ssi_signo.cast_signed()).map(|it| process::kill_process(child, it));
        }
    }
}

fn end_as(status: WaitStatus) -> ! {
    if let Some(signal) = status.terminating_signal() {
        let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let mut one = MaybeUninit::uninit();
        // SAFETY: the set is emptied before it is read, and no handler is installed.
        unsafe {
            libc::sigemptyset(one.as_mut_ptr());
            libc::sigaddset(one.as_mut_ptr(), signal);
            libc::signal(signal, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_UNBLOCK, one.as_ptr(), ptr::null_mut());
            libc::kill(libc::getpid(), signal);
        }
    }
    exit(status.exit_status().unwrap_or(1))
}

/// Makes these bytes the standard input, from a file in memory.
pub fn read_from(bytes: &[u8]) -> io::Result<()> {
    let file = File::from(rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC)?);
    std::os::unix::fs::FileExt::write_all_at(&file, bytes, 0)?;
    Ok(rustix::stdio::dup2_stdin(file)?)
}

/// The path of the terminal that is standard error.
pub fn own_terminal() -> Option<std::path::PathBuf> {
    rustix::termios::isatty(io::stderr()).then(|| std::fs::read_link("/proc/self/fd/2").ok())?
}
