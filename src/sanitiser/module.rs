//! A function as a module of its own, whose kernels have probes, and whose last output is their logs.

use super::{Watch, log};
use crate::{
    DType, Module, Result, Target, TensorType,
    compiler::least_target,
    module::{ALIGNMENT, Command, Descriptor, Function, ModuleKernel, Port, Program, Region, Space, Stages, Weight},
};

/// The name of that output.
pub(super) const LOGS: &str = "the sanitiser's logs";

const TRANSFER: Stages = Stages { transfer: true, compute: false, host: false };
const DEVICE: Stages = Stages { compute: true, ..TRANSFER };
const HOST: Stages = Stages { transfer: false, compute: false, host: true };

/// There is a watch for each dispatch. Returns where the log of each lies in the output too.
pub(super) fn probed(
    original: &Module,
    function: &Function,
    watches: &[Watch],
    device: &Target,
) -> Result<(Module, Vec<Region>)> {
    let (mut function, mut module) =
        (function.clone(), Module { weights: original.weights.clone(), ..Module::default() });
    // State starts as zeros, and keeps what the dispatches of the setup log.
    let (state, weight) = (Space::State(function.state.len() as u32), Space::Weight(module.weights.len() as u32));
    let (mut logs, mut len, mut headers, mut setup) = (Vec::new(), 0, Vec::new(), Vec::new());
    let old_sets = std::mem::take(&mut function.sets);
    let dispatches = function.setup.iter_mut().chain(&mut function.commands).filter_map(|command| match command {
        Command::Dispatch(dispatch) => Some(dispatch),
        _ => None,
    });
    let mut kernels = Vec::new();
    for (dispatch, watch) in dispatches.zip(watches) {
        let log = Region { space: state, offset: len, len: log::byte_len(watch.kernel.bounds, watch.capacity) };
        len += log.len.next_multiple_of(ALIGNMENT);
        logs.push(log);

        let header = log::header(watch.groups_at_ends, watch.junk, &watch.bounds);
        let from = Region { space: weight, offset: headers.len() as u64, len: header.len() as u64 };
        setup.push(Command::Copy { from, to: Region { len: from.len, ..log } });
        headers.extend(header);

        let descriptor = Descriptor { slot: watch.kernel.log_binding, uniform: false, region: log };
        function.sets.push([&old_sets[dispatch.set as usize][..], &[descriptor]].concat());
        dispatch.set = function.sets.len() as u32 - 1;

        let place = kernels.iter().position(|&known| known == dispatch.kernel).unwrap_or_else(|| {
            let (words, reflected) = (watch.kernel.words.clone(), watch.kernel.reflection.clone().into());
            module.kernels.push(ModuleKernel {
                words,
                reflected,
                ..original.kernels[dispatch.kernel as usize].clone()
            });
            kernels.push(dispatch.kernel);
            kernels.len() - 1
        });
        dispatch.kernel = place as u32;
    }
    module.weights.push(Weight::new(headers.into()));
    setup.push(barrier(TRANSFER, DEVICE));
    function.setup.splice(..0, setup);
    function.state.push(len);

    let from = Region { space: state, offset: 0, len };
    let to = Region { space: Space::Output(function.outputs.len() as u32), ..from };
    function.commands.extend([barrier(DEVICE, TRANSFER), Command::Copy { from, to }, barrier(TRANSFER, HOST)]);
    function.outputs.push(Port { name: LOGS.to_owned(), ty: TensorType::new(DType::U8, [len as usize])? });

    let count = |uniform| function.sets.iter().flatten().filter(|descriptor| descriptor.uniform == uniform).count();
    (function.pool.storage_buffers, function.pool.uniform_buffers) = (count(false) as u32, count(true) as u32);
    function.pool.sets = function.sets.len() as u32;
    let mut program = Program { needs: device.clone(), functions: vec![function], free_functions: Vec::new() };
    program.needs = least_target(&module, &program)?;
    module.programs.push(program);
    Ok((module, logs))
}

fn barrier(after: Stages, before: Stages) -> Command {
    Command::Barrier { after, before, hazard: LOGS.to_owned() }
}
