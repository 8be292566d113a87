//! Minds that ask a language model.
