//! The compiler's own speed: `cargo bench --bench compiler`. It needs no device.

use criterion::Criterion;
use kernsmith::{Compiler, DType::F32, Model, Node, Options, Precision, Target};
use serde_json::json;

fn compiler(target: &str) -> Compiler {
    Compiler::new(Target::preset(target).unwrap()).unwrap()
}

fn shaders(criterion: &mut Criterion) {
    let node = Node::new("scale").input("x", F32, [4, 33]).output("y", F32, [4, 33]);
    let (template, context) = (include_str!("../examples/scale.comp"), json!({ "gain": 0.5 }));
    let compile = |compiler: &Compiler| compiler.compile_shader(&node, template, &context).unwrap();
    criterion.bench_function("shader, new", |bencher| bencher.iter(|| compile(&compiler("vulkan1.1"))));
    let kept = compiler("vulkan1.1");
    criterion.bench_function("shader, cached", |bencher| bencher.iter(|| compile(&kept)));
}

fn models(criterion: &mut Criterion) {
    let open = || Model::open("examples/classifier.json").unwrap();
    criterion.bench_function("import", |bencher| bencher.iter(open));
    let (model, options) = (open(), Options::new().precision(Precision::F16));
    for target in ["vulkan1.1", "nvidia"] {
        let compile = |compiler: &Compiler| compiler.compile(&model, &options).unwrap();
        criterion
            .bench_function(&format!("model for {target}, new"), |bencher| bencher.iter(|| compile(&compiler(target))));
        let kept = compiler(target);
        criterion.bench_function(&format!("model for {target}, cached"), |bencher| bencher.iter(|| compile(&kept)));
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    shaders(&mut criterion);
    models(&mut criterion);
    criterion.final_summary();
}
