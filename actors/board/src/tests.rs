//! The board through its commands.
