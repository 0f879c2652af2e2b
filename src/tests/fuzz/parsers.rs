//! Each parser with its seeds, and what is done with whatever it accepts.

use std::{
    fs,
    path::Path,
    sync::{LazyLock, Mutex},
};

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::{files_in, fuzz};
use crate::{
    Compiler, Model, Module, Options, Precision, Result, Target, Tensor, Tuning,
    build::Bindings,
    compiler::Dump,
    lower::Store,
    module::{Checker, with_index},
    npz,
    ops::{ExampleInput, Op},
    plan::VariantPlanner,
    select::Problem,
    spirv,
    target::Description,
};

const DEMO: &[u8] = include_bytes!("../../../examples/classifier.json");
const EXAMPLE_OPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ops");

static LEAST: LazyLock<Compiler> =
    LazyLock::new(|| Compiler::new(Target::minimum()).unwrap().with_ops(EXAMPLE_OPS).unwrap());

fn seeds(folder: &str, extensions: &[&str]) -> Vec<Vec<u8>> {
    files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), extensions)
}

/// Builds the model's graph. Kernels cost far more, so only some inputs get them.
fn compile(bytes: &[u8]) -> Result<()> {
    let (model, luck) = (Model::from_bytes(bytes)?, blake3::hash(bytes).as_bytes()[0]);
    let options = Options::new().precision(if luck % 2 == 0 { Precision::Original } else { Precision::F16 });
    LEAST.graph(&model, &Bindings::default(), &options)?;
    if luck < 64 { LEAST.compile(&model, &options).map(drop) } else { Ok(()) }
}

/// An op's example, as a JSON graph with all of the op's attributes that have values.
fn example(op: &Op) -> Option<Vec<u8>> {
    let example = op.example().unwrap()?;
    let (mut inputs, mut constants, mut names) = (Map::new(), Map::new(), Vec::new());
    for (position, operand) in example.inputs.iter().enumerate() {
        names.push(if operand.is_some() { format!("x{position}") } else { String::new() });
        match operand {
            Some(ExampleInput::Given(ty)) => inputs.insert(names[position].clone(), json!(ty)),
            Some(ExampleInput::Known(tensor)) => {
                constants.insert(names[position].clone(), json!({ "type": tensor.ty(), "values": tensor.to_f64() }))
            }
            None => None,
        };
    }
    let attrs = op.complete_attrs(example.attrs).unwrap();
    let attrs: Map<String, Value> = attrs.iter().map(|(name, attr)| (name.clone(), json!(attr.to_value()))).collect();
    let outputs: Vec<String> = (0..example.outputs).map(|position| format!("y{position}")).collect();
    let node = json!({ "op": op.name, "inputs": names, "outputs": outputs, "attrs": attrs });
    Some(json!({ "inputs": inputs, "constants": constants, "nodes": [node], "outputs": outputs }).to_string().into())
}

#[test]
fn json_graphs() {
    let examples =
        LEAST.ops.iter().filter(|op| !op.is_elementwise() || op.attrs.len() > 1).filter_map(|op| example(op));
    fuzz("json", &["json"], [DEMO.to_vec()].into_iter().chain(examples).collect(), compile);
}

#[test]
fn onnx_models() {
    let first = include_bytes!("../../../examples/custom_ops.onnx").to_vec();
    fuzz("onnx", &["onnx"], [vec![first], seeds("tests/fixtures/files", &["onnx"])].concat(), compile);
}

#[test]
fn op_entries() {
    let folder = tempfile::tempdir().unwrap();
    for entry in walkdir::WalkDir::new(EXAMPLE_OPS).into_iter().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "comp") {
            fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
        }
    }
    let corpus = [seeds("examples/ops", &["def"]), seeds("templates/elementwise", &["def"])].concat();
    fuzz("ops", &["def"], corpus, |bytes| {
        fs::write(folder.path().join("ops.def"), bytes).unwrap();
        let compiler = Compiler::new(Target::minimum())?.with_ops(folder.path())?;
        let added: Vec<_> = compiler.ops.iter().filter(|op| !op.origin.is_built_in).collect();
        let example = added.get(bytes.len() % added.len().max(1)).map(|op| op.example_model()).transpose()?.flatten();
        example.map_or(Ok(()), |model| compiler.compile(&model, &Options::new()).map(drop))
    });
}

/// The index is what is mutated, and its checksum is made right, so that the checker is reached.
#[test]
fn modules() {
    fuzz_index("module", include_bytes!("../../../tests/fixtures/modules/v1.ksm"));
}

#[test]
fn modules_with_free_sizes() {
    let mut module = Module::from_bytes(include_bytes!("../../../tests/fixtures/modules/v2.ksm")).unwrap();
    module.programs[0].functions.clear();
    fuzz_index("free_module", &module.to_bytes());
}

fn fuzz_index(name: &str, file: &[u8]) {
    let index = std::cell::RefCell::default();
    with_index(file, |text| index.replace(text.to_owned()));
    fuzz(name, &[], vec![index.into_inner().into_bytes()], |index| {
        let module = Module::from_bytes(with_index(file, |_| String::from_utf8_lossy(index).into_owned()))?;
        module.programs.iter().for_each(|program| drop(Target::minimum().lacks(&program.needs)));
        Module::from_bytes(module.to_bytes()).unwrap();
        plan_other_sizes(&module);
        crate::plan::verify(&module)
    });
}

/// Any of this may fail, but must not panic.
fn plan_other_sizes(module: &Module) {
    let (weight_lens, target) = (module.weight_lens(), Target::minimum());
    let checker = Checker { kernels: &module.kernels, weight_lens: &weight_lens, limits: &target.limits };
    for signature in module.free_functions() {
        drop(signature.to_string());
        for variant in &signature.0.variants {
            drop(variant.conditions());
            let Ok(mut planner) = VariantPlanner::new(variant, &checker) else { continue };
            for size in [1, 65, 100_000, 1 << 31, i64::MAX] {
                let (values, scratch) = (variant.sizes.evaluate(&vec![size; variant.symbols.len()]), [1 << 20]);
                drop(planner.refit(variant, &values, &checker, &scratch));
                drop(planner.instance(variant, &values, &checker, &scratch));
            }
        }
    }
}

fn use_spirv(words: &[u32]) -> Result<()> {
    _ = (spirv::strip_names(words), spirv::split_by_kind(words), spirv::split_by_entry(words));
    _ = (spirv::link(&[("a", words), ("b", words)]), spirv::disassemble(words));
    _ = Target::minimum().check(&spirv::reflect(words)?);
    Ok(())
}

#[test]
fn spirv_modules() {
    let assemble = |text: Vec<u8>| spirv::to_bytes(&spirv::assemble(str::from_utf8(&text).unwrap()).unwrap());
    let corpus = seeds("tests/fixtures/spirv", &["spvasm"]).into_iter().map(assemble).collect();
    fuzz("spirv", &["spv"], corpus, |bytes| use_spirv(&spirv::from_bytes(bytes)?));
}

#[test]
fn spirv_text() {
    let corpus = seeds("tests/fixtures/spirv", &["spvasm"]);
    fuzz("spvasm", &["spvasm"], corpus, |bytes| use_spirv(&spirv::assemble(&String::from_utf8_lossy(bytes))?));
}

#[test]
fn tensor_files() {
    let extensions = ["npy", "npz", "pb"];
    fuzz("tensor", &extensions, seeds("tests/fixtures/files", &extensions), |bytes| match npz::is_archive(bytes) {
        true => npz::from_bytes(bytes).map(drop),
        false => Tensor::from_file_bytes(Bytes::copy_from_slice(bytes)).map(drop),
    });
}

#[test]
fn target_files() {
    let model = Model::from_bytes(DEMO).unwrap();
    fuzz("target", &[], seeds("src/target/presets", &["json"]), |bytes| {
        let target = Description::from_json(&String::from_utf8_lossy(bytes))?.target;
        if blake3::hash(bytes).as_bytes()[0] < 16 {
            Compiler::new(target)?.compile(&model, &Options::new().precision(Precision::F16))?;
        }
        Ok(())
    });
}

#[test]
fn tuning_files() {
    let (model, folder) = (Model::from_bytes(DEMO).unwrap(), tempfile::tempdir().unwrap());
    let (path, options, tuning) = (folder.path().join("tuning"), Options::new(), Mutex::new(Tuning::default()));
    let note = |problem: &Problem| {
        tuning.lock().unwrap().insert(problem.entry(&problem.default_choice()?));
        Ok(None)
    };
    let graph = LEAST.graph(&model, &Bindings::default(), &options).unwrap();
    LEAST.function(graph, "main".into(), &options, Some(&note), &mut Store::default(), &mut Dump::default()).unwrap();
    tuning.into_inner().unwrap().save(&path).unwrap();
    fuzz("tuning", &["tuning"], vec![fs::read(&path).unwrap()], |bytes| {
        fs::write(&path, bytes).unwrap();
        let tuning = Tuning::open(&path)?;
        let damage = tuning.warnings().first().cloned();
        let compiled = LEAST.compile(&model, &Options::new().tuning(tuning))?;
        // A warning is an outcome to tell apart, as a refusal is.
        compiled.warnings().first().or(damage.as_ref()).map_or(Ok(()), |warning| Err(error!(Invalid, "{warning}")))
    });
}
