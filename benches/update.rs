//! The time of one TensorScatter step on a cache in device memory, by the cache's capacity: `cargo bench --bench update`.

use std::{error::Error, time::Instant};

use kernsmith::{Device, DeviceTensor, OnDevice, Session, Tensor};

const CAPACITIES: [usize; 4] = [64, 512, 4096, 32768];
const STEPS: usize = 1000;

fn median_microseconds(device: &Device, capacity: usize) -> Result<f64, Box<dyn Error>> {
    let cache_type = format!("f32[1,8,{capacity},64]");
    let graph = serde_json::json!({
        "inputs": { "past": cache_type, "row": "f32[1,8,1,64]", "at": "i64[1]" },
        "nodes": [{ "op": "TensorScatter", "inputs": ["past", "row", "at"], "outputs": ["present"] }],
        "outputs": ["present"],
    });
    let session = Session::options().device(device.clone()).open_bytes(graph.to_string())?;
    let mut cache = DeviceTensor::zeros(device, cache_type.parse()?)?;
    let (row, mut times) = (Tensor::new([1, 8, 1, 64], &[1.0f32; 512])?, Vec::new());
    for step in 0..STEPS {
        let (at, start) = (Tensor::new([1], &[(step % capacity) as i64])?, Instant::now());
        session.run_with([("row", &row), ("at", &at)], OnDevice::new().state("past", "present", &mut cache))?;
        times.push(start.elapsed());
    }
    Ok(times.select_nth_unstable(STEPS / 2).1.as_secs_f64() * 1e6)
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::open()?;
    for capacity in CAPACITIES {
        println!("capacity {capacity:6}: {:6.1} µs a step", median_microseconds(&device, capacity)?);
    }
    Ok(())
}
