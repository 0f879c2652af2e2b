//! Free dimensions: one module must give, for each shape, what a module that is fixed to it gives.

use kernsmith::{Compiler, DType::F32, ErrorKind, Hint, Model, Module, Options, Target, Tensor};
use serde_json::{Value, json};

use crate::{
    harness::{FULL, LEAST, assert_close, model, random, run},
    sketch::{nodes, with_ops},
};

pub fn graph(inputs: Value, constants: Value, text: &str) -> Model {
    model(&json!({ "inputs": inputs, "constants": constants, "nodes": nodes(text), "outputs": ["y"] }))
}

pub fn weight(ty: &str, seed: u32) -> Value {
    json!({ "type": ty, "random": seed, "scale": 0.5 })
}

pub fn inputs(shapes: &[(&'static str, &[usize])]) -> Vec<(&'static str, Tensor)> {
    shapes.iter().zip(1..).map(|(&(name, shape), seed)| (name, random(F32, shape, seed))).collect()
}

/// The module as it is after a trip through its file.
pub fn free(compiler: &Compiler, model: &Model, options: &Options) -> Module {
    let compiled = compiler.compile(model, options).unwrap_or_else(|error| panic!("{error}"));
    let file = tempfile::NamedTempFile::new().unwrap();
    compiled.module().save(file.path()).unwrap();
    Module::open(file.path()).unwrap()
}

#[track_caller]
pub fn assert_as_if_fixed(compiler: &Compiler, model: &Model, module: &Module, shapes: &[(&'static str, &[usize])]) {
    let options = shapes.iter().fold(Options::new(), |options, &(name, shape)| options.shape(name, shape));
    let expected = run(compiler.compile(model, &options).unwrap().module(), &inputs(shapes)).unwrap();
    let found = run(module, &inputs(shapes)).unwrap_or_else(|error| panic!("{shapes:?}: {error}"));
    assert_close(&found["y"], &expected["y"]);
}

/// Self-attention as exporters write it, with the shapes worked out in the graph and a table of 40 positions.
fn encoder() -> Model {
    let constants = json!({
        "table": weight("f32[1,40,16]", 1), "w": weight("f32[16,16]", 2), "gain": weight("f32[16]", 3),
        "zero": [0], "one": [1], "two": [2], "heads": [2, -1], "width": [16],
    });
    let text = "s = Shape x; length = Gather s one; both = Slice s zero two; places = Slice table zero length one;
        placed = Add x places; projected = MatMul placed w; split = Concat both heads axis=0; h = Reshape projected split;
        q = Transpose h perm=[0,2,1,3]; k = Transpose h perm=[0,2,3,1]; scores = MatMul q k; p = Softmax scores;
        mixed = MatMul p q; back = Transpose mixed perm=[0,2,1,3]; whole = Concat both width axis=0;
        merged = Reshape back whole; normal = LayerNormalization merged gain; y = ReduceMean normal one";
    graph(json!({ "x": "f32[batch,seq,16]" }), constants, text)
}

#[test]
fn an_encoder_serves_every_batch_and_length_that_its_table_allows() {
    let model = encoder();
    let module = free(&FULL, &model, &Options::new());
    assert_eq!(module.free_functions().len(), 1);
    for [batch, seq] in [[1, 1], [1, 7], [3, 1], [2, 32], [37, 40], [300, 3]] {
        assert_as_if_fixed(&FULL, &model, &module, &[("x", &[batch, seq, 16])]);
    }
    let error = run(&module, &inputs(&[("x", &[2, 41, 16])])).unwrap_err();
    let text = error.to_string();
    assert!(error.kind() == ErrorKind::Invalid && text.contains("\"x\"") && text.contains("\"places\""), "{text}");
}

#[test]
fn a_convolutional_network_serves_any_image() {
    let constants =
        json!({ "w": weight("f32[8,3,3,3]", 1), "up": weight("f32[8,2,2,2]", 2), "twice": [1.0, 1.0, 2.0, 2.0] });
    let text = r#"a = Conv x w pads=[1,1,1,1] strides=[2,2]; b = MaxPool a kernel_shape=[2,2] pads=[0,0,1,1];
        c = Upsample b twice; y = ConvTranspose c up strides=[2,2]"#;
    let model = graph(json!({ "x": "f32[1,3,height,width]" }), constants, text);
    let module = free(&LEAST, &model, &Options::new().dim_range("height", 1..=70).dim_range("width", 1..=70));
    for [height, width] in [[1, 1], [2, 9], [32, 64], [33, 17]] {
        assert_as_if_fixed(&LEAST, &model, &module, &[("x", &[1, 3, height, width])]);
    }
}

#[test]
fn a_dimension_named_by_an_expression_follows_and_an_axis_may_be_empty() {
    let ports = json!({ "old": "f32[past,4]", "new": "f32[seq,4]", "bias": "f32[past + seq,1]" });
    let text = "all = Concat old new axis=0; s = Shape all; n = Gather s first; r = Range first n step;
        counted = Cast r to=1; column = Unsqueeze counted last; biased = Add all bias; y = Mul biased column";
    let model = graph(ports, json!({ "first": 0, "step": 1, "last": [1] }), text);
    let module = free(&LEAST, &model, &Options::new());
    for [past, seq] in [[0, 5], [5, 1], [1, 1], [0, 0], [1000, 77]] {
        assert_as_if_fixed(
            &LEAST,
            &model,
            &module,
            &[("old", &[past, 4]), ("new", &[seq, 4]), ("bias", &[past + seq, 1])],
        );
    }
    let error = run(&module, &inputs(&[("old", &[2, 4]), ("new", &[3, 4]), ("bias", &[6, 1])])).unwrap_err();
    assert!(error.to_string().contains("\"bias\""), "{error}");
}

#[test]
fn a_template_keeps_a_size_free_by_naming_it_and_needs_a_range_to_read_it() {
    let entries = r#"
        ["acme.Named"]
        sizes.N = "x.len"
        outputs.y = { shape = "x.shape", type = "x.type" }
        kernels = [{ template = "named.comp" }]

        ["acme.Read"]
        sizes.N = "x.len"
        outputs.y = { shape = "x.shape", type = "x.type" }
        kernels = [{ template = "read.comp" }]"#;
    let template = "layout(local_size_x = 64) in;
void main() {
    if (THREAD_INDEX < y_LEN) store_y(THREAD_INDEX, load_x(COUNT - 1u - THREAD_INDEX));
}";
    let [named, read] = ["N", "{{ N }}u"].map(|count| template.replace("COUNT", count));
    let compiler = with_ops(&Target::minimum(), &[("ops.def", entries), ("named.comp", &named), ("read.comp", &read)]);
    let [named, read] =
        ["y = acme.Named x", "y = acme.Read x"].map(|text| graph(json!({ "x": "f32[n]" }), json!({}), text));

    let error = compiler.compile(&read, &Options::new()).unwrap_err();
    assert!(error.to_string().contains(r#"node "y" (acme.Read) needs the dimension "n" as a number"#), "{error}");
    assert_eq!(error.hints(), [Hint::GiveSizes { dims: vec!["n".into()], inputs: Vec::new() }]);
    let modules =
        [free(&compiler, &named, &Options::new()), free(&compiler, &read, &Options::new().dim_range("n", 20..=24))];
    for (module, n) in [(0, 3), (0, 100_001), (1, 20), (1, 23)] {
        let x = inputs(&[("x", &[n])]);
        let reversed = Vec::from_iter(x[0].1.to_f64().into_iter().rev());
        assert_eq!(run(&modules[module], &x).unwrap()["y"].to_f64(), reversed);
    }
    assert!(run(&modules[1], &inputs(&[("x", &[25])])).is_err());
}

#[test]
fn too_many_sizes_that_may_be_zero_are_counted_in_the_refusal() {
    let model = graph(json!({ "x": "f32[a,b,c,d,e,f,g,h]" }), json!({}), "y = Identity x");
    let error = LEAST.compile(&model, &Options::new()).unwrap_err();
    assert!(error.to_string().starts_with("8 free sizes, which may each be 0, need over 192 variants"), "{error}");
    assert!(matches!(error.hints(), [Hint::GiveSizes { dims, .. }] if dims.len() == 8));
}

#[test]
fn the_same_options_give_the_same_bytes() {
    let bytes = || {
        let (file, options) =
            (tempfile::NamedTempFile::new().unwrap(), Options::new().dim("batch", [2]).dim_range("seq", 5..=9));
        LEAST.compile(&encoder(), &options).unwrap().module().save(file.path()).unwrap();
        std::fs::read(file.path()).unwrap()
    };
    assert!(bytes() == bytes());
}

#[test]
fn a_choice_between_kernels_of_long_sums_leaves_the_rows_free() {
    let constants = json!({ "w": weight("f16[2048,256]", 1) });
    let model = graph(json!({ "x": "f16[rows,2048]" }), constants, "y = MatMul x w");
    let compiler = Compiler::new(Target::preset("nvidia").unwrap()).unwrap();
    let module = free(&compiler, &model, &Options::new().dim_range("rows", 4096..=40000));
    assert_eq!(module.free_functions().len(), 1);
}
