//! `verify --against-f32`.

use kernsmith::{Tensor, npz};
use serde_json::json;

use super::{Folder, node, stdout};
use crate::assert_fails;

#[test]
fn the_first_tensor_to_overflow_is_named_with_the_way_out() {
    let folder = Folder::new();
    assert!(stdout(&folder.run("verify demo.json -i in.npz --against-f32").success()).ends_with("ok\n"));

    // `masked` is infinite in f32 too. `large` is 8 * 300 * 300.
    let model = json!({
        "inputs": { "x": "f32[8,8]" },
        "constants": { "mask": ["-inf", 0, 0, 0, 0, 0, 0, 0], "w": { "type": "f32[8,8]", "values": 1e-3 } },
        "nodes": [
            node("MatMul", &["x", "w"], "small"),
            node("Add", &["small", "mask"], "masked"),
            node("Softmax", &["masked"], "shares"),
            node("MatMul", &["x", "x"], "large"),
            node("Softmax", &["large"], "even"),
            node("Mul", &["even", "shares"], "y"),
        ],
        "outputs": ["y"],
    });
    folder.write("m.json", model.to_string());
    npz::write(folder.path("x.npz"), [("x", &Tensor::new([8, 8], &[300f32; 64]).unwrap())]).unwrap();
    let verify = "verify m.json -i x.npz --against-f32";
    assert_fails(folder.run(verify), r#"node "large" (MatMul): a value is too large for f16; try --keep-f32 "large""#);
    folder.run(&format!("{verify} --keep-f32 large")).success();
}
