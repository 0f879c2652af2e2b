//! Shapes that change from run to run.

use std::{fs, thread};

use super::*;

#[test]
fn eight_threads_share_a_session_whose_cache_is_too_small_for_them() {
    validated(|options| {
        let session = &options.cached_shapes(3).open_bytes(lookup().to_string()).unwrap();
        thread::scope(|scope| {
            for thread in 0..8usize {
                let run =
                    move |turn: usize| assert_lookup(session, 2, 5 + (thread + turn / 2) % 5, 100 * thread + turn);
                scope.spawn(move || (0..8).for_each(run));
            }
        });
        assert_lookup(session, 0, 4, 0);
    });
}

#[test]
fn an_input_that_decides_a_shape_is_followed_by_value() {
    let graph = json!({
        "inputs": { "x": "f32[6]", "shape": "i64[2]" },
        "nodes": [
            { "op": "Reshape", "inputs": ["x", "shape"], "outputs": ["rows"] },
            { "op": "Transpose", "inputs": ["rows"], "outputs": ["y"] },
        ],
        "outputs": ["y"],
    });
    validated(|options| {
        let session = options.open_bytes(graph.to_string()).unwrap();
        let x = tensor(F32, &[6], (0..6).map(f64::from));
        let run = |shape: [f64; 2]| session.run([("x", &x), ("shape", &tensor(I64, &[2], shape))]);
        assert_eq!(run([2.0, 3.0]).unwrap()["y"], tensor(F32, &[3, 2], [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]));
        assert_error(run([4.0, 4.0]), ErrorKind::Invalid, "Reshape");
        assert_eq!(run([3.0, 2.0]).unwrap()["y"], tensor(F32, &[2, 3], [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]));
    });
}

/// The weights are transposed, joined and halved for the first shape, and remembered for the rest.
#[test]
fn remembered_weights_give_what_a_fresh_compilation_does() {
    let weight = |seed: u32| json!({ "type": "f32[96,96]", "random": seed });
    let graph = json!({
        "inputs": { "x": "f32[rows,96]" },
        "constants": { "a": weight(1), "b": weight(2) },
        "nodes": [
            { "op": "MatMul", "inputs": ["x", "a"], "outputs": ["p"] },
            { "op": "MatMul", "inputs": ["x", "b"], "outputs": ["q"] },
        ],
        "outputs": ["p", "q"],
    });
    validated(|options| {
        let options = options.compile(Options::new().precision(Precision::F16));
        let open = || options.open_bytes(graph.to_string()).unwrap();
        let session = open();
        session.run([("x", random(F32, &[2, 96], 1))]).unwrap();
        let x = [("x", random(F32, &[3, 96], 2))];
        assert_eq!(session.run(&x).unwrap(), open().run(&x).unwrap());
    });
}

/// A software driver's memory is the process's own, so this runs in a process that has no other test.
#[cfg(target_os = "linux")]
#[test]
fn five_hundred_shapes_leave_memory_bounded() {
    if in_own_process(&[]).is_some() {
        return;
    }
    let resident_mib = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<i64>().unwrap() / 1024
    };
    let graph = json!({
        "inputs": { "x": "f32[n]" },
        "nodes": [{ "op": "Neg", "inputs": ["x"], "outputs": ["y"] }],
        "outputs": ["y"],
    });
    let session = Session::options().cached_shapes(16).open_bytes(graph.to_string()).unwrap();
    // Each shape holds at least 0.5 MiB, so to keep them all would take 200 MiB more.
    let run = |shape: usize| {
        let len = (1 << 16) + shape;
        let filled = |byte: u8| Tensor::from_bytes(format!("f32[{len}]").parse().unwrap(), vec![byte; 4 * len]);
        let y = session.run([("x", filled(0x40).unwrap())]).unwrap().swap_remove("y").unwrap();
        assert_eq!((y.shape(), &y.bytes()[4 * len - 4..]), (&[len][..], &[0x40, 0x40, 0x40, 0xc0][..]));
    };
    (0..100).for_each(run);
    let early = resident_mib();
    (100..500).for_each(run);
    assert!(resident_mib() - early < 40, "memory grew from {early} to {} MiB", resident_mib());
}
