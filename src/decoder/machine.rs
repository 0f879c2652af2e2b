//! A decoder's module on a device, with its caches. It knows positions, and nothing of what was fed before.

use super::Sampling;
use crate::{
    DType, Device, DeviceTensor, Error, ErrorKind, Hint, Module, OnDevice, Result, Runner, Signature, Tensor,
    TensorType,
    module::decoder::{CACHE, FILL, LIMITS, LOGITS, POSITION, SEED, STEP, TOKENS, next},
    runtime::{Call, Relay},
};

pub(super) struct Machine {
    /// It goes first, and waits for its runs as it does.
    relay: Option<Relay>,
    runner: Runner,
    caches: Vec<Cache>,
    /// Where the relay's steps leave their logits, which the host does not want.
    logits: DeviceTensor,
    /// The numbers of tokens that the filling functions take, rising.
    pub chunks: Vec<usize>,
    pub capacity: usize,
}

struct Cache {
    input: String,
    output: String,
    tensor: DeviceTensor,
}

impl Machine {
    pub fn load(device: &Device, module: &Module) -> Result<Machine> {
        let step = module.functions().find(|function| function.name() == STEP);
        let Some((step, logits)) = step.and_then(|step| Some((step, logits_type(step)?))) else {
            bail!(Invalid, "this module is no decoder; `kernsmith gen --decoder` makes one")
        };
        let caches = Vec::from_iter(step.inputs().filter(|(name, _)| name.starts_with(CACHE)));
        let capacity = caches.iter().map(|(_, ty)| ty.shape().get(2).copied().unwrap_or(0)).min().unwrap_or(0);
        let chunks = module.functions().filter_map(|function| function.name().strip_prefix(FILL)?.parse().ok());
        let mut chunks = Vec::from_iter(chunks.filter(|count| (1..=capacity).contains(count)));
        chunks.sort_unstable();

        let weight_bytes = module.weight_lens().into_iter().sum::<u64>();
        let cache_bytes: u64 = caches.iter().map(|(_, ty)| ty.byte_len() as u64).sum();
        let too_large = || {
            let [weights, cache, memory] =
                [weight_bytes, cache_bytes, device.memory_bytes()].map(|it| it.div_ceil(1 << 20));
            let needs = format!("{weights} MiB for its weights and {cache} MiB for a context of {capacity} tokens");
            error!(OutOfMemory, "the model needs {needs}, and the device has {memory} MiB")
                .with_hint(Hint::UseLessMemory)
        };
        if weight_bytes.saturating_add(cache_bytes) > device.memory_bytes() {
            return Err(too_large());
        }
        let load = || {
            let mut runner = device.empty_runner()?;
            runner.extend(module)?;
            let cache = |&(name, ty): &(&str, &TensorType)| {
                Ok(Cache {
                    input: name.to_owned(),
                    output: next(name),
                    tensor: DeviceTensor::zeros(device, ty.clone())?,
                })
            };
            let caches = caches.iter().map(cache).collect::<Result<_>>()?;
            let logits = DeviceTensor::zeros(device, logits.clone())?;
            Ok(Machine { relay: None, runner, caches, logits, chunks, capacity })
        };
        load().map_err(
            |error: Error| if error.kind() == ErrorKind::OutOfMemory { too_large().caused_by(error) } else { error },
        )
    }

    pub fn vocabulary(&self) -> usize {
        self.logits.ty().len()
    }

    /// Writes the caches' rows for `tokens`, which are as many as a chunk or else one.
    pub fn fill(&mut self, tokens: &[u32], position: usize) -> Result<()> {
        if let &[token] = tokens {
            return self.stage_step(token, position)?.submit();
        }
        let (name, tensors) = (format!("{FILL}{}", tokens.len()), tokens_at(tokens, position)?);
        self.settle()?;
        let inputs = [(TOKENS, &tensors[0]), (POSITION, &tensors[1])];
        self.runner.stage_on_device(Some(&name), &inputs, &lend(&mut self.caches))?.submit()
    }

    /// The step for `token`, ready to submit, with its logits on the host.
    pub fn stage_step(&mut self, token: u32, position: usize) -> Result<Call<'_>> {
        let tensors = self.step_inputs(token, position, &Sampling::greedy())?;
        self.settle()?;
        self.runner.stage_on_device(Some(STEP), &named(&tensors), &lend(&mut self.caches))
    }

    /// Makes the relay ready to run steps from `token` on. None is pending afterwards.
    pub fn start_relay(&mut self, token: u32, position: usize, sampling: &Sampling) -> Result<()> {
        let tensors = self.step_inputs(token, position, sampling)?;
        if self.relay.is_none() {
            let on_device = lend(&mut self.caches);
            let call = self.runner.stage_on_device(Some(STEP), &named(&tensors), &on_device)?;
            let outputs = [TOKENS, POSITION].map(next);
            let links = [(TOKENS, outputs[0].as_str()), (POSITION, outputs[1].as_str())];
            self.relay = Some(call.relay(&on_device.output(LOGITS, &mut self.logits), &links)?);
        }
        self.relay()?.set_inputs(&named(&tensors))
    }

    pub fn relay(&mut self) -> Result<&mut Relay> {
        self.relay.as_mut().ok_or_else(|| error!(Internal, "the relay has not started"))
    }

    fn settle(&mut self) -> Result<()> {
        self.relay.iter_mut().try_for_each(Relay::settle)
    }

    fn step_inputs(&self, token: u32, position: usize, sampling: &Sampling) -> Result<[Tensor; 4]> {
        let ([tokens, position], [limits, seed]) =
            (tokens_at(&[token], position)?, sampling.tensors(self.vocabulary())?);
        Ok([tokens, position, limits, seed])
    }
}

fn logits_type(step: Signature<'_>) -> Option<&TensorType> {
    step.outputs().find(|(name, ty)| *name == LOGITS && ty.dtype() == DType::F32).map(|(_, ty)| ty)
}

fn tokens_at(tokens: &[u32], position: usize) -> Result<[Tensor; 2]> {
    let signed = Vec::from_iter(tokens.iter().map(|&token| token as i32));
    Ok([Tensor::new([signed.len()], &signed)?, Tensor::new([1], &[position as i32])?])
}

fn named(step_inputs: &[Tensor; 4]) -> Vec<(&str, &Tensor)> {
    [TOKENS, POSITION, LIMITS, SEED].into_iter().zip(step_inputs).collect()
}

fn lend(caches: &mut [Cache]) -> OnDevice<'_> {
    let mut on_device = OnDevice::new();
    for Cache { input, output, tensor } in caches {
        on_device = on_device.state(input, output, tensor);
    }
    on_device
}
