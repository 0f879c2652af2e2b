//! Runs what is in examples/ and in the manual's pages on ops.

#[path = "../../../examples/compile_shader.rs"]
mod compile_shader;
#[path = "../../../examples/custom_ops.rs"]
mod custom_ops;

use std::{fs, path::Path};

use walkdir::WalkDir;

use super::{assert_holds, folder, said, write};

#[test]
fn the_rust_examples_run() {
    compile_shader::main().unwrap();
    custom_ops::main().unwrap();
}

#[test]
fn each_example_op_is_under_sixty_lines() {
    for op in ["add_rms_norm", "histogram"] {
        let files = fs::read_dir(Path::new("examples/ops").join(op)).unwrap().map(|entry| entry.unwrap().path());
        let texts = files.filter(|path| path.extension().is_some_and(|end| end != "npz")).map(fs::read_to_string);
        assert!((1..60).contains(&texts.map(|text| text.unwrap().lines().count()).sum::<usize>()), "{op}");
    }
}

#[test]
fn the_example_ops_run_in_an_onnx_model_where_they_match_and_fuse() {
    let home = folder(&[]);
    copy_examples(home.path());
    let verify =
        "verify examples/custom_ops.onnx -i examples/custom_ops.inputs.npz --expect examples/custom_ops.expected.npz";
    assert_holds(&said(&home, verify, 1), "--ops DIR adds more");
    said(&home, &format!("{verify} --ops examples/ops"), 0);
    said(&home, "gen examples/custom_ops.onnx --ops examples/ops --target vulkan1.1 --dump-asm -o least.ksm", 0);
    said(&home, &verify.replace("examples/custom_ops.onnx", "least.ksm"), 0);
    let plan = fs::read_to_string(home.path().join("dump/plan.txt")).unwrap();
    assert_holds(&plan, "matched acme.AddRmsNorm eps=0.001 for \"total\" (Add), \"square\" (Pow)");
    assert_holds(&plan, "nodes: \"product\" (MatMul), \"hidden\" (acme.SquaredRelu)\n");
    assert_holds(&plan, "nodes: \"normed\" (acme.AddRmsNorm), \"update\" (Tanh)\n");
    assert_eq!(plan.matches("\ndispatch ").count(), 5, "{plan}");
}

/// A block whose first line is a comment that names a file is written to it. Each command is run, short of
/// `--watch`, and must succeed. The lines of a `text` block must be in what was last printed, or in the last plan.
#[test]
fn the_manual_works() {
    for page in ["tutorial", "ops-def", "templates", "expressions"] {
        let (home, text) = (folder(&[]), fs::read_to_string(format!("docs/{page}.md")).unwrap());
        copy_examples(home.path());
        let mut printed = String::new();
        for (language, block) in text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
            let (first, rest) = block.split_once('\n').unwrap();
            match language {
                "toml" | "glsl" => write(&home.path().join(first.split_once(' ').unwrap().1), rest),
                "sh" => {
                    let commands =
                        block.lines().map(|line| line.strip_prefix("kernsmith ").unwrap().replace("--watch", ""));
                    printed = commands.map(|words| said(&home, &words, 0)).collect();
                    printed += &fs::read_to_string(home.path().join("dump/plan.txt")).unwrap_or_default();
                }
                "text" => block.lines().flat_map(|line| line.split("..")).for_each(|part| assert_holds(&printed, part)),
                "rust" => {
                    let example = fs::read_to_string("examples/compile_shader.rs").unwrap();
                    block.lines().for_each(|line| assert_holds(&example, line));
                }
                _ => panic!("nothing tests a block of {language:?} in {page}"),
            }
        }
        assert_holds(&printed, " ");
    }
}

#[test]
fn the_manual_names_every_key_and_only_functions_that_exist() {
    let page = fs::read_to_string("docs/ops-def.md").unwrap();
    // A mistake that is near no key makes the parser list them all.
    for table in ["[A]", "[A.check]", "[A.outputs.y]", "[[A.kernels]]", "[[A.kernels]]\n[[A.kernels.passes]]"] {
        let refusal = said(folder(&[("ops.def", &format!("{table}\nqqqqqqqqqqqq = 1"))]), "op list --ops .", 1);
        let keys = refusal.split_once("expected one of").unwrap().1.split('`').skip(1).step_by(2);
        keys.for_each(|key| assert_holds(&page, &format!("`{key}`")));
    }
    let page = fs::read_to_string("docs/templates.md").unwrap();
    let library: String =
        fs::read_dir("templates/lib").unwrap().map(|f| fs::read_to_string(f.unwrap().path()).unwrap()).collect();
    let named = page.split(|next: char| !next.is_alphanumeric() && next != '_');
    named
        .filter(|word| word.len() > 3 && word.starts_with("ks_") && !word.ends_with("TYPE"))
        .for_each(|name| assert_holds(&library, name));
}

fn copy_examples(home: &Path) {
    for entry in WalkDir::new("examples").into_iter().map(Result::unwrap) {
        match entry.file_type().is_dir() {
            true => fs::create_dir_all(home.join(entry.path())).unwrap(),
            false => drop(fs::copy(entry.path(), home.join(entry.path())).unwrap()),
        }
    }
}
