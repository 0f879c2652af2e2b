//! An entry and its template mean what they say, whatever they happen to be called or to mention.

use kernsmith::{Compiler, DType::F16, ErrorKind, Options, Target, Tensor};
use serde_json::{Value, json};

use super::{ENTRY, KERNEL, assert_holds, folder};
use crate::harness::{Case, DEVICE, assert_close, model, random, run, tensor};

fn load(files: &[(&str, &str)]) -> kernsmith::Result<Compiler> {
    Compiler::new(DEVICE.target().clone())?.with_ops(folder(files))
}

fn floats(values: &[f32]) -> Tensor {
    Tensor::new([values.len()], values).unwrap()
}

fn node(op: &str, inputs: &[&str], output: &str) -> Value {
    json!({ "op": op, "inputs": inputs, "outputs": [output] })
}

/// `Relu(acme.Twice(x))` at -2 and 2, and the number of its dispatches.
fn twice_then_relu(kernel: &str) -> (Tensor, usize) {
    let nodes = [node("acme.Twice", &["x"], "t"), node("Relu", &["t"], "y")];
    let graph = model(&json!({ "inputs": { "x": "f32[2]" }, "nodes": nodes, "outputs": ["y"] }));
    let compiler = load(&[("ops.def", ENTRY), ("twice.comp", kernel)]).unwrap();
    let compiled = compiler.compile(&graph, &Options::new().keep_sources()).unwrap();
    (run(compiled.module(), &[("x", floats(&[-2.0, 2.0]))]).unwrap()["y"].clone(), compiled.kernels().count())
}

#[test]
fn what_a_kernel_calls_decides_what_fuses() {
    let own_store = "void store_y(uint i, float value) { y_data[i] = value; }\nvoid main";
    let plain = "#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) readonly buffer X { float xs[]; };
        layout(binding = 1) writeonly buffer Y { float ys[]; };
        void store_y(uint i, float value) { ys[i] = value; }
        void main() { if (gl_LocalInvocationIndex < 2u) store_y(gl_LocalInvocationIndex, 2.0 * xs[gl_LocalInvocationIndex]); }";
    let kernels = [
        (format!("// Never load_y, nor y_data.\n/* layout(binding = 0) */ {{# atomic_add_y #}}\n{KERNEL}"), 1),
        (format!("{KERNEL}{{% if COLS > 99 %}}float last() {{ return load_y(0u); }}{{% endif %}}"), 1),
        (KERNEL.replace("store_y", "{{ 'store' ~ '_' ~ y.name }}"), 1),
        (Vec::from_iter(KERNEL.lines().map(str::trim)).join("\n"), 1),
        (KERNEL.replace('\n', " "), 1),
        (KERNEL.replace("void main", own_store).replace("data[i]", "data[y_OFFSET + i]"), 2),
        (KERNEL.replace("2.0 * load_x(i));", "load_x(i));\n    store_y(i, 2.0 * read_y(y_OFFSET + i));"), 2),
        (plain.to_owned(), 2),
    ];
    for (kernel, dispatches) in kernels {
        assert_eq!(twice_then_relu(&kernel), (floats(&[0.0, 4.0]), dispatches), "{kernel}");
    }
}

#[test]
fn a_replaced_op_holds_inside_attention() {
    let mut nodes = [
        node("Transpose", &["k"], "t"),
        node("MatMul", &["q", "t"], "s"),
        node("Div", &["s", "c"], "d"),
        node("Softmax", &["d"], "p"),
        node("MatMul", &["p", "v"], "y"),
    ];
    nodes[0]["attrs"] = json!({ "perm": [0, 2, 1] });
    let inputs = json!({ "q": "f16[2,16,16]", "k": "f16[2,16,16]", "v": "f16[2,16,16]" });
    let constants = json!({ "c": { "type": "f16[]", "values": [0.5] } });
    let graph = model(&json!({ "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": ["y"] }));
    // Every score is then 0, so each query gets the mean of the values.
    let compiler = load(&[("ops.def", "[Div]\ninputs = ['a', 'b']\nexpr = '0.0'")]).unwrap();
    let inputs = [("q", 1), ("k", 2), ("v", 3)].map(|(name, seed)| (name, random(F16, &[2, 16, 16], seed)));
    let got = run(compiler.compile(&graph, &Options::new()).unwrap().module(), &inputs).unwrap();
    let v = inputs[2].1.to_f64();
    let mean = |at: usize| (0..16).map(|key| v[at / 256 * 256 + key * 16 + at % 16]).sum::<f64>() / 16.0;
    assert_close(&got["y"], &tensor(F16, &[2, 16, 16], (0..512).map(mean)));
}

#[test]
fn a_kernel_that_does_not_pay_is_the_last_resort() {
    let kernels = "[{ name = 'long', template = 'twice.comp', pays = 'x.len > 4' },
        { name = 'even', template = 'twice.comp', when = 'x.len % 2 == 0' }]";
    let entry = format!("['acme.Twice']\noutputs.y = {{ shape = 'x.shape', type = 'x.type' }}\nkernels = {kernels}");
    let compiler = load(&[("ops.def", &entry), ("twice.comp", KERNEL)]).unwrap();
    for (x, kernel) in [("f32[6]", "long"), ("f32[2]", "even"), ("f32[3]", "long")] {
        let graph = json!({ "inputs": { "x": x }, "nodes": [node("acme.Twice", &["x"], "y")], "outputs": ["y"] });
        let compiled = compiler.compile(&model(&graph), &Options::new().keep_sources()).unwrap();
        assert_holds(compiled.plan(), &format!("acme.Twice/{kernel}"));
    }
}

#[test]
fn a_negative_size_is_signed_or_refused() {
    let entry = ENTRY.replace("sizes.COLS = \"x.shape[-1]\"", "attrs.by = -2\nsizes.BY = 'attrs.by'");
    let kernel = KERNEL.replace("2.0 * load_x(i)", "load_x(i) + float(BY)");
    for options in [Options::new(), Options::new().pushed_sizes()] {
        let shifted = |entry: &str| {
            let compiler = load(&[("ops.def", entry), ("twice.comp", &kernel)])?;
            Case::new("acme.Twice").input(&floats(&[5.0])).run(&compiler, options.clone(), 1)
        };
        assert_holds(&shifted(&entry).unwrap_err().to_string(), "the size `BY` is -2, and GLSL sees it as `uint`");
        assert_eq!(shifted(&format!("{entry}signed = ['BY']")).unwrap(), [floats(&[3.0])]);
    }
}

#[test]
fn a_key_that_means_nothing_is_refused_at_load() {
    let (expr, graph) = ("[A]\nexpr = 'x'\n", "[A]\ngraph = { inputs = ['x'], nodes = [], outputs = ['x'] }\n");
    let in_kernel = |keys: &str| ENTRY.replace(".comp\"", &format!(".comp\", {keys}"));
    let entries = [
        (format!("{expr}fold = 'cast'"), "no `result` keeps its type"),
        (format!("{expr}fold = 'add'"), "only an op with 2 inputs"),
        (format!("{expr}fold = 'copy'"), "only an op with kernels"),
        (format!("{expr}fold = 'nag'"), "did you mean `neg`?"),
        (format!("{expr}computes = 'scale'"), "the attribute `factor`"),
        (format!("{expr}fault = 'oh'"), "`fault` means nothing for an op with `expr`"),
        (format!("{expr}flops = 1"), "`flops` means nothing"),
        (format!("{expr}sizes.N = 'x.len'"), "nothing in this entry can read `sizes`"),
        (format!("{graph}narrow = ['x']"), "`narrow` means nothing for an op with `graph`"),
        (format!("{graph}result = 'f16'"), "`result` means nothing"),
        (format!("{ENTRY}cheap = true"), "`cheap` means nothing for an op with `kernels`"),
        (format!("{ENTRY}chain = false"), "`chain` means nothing"),
        (format!("{ENTRY}separable = [{{ z = 0, y = 0 }}]"), "no operand is named `z`"),
        (in_kernel("cost = 1"), "`cost` means nothing without `tune`"),
        (in_kernel("inline = ['x'], direct.x = 1"), "nothing fuses into it"),
        ("[A]\nrule = 'sofmax'".to_owned(), "did you mean `softmax`?"),
    ];
    for (entry, words) in entries {
        let error = load(&[("ops.def", &entry), ("twice.comp", KERNEL)]).err().expect(&entry);
        assert_eq!(error.kind(), ErrorKind::Template);
        assert_holds(&error.to_string(), words);
    }
}

#[test]
fn a_graph_keeps_to_its_requirements() {
    let entry = "['acme.Row']\nrequire = [{ that = 'x.rank == 2', else = 'it takes a matrix' }]
        graph = { inputs = ['x'], nodes = [{ op = 'Neg', inputs = ['x'], outputs = ['y'] }], outputs = ['y'] }";
    let refusal =
        Case::new("acme.Row").input(&floats(&[1.0])).run(&load(&[("ops.def", entry)]).unwrap(), Options::new(), 1);
    assert_holds(&refusal.unwrap_err().to_string(), "it takes a matrix");
}

#[test]
fn a_borrower_supplies_its_own_hooks() {
    let lender = format!("{ENTRY}hooks = {{ gain = 2.0, term = {{ template = 'same.glsl' }} }}\n");
    let borrower = |name: &str, hooks: &str| {
        format!(
            "['{name}']\noutputs.y = {{ shape = 'x.shape', type = 'x.type' }}\nkernels_from = 'acme.Twice'\n{hooks}\n"
        )
    };
    let entries = [
        lender,
        borrower("acme.ByLength", "hooks.gain = 'x.len'"),
        borrower("acme.Shifted", "hooks.term.template = 'shifted.glsl'"),
    ];
    let files = |entries: &str, shifted: &str| {
        let kernel =
            format!("{{{{ hooks.term }}}}\n{}", KERNEL.replace("2.0 * load_x(i)", "{{ hooks.gain }} * term(i)"));
        let same = "float term(uint i) { return load_x(i); }";
        load(&[("ops.def", entries), ("twice.comp", &kernel), ("same.glsl", same), ("shifted.glsl", shifted)])
    };
    let apply =
        |compiler: &Compiler, op: &str| Case::new(op).input(&floats(&[1.0, 2.0, 3.0])).run(compiler, Options::new(), 1);
    let compiler = files(&entries.concat(), "float term(uint i) { return load_x(i) + {{ x.len }}; }").unwrap();
    assert_eq!(apply(&compiler, "acme.Twice").unwrap(), [floats(&[2.0, 4.0, 6.0])]);
    assert_eq!(apply(&compiler, "acme.ByLength").unwrap(), [floats(&[3.0, 6.0, 9.0])]);
    assert_eq!(apply(&compiler, "acme.Shifted").unwrap(), [floats(&[8.0, 10.0, 12.0])]);

    let broken = files(&entries.concat(), "\nfloat term(uint i) { return nothing; }").unwrap();
    assert_holds(&apply(&broken, "acme.Shifted").unwrap_err().to_string(), "shifted.glsl:2");
    let undeclared = files(&(entries.concat() + &borrower("acme.Odd", "hooks.gian = 1")), "").err().unwrap();
    assert_holds(&undeclared.to_string(), "no hook of those kernels is named `gian`; did you mean `gain`?");
}

#[test]
fn a_replaced_op_keeps_none_of_the_originals_properties() {
    let compiler = Compiler::new(Target::minimum()).unwrap();
    let entry = "[Cast]\ntypes = 'any'\nattrs.to = { type = 'int' }\nresult = 'attrs.to | onnx_type'\nexpr = 'x + 1.0'";
    let compiler = compiler.with_ops(folder(&[("ops.def", entry)])).unwrap();
    let got = Case::new("Cast").attr("to", 1).input(&floats(&[1.0])).run(&compiler, Options::new(), 1);
    assert_eq!(got.unwrap(), [floats(&[2.0])]);
}
