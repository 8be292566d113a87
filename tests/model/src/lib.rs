//! A scripted language model on loopback, for testing real harnesses with no account and no network.
//!
//! The script is a closure from a [`Request`] to a [`Reply`]. Neither names a dialect, so one script drives every
//! harness:
//!
//! ```
//! use scripted_model::{Model, Reply};
//!
//! let model = Model::start(|request| match request.tool_result() {
//!     None => Reply::shell("uname"),
//!     Some(output) => Reply::say(format!("This is {output}")),
//! });
//! // Give a runtime `endpoint = model.url()`, and any key or none.
//! assert!(model.url().starts_with("http://127.0.0.1:"));
//! ```
//!
//! The script runs on a thread per request, and may block. Requests that offer no tools and ask for no decision (titles,
//! summaries) never reach it and are answered "ok". To catch a turn in the middle, hold a reply at a [`Gate`].

mod dialect;
mod gate;
mod http;
mod model;
mod reply;
mod request;
pub mod tools;

pub use dialect::Dialect;
pub use gate::Gate;
pub use model::{Model, Usage};
pub use reply::Reply;
pub use request::{Entry, Request};
