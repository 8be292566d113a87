//! Installing skills from a Skillfile, pinned by its lock file.
