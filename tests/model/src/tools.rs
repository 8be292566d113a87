//! Where `tests/tools` installs the pinned outside programs. Tests run those, never the ones on the machine's `PATH`.

use std::path::{Path, PathBuf};

/// `target/tools/bin` in the workspace.
pub fn bin() -> PathBuf {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.ancestors().nth(2).unwrap_or(manifest).join("target/tools/bin")
}

/// A `PATH` on which every installed tool runs.
pub fn path() -> String {
    format!("{}:/usr/bin:/bin", bin().display())
}

/// The installed program of this name.
///
/// # Panics
/// If it is not installed: a test must not pass without its tool.
pub fn program(name: &str) -> PathBuf {
    let program = bin().join(name);
    assert!(program.exists(), "{} is missing: run tests/tools (with --peers for a benchmark)", program.display());
    program
}

/// SmolLM2-135M-Instruct, for `llama-server --model`. It tries the plumbing, and is too small for judgement.
///
/// # Panics
/// If it is not installed.
pub fn local_model() -> PathBuf {
    let model = bin().with_file_name("SmolLM2-135M-Instruct/model.gguf");
    assert!(model.exists(), "{} is missing: run tests/tools", model.display());
    model
}
