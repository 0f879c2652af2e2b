//! Each family of ops against naive references.

mod movement;
mod products;
mod sampling;
mod signal;
mod windows;
