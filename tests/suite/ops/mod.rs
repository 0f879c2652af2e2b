//! Each family of ops against naive references.

mod products;
