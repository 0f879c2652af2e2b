//! Whether runs give the same bits in flat memory: `cargo bench --bench repeat -- MODULE.ksm INPUTS.npz`.
//!
//! It alternates between those inputs and the same with each tensor's elements reversed. Memory is read on Linux only.

use std::{env, error::Error, fs};

use kernsmith::{Device, Module, Tensor, npz};

const RUNS: usize = 1000;
/// Allocators and drivers take this many runs to settle.
const EARLY_RUNS: usize = 100;
const MOST_GROWTH_KIB: i64 = 1024;

fn reversed(tensor: &Tensor) -> kernsmith::Result<Tensor> {
    let elements = tensor.bytes().rchunks(tensor.dtype().size());
    Tensor::from_bytes(tensor.ty().clone(), elements.flatten().copied().collect::<Vec<u8>>())
}

fn resident_kib() -> Option<i64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim_end_matches("kB").trim().parse().ok()
}

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let [module, inputs] = &paths[..] else { return Err("name a module and its inputs after `--`".into()) };
    let mut inputs = [npz::read(inputs)?, npz::read(inputs)?];
    for (_, tensor) in &mut inputs[1] {
        *tensor = reversed(tensor)?;
    }
    let mut runner = Device::open()?.load(&Module::open(module)?)?;
    let first = [runner.run(&inputs[0])?, runner.run(&inputs[1])?];
    if first[0] == first[1] {
        return Err("both inputs give the same outputs, so stale results would not show".into());
    }
    let mut early = None;
    for run in 0..RUNS {
        if runner.run(&inputs[run % 2])? != first[run % 2] {
            return Err(format!("run {run} gave other bits than the first on those inputs").into());
        }
        early = if run == EARLY_RUNS { resident_kib() } else { early };
    }
    println!("{RUNS} runs gave the same bits for each of two inputs");
    let Some(growth) = resident_kib().zip(early).map(|(late, early)| late - early) else { return Ok(()) };
    println!("resident memory grew by {growth} KiB after run {EARLY_RUNS}");
    if growth <= MOST_GROWTH_KIB { Ok(()) } else { Err(format!("that is over {MOST_GROWTH_KIB} KiB").into()) }
}
