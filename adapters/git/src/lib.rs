//! The git commands that Apiary runs.
