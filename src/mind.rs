//! The hidden mode in which `keeper` is a mind.

pub(crate) fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
