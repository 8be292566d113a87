//! Bees, cells and minds: supervised, parallel and durable.
