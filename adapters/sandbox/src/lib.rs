//! The sandbox that a session runs in.

pub const MODE: &str = "__sandbox";

pub fn main(_args: &[std::ffi::OsString]) -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
