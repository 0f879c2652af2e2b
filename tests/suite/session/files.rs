//! What is open depends on no file.

use std::{fs, path::Path};

use kernsmith::{Module, Options, Session, Tensor};
use serde_json::json;

use crate::harness::{DEVICE, LEAST, model, run};

/// Enough floats for a file that would be worth mapping.
const LEN: usize = 300_000;

fn field(tag: u32, body: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(tag, &body.as_ref().to_vec(), &mut bytes);
    bytes
}

/// An ONNX model of `y = Gather(w, x)`, where `x` is `i64[n]` and `data` are the fields that hold the floats of `w`.
fn lookup(data: &[u8]) -> Vec<u8> {
    let mut w = [&[0x10, 1], &field(8, "w")[..], data].concat();
    prost::encoding::int64::encode(1, &(LEN as i64), &mut w);
    let x_type = [vec![0x08, 7], field(2, field(1, field(2, "n")))].concat();
    let x = [field(1, "x"), field(2, field(1, x_type))].concat();
    let gather = [field(1, "w"), field(1, "x"), field(2, "y"), field(4, "Gather")].concat();
    let graph = [field(1, gather), field(5, w), field(11, x), field(12, field(1, "y"))].concat();
    [&[0x08, 9], &field(7, graph)[..], &field(8, [0x10, 20])].concat()
}

/// Changes the file where it lies, as `onnx.save` and `cp` do: first to other bytes, and then to none.
fn spoil(path: &Path, mut check: impl FnMut(usize)) {
    fs::write(path, vec![0x40; fs::metadata(path).unwrap().len() as usize]).unwrap();
    check(1);
    fs::write(path, "").unwrap();
    check(2);
}

fn last_elements(count: usize) -> Tensor {
    Tensor::new([count], &vec![-1i64; count]).unwrap()
}

#[test]
fn a_model_and_its_data_may_be_overwritten_once_open() {
    let folder = tempfile::tempdir().unwrap();
    let weights = 1.5f32.to_le_bytes().repeat(LEN);
    let external = [field(13, [field(1, "location"), field(2, "w.data")].concat()), vec![0x70, 1]].concat();
    for (data, victim) in [(field(9, &weights), "m.onnx"), (external, "w.data")] {
        fs::write(folder.path().join("m.onnx"), lookup(&data)).unwrap();
        fs::write(folder.path().join("w.data"), &weights).unwrap();
        let session = Session::options().device(DEVICE.clone()).open(folder.path().join("m.onnx")).unwrap();
        spoil(&folder.path().join(victim), |count| {
            let outputs = session.run([("x", last_elements(count))]).unwrap();
            assert_eq!(outputs["y"].to_f64(), vec![1.5; count]);
        });
    }
}

#[test]
fn a_module_may_be_overwritten_once_open() {
    let graph = json!({
        "inputs": { "x": "i64[1]" },
        "constants": { "w": { "type": format!("f32[{LEN}]"), "values": 1.5 } },
        "nodes": [{ "op": "Gather", "inputs": ["w", "x"], "outputs": ["y"] }],
        "outputs": ["y"],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    LEAST.compile(&model(&graph), &Options::new()).unwrap().module().save(file.path()).unwrap();
    let module = Module::open(file.path()).unwrap();
    spoil(file.path(), |_| assert_eq!(run(&module, &[("x", last_elements(1))]).unwrap()["y"].to_f64(), [1.5]));
}
