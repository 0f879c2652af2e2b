//! Runs what is in examples/ and in the manual's pages on ops.

#[path = "../../../examples/compile_shader.rs"]
mod compile_shader;
#[path = "../../../examples/custom_ops.rs"]
mod custom_ops;

use std::{collections::BTreeSet, fs, path::Path};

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
    for page in ["tutorial", "ops-def", "templates", "expressions", "cookbook"] {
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
    let supplied = templates(true).replace("{{ m }}", "x");
    let supplied = ["word", "pair", "quad"].map(|unit| supplied.replace("{{ unit[0] }}", unit)).concat();
    library_names(&page).filter(|name| !name.ends_with("TYPE")).for_each(|name| assert_holds(&supplied, name));
}

#[test]
fn the_manual_has_whatever_built_in_kernels_call() {
    let (page, kernels) = (fs::read_to_string("docs/templates.md").unwrap(), templates(false));
    let is_documented = |name: &str| {
        // One that is for each type is there as `ks_to_TYPE`, and one that is for each operand as `ks_x_locate`.
        let (stem, operation) = (name.rsplit_once('_').unwrap().0, name[3..].split_once('_').unwrap_or_default().1);
        let forms = [name.to_owned(), format!("{stem}_TYPE"), format!("ks_x_{operation}")];
        forms.iter().any(|form| library_names(&page).any(|known| known == form))
    };
    let missing = BTreeSet::from_iter(library_names(&kernels).filter(|name| !is_documented(name)));
    assert!(missing.is_empty(), "docs/templates.md lacks {missing:?}");
}

/// The text of the templates that the generator supplies, or of all the others.
fn templates(are_supplied: bool) -> String {
    let paths = WalkDir::new("templates").into_iter().map(|entry| entry.unwrap().into_path());
    let is_supplied = |path: &Path| path.starts_with("templates/lib") || path.starts_with("templates/generated");
    let is_text = |path: &Path| path.extension().is_some_and(|end| end != "npz");
    let chosen = paths.filter(|path| is_text(path) && is_supplied(path) == are_supplied);
    chosen.map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn library_names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|next: char| !next.is_alphanumeric() && next != '_');
    words.filter(|word| !word.ends_with('_') && word.to_lowercase().starts_with("ks_"))
}

fn copy_examples(home: &Path) {
    for entry in WalkDir::new("examples").into_iter().map(Result::unwrap) {
        match entry.file_type().is_dir() {
            true => fs::create_dir_all(home.join(entry.path())).unwrap(),
            false => drop(fs::copy(entry.path(), home.join(entry.path())).unwrap()),
        }
    }
}
