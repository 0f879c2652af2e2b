//! What stands in for the features that a target lacks, and what a library user can do to each kernel.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use kernsmith::{Compiled, Compiler, DType, Error, ErrorKind, Options, Target, Tensor, spirv};
use serde_json::json;

use crate::{
    harness::{FULL, LEAST, assert_close, model, run, tensor},
    spirv::{assert_refused, edited},
};

fn assembly(compiled: &Compiled) -> String {
    compiled.kernels().map(|(_, shader)| shader.assembly().unwrap()).collect()
}

/// `x + x.T` and the comparison of the two, in rows that fill no whole word.
#[test]
fn emulated_types_give_the_bits_of_the_real_ones() {
    use DType::*;
    for (dtype, scale) in
        [(F16, 0.37), (BF16, 0.37), (I8, 1.0), (U8, 2.0), (I16, 257.0), (U16, 513.0), (I64, 3e9), (U64, 3e9)]
    {
        let offset = if [U8, U16, U64].contains(&dtype) { 0.0 } else { -24.0 };
        let x = tensor(dtype, &[7, 7], (0..49).map(|index| (f64::from(index * 11 % 49) + offset) * scale));
        let model = model(&json!({
            "inputs": { "x": x.ty().to_string() },
            "nodes": [
                { "op": "Transpose", "inputs": ["x"], "outputs": ["t"] },
                { "op": "Add", "inputs": ["x", "t"], "outputs": ["sum"] },
                { "op": "Less", "inputs": ["x", "t"], "outputs": ["less"] },
                { "op": "Where", "inputs": ["less", "t", "x"], "outputs": ["most"] },
            ],
            "outputs": ["sum", "less", "most"],
        }));
        let values = x.to_f64();
        let want = |dtype, each: fn(f64, f64) -> f64| {
            tensor(dtype, &[7, 7], (0..49).map(|at| each(values[at], values[at % 7 * 7 + at / 7])))
        };
        let want = [want(dtype, |a, b| a + b), want(Bool, |a, b| b - a), want(dtype, f64::max)];

        let [least, full] = [&LEAST, &FULL].map(|c| c.compile(&model, &Options::new().keep_sources()).unwrap());
        let text = assembly(&least);
        let capabilities = text.lines().filter_map(|line| line.trim().strip_prefix("OpCapability "));
        assert!(capabilities.into_iter().all(|name| name == "Shader") && text.contains("OpCapability Shader"));
        for compiled in [least, full] {
            assert_eq!(Vec::from_iter(run(compiled.module(), &[("x", x.clone())]).unwrap().into_values()), want);
        }
    }
}

#[test]
fn scalars_that_outgrow_the_push_constants_go_in_a_uniform_buffer() {
    let names: Vec<String> = (0..40).map(|k| format!("x{k}")).collect();
    let part = |k: usize| tensor(DType::F32, &[3, 5], (0..15).map(|index| (index << (k % 8)) as f64));
    let inputs: Vec<(&String, Tensor)> = names.iter().enumerate().map(|(k, name)| (name, part(k))).collect();
    let types: serde_json::Map<_, _> = names.iter().map(|name| (name.clone(), "f32[3,5]".into())).collect();
    let sum = json!({ "op": "Sum", "inputs": names, "outputs": ["y"] });
    let model = model(&json!({ "inputs": types, "nodes": [sum], "outputs": ["y"] }));

    let compiled = LEAST.compile(&model, &Options::new().keep_sources()).unwrap();
    assert!(compiled.plan().contains("1 uniform buffers"), "{}", compiled.plan());
    let want = tensor(DType::F32, &[3, 5], (0..15).map(|index| f64::from(index * 5 * 255)));
    assert_close(&run(compiled.module(), &inputs).unwrap()["y"], &want);
}

/// Compiles `x + z`, and runs it on 5 and 3.
fn add(compiler: Compiler) -> kernsmith::Result<(Compiled, f64)> {
    let model = model(&json!({
        "inputs": { "x": "f32[]", "z": "f32[]" },
        "nodes": [{ "op": "Add", "inputs": ["x", "z"], "outputs": ["y"] }],
        "outputs": ["y"],
    }));
    let compiled = compiler.compile(&model, &Options::new().keep_sources().pushed_sizes())?;
    let inputs = [("x", tensor(DType::F32, &[], [5.0])), ("z", tensor(DType::F32, &[], [3.0]))];
    let sum = run(compiled.module(), &inputs)?["y"].to_f64()[0];
    Ok((compiled, sum))
}

fn least() -> Compiler {
    Compiler::new(Target::minimum()).unwrap()
}

fn editing(old: &'static str, new: &'static str) -> Compiler {
    least().with_hook(move |words| spirv::assemble(&edited(&spirv::disassemble_exact(&words)?, &[(old, new)])))
}

#[test]
fn what_a_hook_returns_is_what_runs() {
    assert_eq!(add(editing("OpFAdd", "OpFMul")).unwrap().1, 15.0);

    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let compiler = least().with_hook(move |words| {
        counted.fetch_add(1, Ordering::Relaxed);
        Ok(words)
    });
    assert_eq!((add(compiler).unwrap().1, calls.load(Ordering::Relaxed)), (8.0, 1));
}

#[test]
fn what_a_hook_returns_is_checked_again() {
    assert_refused(add(editing("OpCapability Shader", "OpCapability Shader\nOpCapability Int64")), &["Int64"]);
    assert_refused(add(least().with_hook(|words| Ok(words[..4].to_vec()))), &["node \"y\""]);
    let failing = least().with_hook(|_| Err(Error::new(ErrorKind::Invalid, "no optimiser")));
    assert_refused(add(failing), &["the SPIR-V hook failed: no optimiser"]);
}

#[test]
fn names_can_be_stripped_and_source_is_never_saved() {
    let [(named, _), (stripped, sum)] = [least(), least().without_names()].map(|compiler| add(compiler).unwrap());
    assert!(assembly(&named).contains("OpName") && !assembly(&stripped).contains("OpName"));
    assert_eq!(sum, 8.0);
    let file = tempfile::NamedTempFile::new().unwrap();
    named.module().save(file.path()).unwrap();
    let page = crate::kernsmith().arg("inspect").arg(file.path()).arg("--html").output().unwrap().stdout;
    let page = String::from_utf8(page).unwrap();
    assert!(page.contains("y_OFFSET") && !page.contains("void main() {"));
}
