//! Runs a language model token by token, with its cache on the device.

mod machine;
mod sampling;

use std::{fmt, iter::FusedIterator};

pub use sampling::Sampling;

use self::machine::Machine;
use crate::{
    Device, Module, Result,
    module::decoder::{LOGITS, TOKENS, next},
    plan, process,
    runtime::Call,
};

/// A language model and the tokens that it has been fed. Its cache stays on the device, and is updated in place.
///
/// ```no_run
/// use kernsmith::{Decoder, Sampling};
///
/// let mut decoder = Decoder::open("smollm2")?;
/// decoder.feed(&[504, 3575, 282, 4649, 314])?;
/// for token in decoder.generate(64, &Sampling::new().temperature(0.7).stop([2])) {
///     println!("{}", token?);
/// }
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub struct Decoder {
    machine: Machine,
    context: usize,
    tokens: Vec<u32>,
    /// How many of those have their rows in the cache. A token that was just generated has none yet.
    cached: usize,
    /// How the token after the last is being drawn, if a step for that is on the device already.
    ahead: Option<Sampling>,
}

impl Decoder {
    /// Loads a module that was compiled with `Options::decoder`. `context` may narrow the module's own.
    pub fn load(device: &Device, module: &Module, context: Option<usize>) -> Result<Decoder> {
        plan::verify(module)?;
        let machine = Machine::load(device, module)?;
        let (context, capacity) = (context.unwrap_or(machine.capacity), machine.capacity);
        ensure!(context <= capacity, Limit, "the context is {context} tokens, and the module's cache holds {capacity}");
        Ok(Decoder { machine, context, tokens: Vec::new(), cached: 0, ahead: None })
    }

    /// The most tokens that it can hold.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The number of different tokens, and of logits.
    pub fn vocabulary(&self) -> usize {
        self.machine.vocabulary()
    }

    /// All that it has been fed and has generated. Their number is the next token's position.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// Appends `tokens`, and gives the logits for the token after the last. After an error it is as it was.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        process::DRIVER.claim()?;
        self.check_vocabulary(tokens)?;
        self.check_room(tokens.len())?;
        let before = self.tokens.len();
        self.tokens.extend_from_slice(tokens);
        let logits = self.last_step().and_then(|mut step| {
            step.submit()?;
            Ok(bytemuck::pod_collect_to_vec(step.output(LOGITS)?))
        });
        if logits.is_ok() {
            self.cached = self.tokens.len()
        } else {
            self.truncate(before)
        }
        logits
    }

    /// Up to `count` more tokens. Each counts as fed once it is given, and the iterator may be dropped at any point.
    pub fn generate<'a>(&'a mut self, count: usize, sampling: &'a Sampling) -> Generation<'a> {
        Generation { decoder: self, sampling, left: count }
    }

    /// Keeps only the tokens before `position`.
    pub fn rewind(&mut self, position: usize) -> Result<()> {
        let held = self.tokens.len();
        ensure!(position <= held, Invalid, "it holds {held} tokens, and so cannot go back to {position}");
        self.truncate(position);
        Ok(())
    }

    /// Forgets all tokens.
    pub fn reset(&mut self) {
        self.truncate(0);
    }

    /// The step for the last token, ready to submit.
    pub(crate) fn last_step(&mut self) -> Result<Call<'_>> {
        let (token, position) = self.catch_up()?;
        self.machine.stage_step(token, position)
    }

    fn truncate(&mut self, len: usize) {
        self.tokens.truncate(len);
        (self.cached, self.ahead) = (self.cached.min(len), None);
    }

    fn check_vocabulary(&self, tokens: &[u32]) -> Result<()> {
        let size = self.vocabulary();
        match tokens.iter().find(|&&token| token as usize >= size) {
            Some(token) => bail!(Invalid, "the token {token} is outside the vocabulary of {size}"),
            None => Ok(()),
        }
    }

    fn check_room(&self, count: usize) -> Result<()> {
        let (held, context) = (self.tokens.len(), self.context);
        ensure!(
            count <= context - held,
            Limit,
            "the context of {context} tokens holds {held}, and has no room for {count} more"
        );
        Ok(())
    }

    /// Fills the cache up to the last token, and gives that and its position.
    fn catch_up(&mut self) -> Result<(u32, usize)> {
        self.ahead = None;
        let Some(&last) = self.tokens.last() else { bail!(Invalid, "it has been fed no token") };
        let end = self.tokens.len() - 1;
        while self.cached < end {
            let count = chunk_for(&self.machine.chunks, end - self.cached);
            // A chunk is padded with any token, and near the cache's end it repeats some earlier ones.
            let start = self.cached.min(self.machine.capacity - count);
            let padded = self.tokens[start..].iter().copied().chain(std::iter::repeat(last));
            self.machine.fill(&Vec::from_iter(padded.take(count)), start)?;
            self.cached = (start + count).min(end);
        }
        Ok((last, end))
    }

    /// Unless `is_last`, the step after this one is queued before the host waits, so that the device never idles.
    fn next_token(&mut self, sampling: &Sampling, is_last: bool) -> Result<u32> {
        process::DRIVER.claim()?;
        self.check_room(1)?;
        if self.ahead.take().is_none_or(|ahead| ahead != *sampling) {
            sampling.check()?;
            self.check_vocabulary(&sampling.stop)?;
            let (token, position) = self.catch_up()?;
            self.machine.start_relay(token, position, sampling)?;
            self.machine.relay()?.submit()?;
        }
        let relay = self.machine.relay()?;
        if !is_last && self.tokens.len() + 1 < self.context {
            relay.submit()?;
        }
        let token = bytemuck::pod_read_unaligned(&relay.wait_for(&next(TOKENS))?);
        self.ahead = (relay.pending() > 0).then(|| sampling.clone());
        self.cached = self.tokens.len();
        self.tokens.push(token);
        Ok(token)
    }
}

/// The size of the next chunk, when `left` tokens remain: the least that holds them, unless that would be half empty.
fn chunk_for(chunks: &[usize], left: usize) -> usize {
    let is_worth_padding = |&(place, &count): &(usize, &usize)| count < 2 * left || place == 0 && left > 1;
    let padded = chunks.iter().enumerate().find(|&(_, &count)| count >= left).filter(is_worth_padding);
    padded.map(|(_, count)| count).or(chunks.iter().rfind(|&&count| count <= left)).copied().unwrap_or(1)
}

/// The tokens of [`Decoder::generate`]. It ends after an error, such as a full context.
#[derive(Debug)]
#[must_use = "tokens are generated only as they are asked for"]
pub struct Generation<'a> {
    decoder: &'a mut Decoder,
    sampling: &'a Sampling,
    left: usize,
}

impl Iterator for Generation<'_> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Result<u32>> {
        self.left = self.left.checked_sub(1)?;
        let token = self.decoder.next_token(self.sampling, self.left == 0);
        if token.as_ref().map_or(true, |token| self.sampling.stop.contains(token)) {
            self.left = 0;
        }
        Some(token)
    }
}

impl FusedIterator for Generation<'_> {}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("tokens", &self.tokens.len())
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
