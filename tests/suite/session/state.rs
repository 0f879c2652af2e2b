//! Tensors that stay on the device.

use kernsmith::{DeviceTensor, OnDevice, npz};

use super::*;

#[test]
fn a_decoder_with_its_cache_on_the_device_generates_what_onnx_runtime_does() {
    let expected = npz::read("tests/fixtures/decoder/expected.npz").unwrap();
    let [(_, want_tokens), (_, want_cache)] = &expected[..] else { panic!("{expected:?}") };
    validated(|options| {
        let session = options.open("tests/fixtures/decoder/decoder.onnx").unwrap();
        let mut cache = DeviceTensor::zeros(session.device(), want_cache.ty().clone()).unwrap();
        let mut tokens = vec![1.0];
        for step in 0..32 {
            let inputs = [("token", tensor(I64, &[1], [tokens[step]])), ("position", tensor(I64, &[1], [step as f64]))];
            let outputs = session.run_with(inputs, OnDevice::new().state("past", "present", &mut cache)).unwrap();
            assert_eq!(Vec::from_iter(outputs.keys()), ["logits"]);
            let logits = outputs["logits"].to_f64();
            tokens.push((0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap() as f64);
        }
        assert_eq!(tokens, want_tokens.to_f64());
        assert_close(&cache.to_host().unwrap(), want_cache);
    });
}

/// `a` and `b` change places, and no kernel runs.
fn swap() -> String {
    let same = |from: &str, to: &str| json!({ "op": "Identity", "inputs": [from], "outputs": [to] });
    let inputs = json!({ "a": "f32[n]", "b": "f32[n]" });
    json!({ "inputs": inputs, "nodes": [same("b", "new_a"), same("a", "new_b")], "outputs": ["new_a", "new_b"] })
        .to_string()
}

const NONE: [(&str, Tensor); 0] = [];

#[test]
fn every_input_is_read_before_any_output_is_written() {
    validated(|options| {
        let session = options.open_bytes(swap()).unwrap();
        // New tensors take the place of dropped ones, perhaps under the same handles.
        for (len, seed) in [(5, 1), (5, 3), (0, 5)] {
            let values = [seed, seed + 1].map(|seed| random(F32, &[len], seed));
            let [mut a, mut b] = values.each_ref().map(|value| DeviceTensor::new(session.device(), value).unwrap());
            session.run_with(NONE, OnDevice::new().state("a", "new_a", &mut a).state("b", "new_b", &mut b)).unwrap();
            assert_eq!([b.to_host().unwrap(), a.to_host().unwrap()], values);
            assert_eq!(session.run([("a", &values[0]), ("b", &values[1])]).unwrap()["new_a"], values[1]);
        }
    });
}

#[test]
fn one_session_leaves_a_tensor_for_another() {
    let module = LEAST.compile(&model(&lookup()), &Options::new().dim("batch", [1]).dim("seq", [2])).unwrap();
    let negate = json!({
        "inputs": { "x": "f32[1,2,8]" },
        "nodes": [{ "op": "Neg", "inputs": ["x"], "outputs": ["z"] }],
        "outputs": ["z"],
    });
    validated(|options| {
        let first = options.open_bytes(module.module().to_bytes()).unwrap();
        let second = options.open_bytes(negate.to_string()).unwrap();
        let mut between = DeviceTensor::zeros(first.device(), "f32[1,2,8]".parse().unwrap()).unwrap();
        let inputs = [("ids", tensor(I64, &[1, 2], [0.0, 8.0])), ("gain", tensor(F32, &[1, 2, 1], [-1.0; 2]))];
        assert!(first.run_with(inputs, OnDevice::new().output("y", &mut between)).unwrap().is_empty());
        let outputs = second.run_with(NONE, OnDevice::new().input("x", &between)).unwrap();
        assert_close(&outputs["z"], &tensor(F32, &[1, 2, 8], (0..16).map(f64::from)));
    });
}

#[test]
fn a_tensor_that_does_not_fit_is_refused_and_left_alone() {
    validated(|options| {
        let session = options.open_bytes(swap()).unwrap();
        let (x, short) = (random(F32, &[5], 1), random(F32, &[4], 2));
        let [mut fits, mut also, mut small] = [&x, &x, &short].map(|x| DeviceTensor::new(session.device(), x).unwrap());
        let mut foreign = DeviceTensor::new(&Device::open().unwrap(), &x).unwrap();
        let refused = |on_device: OnDevice, words: &str| {
            assert_error(session.run_with([("a", &x), ("b", &x)], on_device), ErrorKind::Invalid, words);
        };
        refused(OnDevice::new().output("new_a", &mut small), "is f32[5], but its tensor on the device is f32[4]");
        refused(OnDevice::new().output("c", &mut fits), r#"the outputs are "new_a", "new_b""#);
        refused(OnDevice::new().output("new_a", &mut fits).output("new_a", &mut also), "given twice");
        refused(OnDevice::new().input("a", &fits), "given twice");
        refused(OnDevice::new().output("new_a", &mut foreign), "another device");
        assert_eq!([fits.to_host().unwrap(), small.to_host().unwrap()], [x, short]);
    });
}
