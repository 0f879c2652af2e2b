//! What a user's entry can do, through the library.

use kernsmith::{Compiler, DType::F32, ErrorKind, Node, Options, Target, Tensor, compile_shader};
use serde_json::json;

use super::{ENTRY, KERNEL, assert_holds, folder};
use crate::{
    harness::{Case, DEVICE, assert_close, random},
    patterns::matched,
};

fn with_ops(files: &[(&str, &str)]) -> Compiler {
    Compiler::new(Target::minimum()).unwrap().with_ops(folder(files)).unwrap()
}

fn floats(values: &[f32]) -> Tensor {
    Tensor::new([values.len()], values).unwrap()
}

#[test]
fn a_direct_input_has_strides_even_when_it_is_empty() {
    let entry = r#"["acme.RowSum"]
        outputs.y = { shape = "[x.shape[0]]", type = "f32" }
        kernels = [{ template = "sum.comp", direct.x = 1 }]"#;
    let kernel = "layout(local_size_x = 32) in;
        void main() {
            if (THREAD_INDEX >= y_LEN) return;
            float sum = 1.0;
            for (uint k = 0u; k < x_DIM1; k++) sum += read_x(x_OFFSET + THREAD_INDEX * x_STRIDE0 + k);
            store_y(THREAD_INDEX, sum);
        }";
    let compiler = with_ops(&[("ops.def", entry), ("sum.comp", kernel)]);
    for (values, want) in [(&[][..], [1.0, 1.0]), (&[1.0f32, 2.0, 3.0, 4.0], [4.0, 8.0])] {
        let case = Case::new("acme.RowSum").input(&Tensor::new([2, values.len() / 2], values).unwrap());
        assert_eq!(case.run(&compiler, Options::new(), 1).unwrap(), [floats(&want)]);
    }
}

#[test]
fn inputs_may_be_optional_or_variadic_and_outputs_several() {
    let entry = r#"["acme.Spread"]
        inputs = ["shift?", "xs..."]
        outputs.low = { shape = "xs[0].shape", type = "f32" }
        outputs.high = { shape = "xs[0].shape", type = "f32" }
        kernels = [{ template = "spread.comp" }]"#;
    let kernel = "layout(local_size_x = 32) in;
        void main() {
            uint i = THREAD_INDEX;
            if (i >= low_LEN) return;
            vec2 ends = vec2(KS_INFINITY, -KS_INFINITY);
            {% for x in xs %}
            ends = vec2(min(ends.x, load_{{ x.name }}(i)), max(ends.y, load_{{ x.name }}(i)));
            {% endfor %}
            {% if shift %}ends += load_shift(0u);{% endif %}
            store_low(i, ends.x);
            store_high(i, ends.y);
        }";
    let compiler = with_ops(&[("ops.def", entry), ("spread.comp", kernel)]);
    for (case, shift) in
        [(Case::new("acme.Spread").skip(), 0.0), (Case::new("acme.Spread").input(&floats(&[9.0])), 9.0)]
    {
        let case = [[1.0, 5.0], [3.0, 4.0], [2.0, 6.0]].iter().fold(case, |case, x| case.input(&floats(x)));
        let want = [[1.0, 4.0], [3.0, 6.0]].map(|values| floats(&values.map(|value| value + shift)));
        assert_eq!(case.run(&compiler, Options::new(), 2).unwrap(), want);
    }
}

#[test]
fn a_later_folder_replaces_entries_and_templates() {
    let first = with_ops(&[("ops.def", &format!("Relu.expr = \"x + 1.0\"\n{ENTRY}")), ("twice.comp", KERNEL)]);
    let compiler = first.with_ops(folder(&[("twice.comp", &KERNEL.replace("2.0", "3.0"))])).unwrap();
    for (op, want) in [("Relu", -1.0), ("acme.Twice", -6.0)] {
        assert_eq!(Case::new(op).input(&floats(&[-2.0])).run(&compiler, Options::new(), 1).unwrap(), [floats(&[want])]);
    }
}

#[test]
fn a_size_may_divide_by_zero_where_no_kernel_runs() {
    let compiler = with_ops(&[("ops.def", &format!("{ENTRY}sizes.ROWS = \"x.len // COLS\"")), ("twice.comp", KERNEL)]);
    let empty = random(F32, &[3, 0], 1);
    assert_eq!(Case::new("acme.Twice").input(&empty).run(&compiler, Options::new(), 1).unwrap(), [empty]);
}

#[test]
fn a_template_may_declare_its_own_bindings() {
    let kernel = "#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) readonly buffer X { float x[]; };
        layout(binding = 1) writeonly buffer Y { float y[]; };
        layout(push_constant) uniform Sizes { uint COLS; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            if (i < y.length()) y[i] = x[i] * float(COLS);
        }";
    let (compiler, x) = (with_ops(&[("ops.def", ENTRY), ("twice.comp", kernel)]), floats(&[1.0, 2.0, 3.0]));
    let got = Case::new("acme.Twice").input(&x).run(&compiler, Options::new(), 1).unwrap();
    assert_close(&got[0], &floats(&[3.0, 6.0, 9.0]));
}

const ADD_RMS_NORM: &str = "t Add r x; early Neg t; s Mul t t; m ReduceMean s axes=[-1]; e Add m 0.5; q Sqrt e; \
                            w Mul g t; y Div w q";

#[test]
fn a_pattern_gives_its_op_only_shapes_like_the_example() {
    let compiler = Compiler::new(DEVICE.target().clone()).unwrap().with_ops("examples/ops").unwrap();
    let on = |residual: &[usize], gain: &[usize], text: &str| {
        let inputs = [("x", random(F32, &[2, 6, 6], 1)), ("r", random(F32, residual, 2)), ("g", random(F32, gain, 3))];
        matched(&compiler, &inputs, text, &["y", "early"])
    };
    // `early` reads the sum before the last node of the pattern.
    for residual in [&[2, 6, 6][..], &[6, 1]] {
        assert_eq!(on(residual, &[6], ADD_RMS_NORM), ["acme.AddRmsNorm eps=0.5"]);
    }
    for gain in [&[6, 1][..], &[6, 6]] {
        assert_eq!(on(&[2, 6, 6], gain, ADD_RMS_NORM), [""; 0]);
    }
    // The op cannot run before its gain is known, nor the gain be computed before the op's sum.
    let cyclic = ADD_RMS_NORM.replace("w Mul g t", "k ReduceMax early axes=[0,1]; w Mul k t");
    assert_eq!(on(&[2, 6, 6], &[6], &cyclic), [""; 0]);
}

#[test]
fn a_pattern_may_hold_a_product_of_matrices_and_a_matched_op() {
    let entry = r#"["acme.Dense"]
        inputs = ["x", "w"]
        outputs.y = { shape = "[x.shape[0], w.shape[1]]", type = "f32" }
        example = { x = "f32[5,7]", w = "f32[7,3]" }
        kernels = [{ template = "dense.comp" }]
        reference.match = true
        reference.inputs = ["x", "w"]
        reference.nodes = [
            { op = "MatMul", inputs = ["x", "w"], outputs = ["p"] },
            { op = "Gelu", inputs = ["p"], outputs = ["y"] },
        ]
        reference.outputs = ["y"]"#;
    let kernel = "layout(local_size_x = 32) in;
        void main() {
            uint i = THREAD_INDEX;
            if (i >= y_LEN) return;
            float sum = 0.0;
            for (uint k = 0u; k < x_DIM1; k++) sum += load_x(i / y_DIM1 * x_DIM1 + k) * load_w(k * y_DIM1 + i % y_DIM1);
            store_y(i, ks_gelu(sum));
        }";
    let compiler = with_ops(&[("ops.def", entry), ("dense.comp", kernel)]);
    let text = "p MatMul x w; a Div p 1.4142135; b Erf a; c Add b 1; d Mul p c; y Mul d 0.5";
    let inputs = [("x", random(F32, &[2, 6, 9], 1)), ("w", random(F32, &[9, 4], 2))];
    assert_eq!(matched(&compiler, &inputs, text, &["y"]), [r#"Gelu approximate="none""#, "acme.Dense"]);
}

#[test]
fn compile_shader_reflects_what_it_made_on_any_thread() {
    let node = Node::new("twice").input("x", F32, [4, 33]).output("y", F32, [4, 33]).pushed_sizes();
    let template = KERNEL.replace("2.0", "{{ gain }}");
    let compile = |gain: f64| compile_shader(&node, &template, &json!({ "gain": gain })).unwrap();
    let shaders = std::thread::scope(|scope| {
        [0.5, 0.25, 0.5, 0.25].map(|gain| scope.spawn(move || compile(gain))).map(|thread| thread.join().unwrap())
    });
    assert!(shaders[0].spirv() == shaders[2].spirv() && shaders[0].spirv() != shaders[1].spirv());

    let shader = &shaders[1];
    assert_holds(shader.glsl(), "0.25 * load_x(i)");
    assert_holds(&shader.assembly().unwrap(), "OpEntryPoint GLCompute");
    assert_eq!(shader.workgroup_size(), [64, 1, 1]);
    let access = shader.bindings().iter().map(|binding| (binding.binding, binding.reads, binding.writes));
    assert_eq!(Vec::from_iter(access), [(0, true, false), (1, false, true)]);
    let pushed = shader.push_constants().iter().map(|constant| (constant.name.as_str(), constant.offset));
    assert_eq!(Vec::from_iter(pushed), [("x_OFFSET", 0), ("y_LEN", 4), ("y_OFFSET", 8)]);
}

#[test]
fn compile_shader_takes_a_template_by_name_and_refuses_a_clash() {
    let node = Node::new("twice").input("x", F32, [7]).output("y", F32, [7]);
    let compiler = with_ops(&[("mine/twice.comp", KERNEL)]);
    assert_holds(compiler.compile_shader(&node, "mine/twice.comp", &json!({})).unwrap().glsl(), "2.0 * load_x(i)");
    let unknown = compiler.compile_shader(&node, "mine/twise.comp", &json!({})).unwrap_err();
    assert_holds(&unknown.to_string(), "did you mean `mine/twice.comp`?");
    assert_eq!(compile_shader(&node, KERNEL, &json!({ "x": 1 })).unwrap_err().kind(), ErrorKind::Invalid);
}
