//! The library, as a program that embeds it would use it.

#[cfg(feature = "cells")]
mod cells;
mod control;
mod durable;
mod hosted;
mod limits;
mod model;
mod properties;
mod script;
mod trial;
