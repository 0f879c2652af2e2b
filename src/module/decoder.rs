//! The names by which a decoder's module is known. docs/decoders.md describes its functions.

/// The function that takes one token, and gives its logits and the next token.
pub(crate) const STEP: &str = "step";
/// A function that only fills the caches has this before its number of tokens.
pub(crate) const FILL: &str = "fill";

/// `i32[count]`
pub(crate) const TOKENS: &str = "decoder.tokens";
/// `i32[1]`: that of the first token.
pub(crate) const POSITION: &str = "decoder.position";
/// `f32[3]`: the temperature, k and p.
pub(crate) const LIMITS: &str = "decoder.limits";
/// `u32[2]`
pub(crate) const SEED: &str = "decoder.seed";
/// `f32[vocabulary]`
pub(crate) const LOGITS: &str = "decoder.logits";
/// A cache, `[1, head, capacity, channel]`, has this before the model's name for its past.
pub(crate) const CACHE: &str = "decoder.cache.";

/// The output that is the next step's `input`.
pub(crate) fn next(input: &str) -> String {
    format!("{input}.next")
}
