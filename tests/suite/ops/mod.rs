//! Each family of ops against naive references.

mod attention;
mod contractions;
mod control;
mod integers;
mod layouts;
mod math;
mod movement;
mod norms;
mod products;
mod quantized;
mod recurrent;
mod reductions;
mod refusals;
mod sampling;
mod signal;
mod specials;
mod windows;
