//! How tokens are drawn.

use crate::{Result, Tensor, module::Generator};

/// How [`Decoder::generate`](super::Decoder::generate) chooses each token, and where it stops.
///
/// The logits are divided by the temperature, cut to the `top_k` greatest, and then cut by `top_p`.
///
/// ```
/// let sampling = kernsmith::Sampling::new().temperature(0.7).top_p(0.9).seed(1).stop([2]);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Sampling {
    temperature: f32,
    top_k: usize,
    top_p: f32,
    seed: u64,
    pub(super) stop: Vec<u32>,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 1.0, top_k: 0, top_p: 1.0, seed: Generator::unseeded().seed, stop: Vec::new() }
    }
}

impl Sampling {
    /// Draws from the model's own distribution, under a seed that differs each time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Always takes the likeliest token, and the first of equals.
    pub fn greedy() -> Self {
        Self::new().temperature(0.0)
    }

    /// 0 is greedy.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Keeps only this many of the likeliest tokens, and any that tie with the last. 0 keeps all.
    pub fn top_k(self, count: usize) -> Self {
        Self { top_k: count, ..self }
    }

    /// Keeps only the fewest of the likeliest tokens that have this share of the probability.
    pub fn top_p(self, share: f32) -> Self {
        Self { top_p: share, ..self }
    }

    /// A token then depends only on the logits, on its position and on this.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Ends after any of these tokens, which is the last that is given.
    pub fn stop(self, tokens: impl IntoIterator<Item = u32>) -> Self {
        Self { stop: tokens.into_iter().collect(), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Sampling { temperature, top_p, .. } = *self;
        let is_usable = temperature.is_finite() && temperature >= 0.0;
        ensure!(is_usable, Invalid, "the temperature is {temperature}, and must be 0 or more, and finite");
        ensure!((0.0..=1.0).contains(&top_p), Invalid, "top_p is {top_p}, and must be from 0 to 1");
        Ok(())
    }

    /// The step's limits and its seed.
    pub(super) fn tensors(&self, vocabulary: usize) -> Result<[Tensor; 2]> {
        let kept = if self.top_k == 0 { vocabulary } else { self.top_k.min(vocabulary) };
        let limits = Tensor::new([3], &[self.temperature, kept as f32, self.top_p])?;
        Ok([limits, Tensor::new([2], &[self.seed as u32, (self.seed >> 32) as u32])?])
    }
}
