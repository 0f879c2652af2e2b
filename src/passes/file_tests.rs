//! Runs each pass on the files in its folder of `tests/passes`. None of this needs shaderc or a device.
//!
//! A file holds a graph, the line [`RESULT`], and what the pass makes of the graph. `UPDATE_EXPECT=1` writes that part
//! anew. Comments before the graph may set the context:
//!
//! | comment | meaning |
//! |---|---|
//! | `// target: NAME` | A preset. By default, the least device. |
//! | `// binding: BYTES` | The target's limit on a binding. |
//! | `// ops: FOLDER` | An op folder beside the file. |
//! | `// keep-f32: PATTERN` | As the option. |

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{LEGALISE, OPTIMISE, Pass, PassContext};
use crate::{Target, build::built_in_ops, ir::Graph, ops::Ops};

const RESULT: &str = "// result\n";

fn context<'a>(ops: &'a Ops, target: &'a Target, keep_f32: &'a [String]) -> PassContext<'a> {
    PassContext { ops, target, halves: true, keep_f32, fuses: true, pushes_sizes: false, chooser: None }
}

fn result_of(pass: &Pass, input: &str, folder: &Path) -> String {
    let setting = |name: &str| input.lines().find_map(|line| line.strip_prefix(&format!("// {name}: ")));
    let mut target = setting("target").map_or_else(Target::minimum, |name| Target::preset(name).unwrap());
    if let Some(bytes) = setting("binding") {
        target.limits.storage_buffer_bytes = bytes.parse().unwrap();
    }
    let mut ops = Ops::clone(&built_in_ops().unwrap());
    if let Some(name) = setting("ops") {
        ops.add_folder(&folder.join(name)).unwrap();
    }
    let keep_f32 = Vec::from_iter(setting("keep-f32").map(str::to_owned));
    let graph = Graph::parse(input, &ops);
    graph.verify().unwrap();
    let graph = (pass.run)(graph, &context(&ops, &target, &keep_f32)).unwrap();
    graph.verify().unwrap();
    graph.to_string()
}

#[test]
fn each_pass_gives_what_its_files_say() {
    let mut failures = String::new();
    for pass in OPTIMISE.iter().chain(LEGALISE) {
        let folder = Path::new("tests/passes").join(pass.name);
        let paths = fs::read_dir(&folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        let files: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|end| end == "ir")).collect();
        assert!(!files.is_empty(), "{} holds no test", folder.display());
        for path in files {
            let text = fs::read_to_string(&path).unwrap();
            let (input, expected) = text.split_once(RESULT).unwrap_or((&text, ""));
            let result = result_of(pass, input, &folder);
            if result != expected && std::env::var_os("UPDATE_EXPECT").is_some() {
                fs::write(&path, format!("{}\n\n{RESULT}{result}", input.trim_end())).unwrap();
            } else if result != expected {
                failures += &format!("{} gives:\n{result}\n", path.display());
            }
        }
    }
    assert!(failures.is_empty(), "{failures}If that is right, run this test with UPDATE_EXPECT=1.");
}

const SOUND: &str = r#"%x: f32[2,3] = input
%i: i64[2,3] = input
%x.1: f32[3,2] = view %x strides [1, 3]
%"a/b": f32[3,2] = Neg(%x.1)
%half: f32[] = constant [0.5]
%half.1: f32[3,2] = view %half strides [0, 0]
%y: f32[3,2] = Mul(%"a/b", %half.1) from "scale" Gemm
%z: f32[3,2] = ks.Softmax(%y) log=1
output "z" = %z
"#;

#[test]
fn a_graph_is_printed_as_it_was_read() {
    assert_eq!(Graph::parse(SOUND, &built_in_ops().unwrap()).to_string(), SOUND);
}

/// A pass that does `damage` to the operation at `position`.
#[cfg(debug_assertions)]
macro_rules! broken {
    ($position:expr, $damage:expr) => {
        |graph, context| {
            let (mut positions, damage) = (0.., $damage as fn(&mut crate::build::Builder, &mut crate::ir::Operation));
            rewrite(graph, context.ops, |b, operation| {
                if positions.next() == Some($position) {
                    damage(b, operation);
                }
                Ok(None)
            })
        }
    };
}

#[test]
#[cfg(debug_assertions)]
fn the_verifier_catches_a_broken_pass() {
    use super::{rewrite, run};
    use crate::{
        ErrorKind, Result,
        ir::{Def, View},
    };

    type Broken = fn(Graph, &PassContext) -> Result<Graph>;
    let passes: [(Broken, &str); 9] = [
        (
            |mut graph, _| {
                graph.operations.swap(0, 1);
                Ok(graph)
            },
            r#"node "scale" (Gemm): it reads "a/b", which is not defined there"#,
        ),
        (
            |mut graph, _| {
                graph.operations.push(graph.operations[0].clone());
                Ok(graph)
            },
            r#""a/b" is defined twice"#,
        ),
        (broken!(1, |b, operation| operation.inputs[1] = Some(b.inputs[0])), "its inputs differ in shape"),
        (broken!(1, |_, operation| operation.inputs[1] = None), "input 1 (`b`) is missing"),
        (broken!(2, |b, operation| operation.inputs[0] = Some(b.inputs[1])), "is i64, and the op takes float"),
        (broken!(2, |b, operation| operation.inputs[0] = Some(b.inputs[0])), "a result is f32[3,2], not f32[2,3]"),
        (broken!(2, |_, operation| operation.attrs.clear()), "an attribute lacks its default"),
        (broken!(0, |b, operation| operation.op = b.ops.find("Identity").unwrap().clone()), "in terms of other ops"),
        (
            broken!(0, |b, operation| {
                let (ty, mut access) = (b[operation.outputs[0]].ty.clone(), b.access(b.inputs[0]));
                access.view = View::new(&[6], &[1], 1);
                operation.inputs[0] = Some(b.graph.add_value("".into(), ty, Def::View(access)));
            }),
            r#"f32[3,2] is no view of "x""#,
        ),
    ];
    let (ops, target) = (built_in_ops().unwrap(), Target::minimum());
    for (pass, complaint) in passes {
        let pass = Pass { name: "broken", run: pass, is_wanted: |_| true };
        let error = run(&[pass], Graph::parse(SOUND, &ops), &context(&ops, &target, &[]), |_, _| ()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal, "{error}");
        let text = error.to_string();
        assert!(text.starts_with("after the pass broken: ") && text.contains(complaint), "{text}");
    }
}

#[test]
fn the_verifier_lets_only_written_columns_be_read() {
    let reading = |offset: usize| {
        let text = format!(
            r#"%x: f32[2,8] = input
            %y: f32[2,16] = assembled
            %left: f32[2,8] = view %y strides [16, 1]
            %left = Copy(%x)
            %read: f32[2,8] = view %y strides [16, 1] offset {offset}
            %z: f32[2,8] = Neg(%read)
            %right: f32[2,8] = view %y strides [16, 1] offset 8
            %right = Copy(%z)
            output "y" = %y"#
        );
        Graph::parse(&text, &built_in_ops().unwrap()).verify()
    };
    reading(0).unwrap();
    assert!(reading(1).unwrap_err().to_string().contains(r#"it reads "y", which is not defined there"#));
}
