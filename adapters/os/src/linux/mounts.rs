//! Putting a file system together in a mount namespace of one's own. It needs Linux 5.12.
//!
//! Everything goes by descriptor, and no path is followed through a symbolic link, so what another process does to a
//! folder meanwhile cannot send a mount elsewhere.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};

/// A file, a folder or a link itself, wherever it may be moved.
pub struct Spot(OwnedFd);

impl Spot {
    /// `None` if nothing is there for this user, or only by way of a link.
    pub fn find(path: &Path) -> io::Result<Option<Spot>> {
        Self::open(CWD, path)
    }

    /// As [`find`](Self::find), with this folder as the root.
    pub fn below(&self, path: &Path) -> io::Result<Option<Spot>> {
        Self::open(self.0.as_fd(), &Path::new(".").join(path.strip_prefix("/").unwrap_or(path)))
    }

    fn open(from: BorrowedFd<'_>, path: &Path) -> io::Result<Option<Spot>> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        match rustix::fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(spot) => Ok(Some(Spot(spot))),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// A path to this very spot, for as long as it is open.
    pub fn path(&self) -> std::path::PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn is_folder(&self) -> bool {
        rustix::fs::fstat(&self.0).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
    }

    pub fn is_mounted_on(&self) -> bool {
        rustix::fs::statx(&self.0, "", AtFlags::EMPTY_PATH, StatxFlags::empty())
            .is_ok_and(|stat| stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    /// The folder at `path` below this one, made with its parents if need be.
    pub fn make_folder(&self, path: &Path) -> io::Result<Spot> {
        if let Some(folder) = self.below(path)? {
            return Ok(folder);
        }
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let parent = self.make_folder(parent)?;
        match rustix::fs::mkdirat(&parent.0, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => Ok(parent.below(name.as_ref())?.ok_or(Errno::NOENT)?),
            Err(error) => Err(error.into()),
        }
    }

    /// A new file at `path` below this folder. Fails if anything is there.
    pub fn make_file(&self, path: &Path) -> io::Result<File> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(self.make_folder(parent)?.0, name, flags, Mode::from_raw_mode(0o666))?.into())
    }

    pub fn make_link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok(rustix::fs::symlinkat(target, self.make_folder(parent)?.0, name)?)
    }

    /// A mount, not yet attached, that shows this spot and all that is mounted below it.
    pub fn mirror(&self, writable: bool, devices: bool) -> io::Result<Spot> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH
            | OpenTreeFlags::AT_RECURSIVE;
        let mirror = Spot(mount::open_tree(&self.0, "", flags)?);
        let mut limits = MountAttrFlags::MOUNT_ATTR_NOSUID;
        limits.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !writable);
        limits.set(MountAttrFlags::MOUNT_ATTR_NODEV, !devices);
        mirror.limit(limits, libc::AT_RECURSIVE)?;
        Ok(mirror)
    }

    /// An empty file system in memory, not yet attached. `mode` is in octal.
    pub fn memory(mode: &str) -> io::Result<Spot> {
        Self::fresh("tmpfs", &[("mode", mode)])
    }

    /// A set of pseudo-terminals that has none of the machine's.
    pub fn terminals() -> io::Result<Spot> {
        Self::fresh("devpts", &[("ptmxmode", "666"), ("mode", "620")])
    }

    /// A `/proc` for the caller's pid namespace.
    pub fn processes() -> io::Result<Spot> {
        Self::fresh("proc", &[])
    }

    fn fresh(kind: &str, options: &[(&str, &str)]) -> io::Result<Spot> {
        let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        options.iter().try_for_each(|(name, value)| mount::fsconfig_set_string(&context, *name, *value))?;
        mount::fsconfig_create(&context)?;
        Ok(Spot(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?))
    }

    /// Makes this mount read-only, but not those below it.
    pub fn seal(&self) -> io::Result<()> {
        self.limit(MountAttrFlags::MOUNT_ATTR_RDONLY, 0)
    }

    fn limit(&self, limits: MountAttrFlags, flags: libc::c_int) -> io::Result<()> {
        // To set, to clear, the propagation, and a user namespace.
        let change: [u64; 4] = [limits.bits().into(), 0, 0, 0];
        let (mount, flags) = (self.0.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
        // SAFETY: the kernel only reads the path and `change`, which has the layout of `struct mount_attr`.
        let result = unsafe {
            libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &change, size_of_val(&change))
        };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub fn attach(&self, at: &Spot) -> io::Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(mount::move_mount(&self.0, "", &at.0, "", flags)?)
    }

    pub fn detach(&self) -> io::Result<()> {
        Ok(mount::unmount(self.path(), UnmountFlags::DETACH)?)
    }

    /// Makes this attached mount the root, and lets go of the old one.
    pub fn become_root(&self) -> io::Result<()> {
        rustix::process::fchdir(&self.0)?;
        rustix::process::pivot_root(".", ".")?;
        Ok(mount::unmount(".", UnmountFlags::DETACH)?)
    }
}

impl AsFd for Spot {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
