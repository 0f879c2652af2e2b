//! Infinities on a target that may assume them away, and subnormals on one that can keep them.

use kernsmith::{
    Compiler,
    DType::{self, F16, F32, F64},
    Node, Options, Target, Tensor,
    target::Feature,
};
use serde_json::json;

use crate::harness::{Case, DEVICE, FULL, LEAST, assert_close, model, run, tensor};

const INFINITY: f64 = f64::INFINITY;

fn row(values: &[f64]) -> Tensor {
    tensor(F32, &[1, 1, values.len()], values.iter().copied())
}

#[test]
fn running_logarithms_start_from_nothing() {
    let running = |x: &[f64]| Case::new("LogCumSumExp").attr("axis", 2).input(&row(x));
    running(&[0.0, 0.0, 2f64.ln()]).check(&[row(&[0.0, 2f64.ln(), 4f64.ln()])]);
    running(&[-INFINITY, -INFINITY, 3.0, -INFINITY]).check(&[row(&[-INFINITY, -INFINITY, 3.0, 3.0])]);
    running(&[1.0, INFINITY, 1.0, f64::NAN]).check(&[row(&[1.0, INFINITY, INFINITY, f64::NAN])]);
    let long: Vec<f64> = (1..=5000).map(|count| f64::from(count).ln()).collect();
    running(&[0.0; 5000]).check(&[row(&long)]);
}

#[test]
fn maxima_reach_down_to_the_least_float_and_past_it() {
    let least = f64::from(f32::MIN);
    for low in [-7.0, least, -INFINITY] {
        Case::new("ReduceMax").input(&row(&[low; 37])).check(&[row(&[low])]);
        Case::new("ReduceMin").input(&row(&[-low; 37])).check(&[row(&[-low])]);
        let pool = Case::new("MaxPool").attr("kernel_shape", [3]).attr("pads", [2, 2]);
        pool.input(&row(&[low; 2])).check(&[row(&[low; 4])]);
    }
    Case::new("Softmax").input(&row(&[least; 20])).check(&[row(&[0.05; 20])]);
    Case::new("Softmax").input(&row(&[-INFINITY, -1e30, -INFINITY])).check(&[row(&[0.0, 1.0, 0.0])]);
    Case::new("Log").input(&row(&[0.0, -1.0, 1.0])).check(&[row(&[-INFINITY, f64::NAN, 0.0])]);
}

#[test]
fn a_models_infinite_constant_survives_in_a_fused_formula() {
    let node = |op: &str, inputs: &[&str], y: &str| json!({ "op": op, "inputs": inputs, "outputs": [y] });
    let nodes = [node("Neg", &["x"], "a"), node("Max", &["a", "low"], "b"), node("Add", &["a", "low"], "c")];
    let graph = json!({ "inputs": { "x": "f32[1,1,2]", "low": "f32[]" }, "nodes": nodes, "outputs": ["b", "c"] });
    let options = Options::new().constant("low", tensor(F32, &[], [-INFINITY]));
    let compiled = LEAST.compile(&model(&graph), &options).unwrap();
    let outputs = run(compiled.module(), &[("x", row(&[1.0, -2.0]))]).unwrap();
    assert_close(&outputs["b"], &row(&[-1.0, 2.0]));
    assert_close(&outputs["c"], &row(&[-INFINITY; 2]));
}

#[test]
fn a_users_template_may_start_from_an_infinity() {
    let folder = tempfile::tempdir().unwrap();
    let entry = r#"
        ["acme.Peak"]
        outputs.y = { shape = "[1, 1, 4]", type = "x.type" }
        kernels = [{ template = "peak.comp", groups = 1 }]"#;
    let template = "layout(local_size_x = 1) in;
const vec2 START = vec2(-KS_INFINITY, KS_INFINITY);
void main() {
    vec2 ends = START;
    for (uint i = 0u; i < x_LEN; i++) ends = vec2(max(ends.x, load_x(i)), min(ends.y, load_x(i)));
    store4_y(0u, vec4(ends, exp(START.x - ends.x), KS_INFINITY * ends.y));
}";
    std::fs::write(folder.path().join("ops.def"), entry).unwrap();
    std::fs::write(folder.path().join("peak.comp"), template).unwrap();
    // From SPIR-V 1.4 on, an entry point lists more of its variables.
    for target in ["vulkan1.1", "vulkan1.3"] {
        let compiler = Compiler::new(Target::preset(target).unwrap()).unwrap().with_ops(folder.path()).unwrap();
        let got = Case::new("acme.Peak").input(&row(&[-3.0, -2.0, -5.0])).run(&compiler, Options::new(), 1).unwrap();
        assert_eq!(got[0].to_f64(), [-2.0, -5.0, 0.0, -INFINITY], "for {target}");
    }
}

#[test]
fn doubles_keep_their_infinities_too() {
    let mut target = Target::minimum();
    target.features.insert(Feature::Float64);
    let case = Case::new("Log").input(&tensor(F64, &[3], [0.0, -1.0, 1.0]));
    let got = case.run(&Compiler::new(target).unwrap(), Options::new(), 1).unwrap();
    assert_close(&got[0], &tensor(F64, &[3], [-INFINITY, f64::NAN, 0.0]));
}

const SUBNORMALS: [(DType, Feature, f64); 3] = [
    (F16, Feature::PreserveSubnormals16, 1.0 / (1 << 22) as f64),
    (F32, Feature::PreserveSubnormals32, f32::MIN_POSITIVE as f64 / 64.0),
    (F64, Feature::PreserveSubnormals64, f64::MIN_POSITIVE / 64.0),
];

/// Lavapipe has none of the features, so there only the kernels' modes are checked.
#[test]
fn kernels_keep_subnormals_where_the_target_can() {
    let template = "layout(local_size_x = 1) in;\nvoid main() { store_y(0u, load_x(0u) * 2.0); }";
    for (dtype, feature, tiny) in SUBNORMALS {
        let node = Node::new("twice").input("x", dtype, [1]).output("y", dtype, [1]);
        let mode = format!("DenormPreserve {}", 8 * dtype.size());
        for is_offered in [false, true] {
            let mut target = Target::preset("nvidia").unwrap();
            target.features.extend(is_offered.then_some(feature));
            let shader = Compiler::new(target.clone()).unwrap().compile_shader(&node, template, &json!({})).unwrap();
            assert_eq!(shader.assembly().unwrap().contains(&mode), is_offered, "{mode}");
            assert_eq!(target.least_for(&[shader.reflection()]).unwrap().has(feature), is_offered, "{feature}");
        }
        if DEVICE.target().has(feature) {
            let x = tensor(dtype, &[1], [tiny]);
            let got = Case::new("Add").input(&x).input(&x).run(&FULL, Options::new(), 1).unwrap();
            assert_eq!(got[0].to_f64(), [2.0 * tiny]);
        }
    }
}
