//! Each family of ops against naive references.

mod attention;
mod containers;
mod contractions;
mod control;
mod convolutions;
mod grouped_attention;
mod integers;
mod layouts;
mod learning;
mod math;
mod movement;
mod norms;
mod packed;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod refusals;
mod sampling;
mod signal;
mod specials;
mod subsets;
mod windows;
