//! Each family of ops against naive references.

mod integers;
mod math;
mod movement;
mod norms;
mod products;
mod quantized;
mod reductions;
mod sampling;
mod signal;
mod windows;
