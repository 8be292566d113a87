//! The sandbox that a session runs in. `docs/sandbox.md` says what it lets through, and `docs/security.md` what it
//! does not promise.
//!
//! [`policy`] decides, with no I/O. [`main`] enforces a policy on its own process: a user and a mount namespace give it
//! a file system of its own, and Landlock keeps its signals and sockets in. It runs the program only if all of that
//! has worked. Where there are no namespaces, a policy can ask for Landlock alone.

mod account;
mod catalog;
mod checkout;
mod enter;
mod fence;
mod folder;
mod guard;
mod hint;
mod policy;
#[cfg(test)]
mod properties;
mod real;
mod summary;
mod view;

pub use account::{Account, reclaim};
pub use catalog::{NAMED, Named};
pub use checkout::{Checkout, project_of};
pub use enter::{Order, Tool, main, probe, probe_landlock};
pub use folder::Folder;
pub use hint::{Allowance, allowance_for};
pub use policy::{Access, Facts, Policy, Rules, place_variables, policy};
pub use real::real;

pub const MODE: &str = "__sandbox";
