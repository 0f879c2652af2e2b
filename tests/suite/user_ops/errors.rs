//! The text of each kind of mistake in an op folder.

use std::time::{Duration, Instant};

use kernsmith::{Compiler, ErrorKind, Options, Target};
use serde_json::json;

use super::{ENTRY, KERNEL, REFERENCE, folder};
use crate::harness::model;

/// What generating `acme.Twice` from these files reports, with the folder's own path left out.
fn outcome(files: &[(&str, &str)]) -> Result<(), (ErrorKind, String)> {
    let home = folder(files);
    let node = json!({ "op": "acme.Twice", "inputs": ["x"], "outputs": ["y"] });
    let graph = model(&json!({ "inputs": { "x": "f32[4,16]" }, "nodes": [node], "outputs": ["y"] }));
    let compiled = Compiler::new(Target::minimum()).and_then(|compiler| compiler.with_ops(&home));
    let path = home.path().display().to_string();
    let compiled = compiled.and_then(|compiler| compiler.compile(&graph, &Options::new()));
    compiled.map(drop).map_err(|error| (error.kind(), error.to_string().replace(&path, "ops")))
}

fn told(title: &str, files: &[(&str, &str)]) -> String {
    let (kind, text) = outcome(files).expect_err(title);
    format!("# {title} ({kind:?})\n{text}\n\n")
}

/// The errors that follow when each first text becomes the second, in the entry or else in the kernel.
fn mistakes(changes: &[(&str, &str)]) -> String {
    let entry = [ENTRY, REFERENCE].concat();
    let tell = |&(right, wrong): &(&str, &str)| {
        let (entry, kernel) = match entry.contains(right) {
            true => (entry.replacen(right, wrong, 1), KERNEL.to_owned()),
            false => (entry.clone(), KERNEL.replacen(right, wrong, 1)),
        };
        told(&format!("{wrong:?}"), &[("ops.def", &entry), ("twice.comp", &kernel)])
    };
    changes.iter().map(tell).collect()
}

#[test]
fn toml() {
    let texts = mistakes(&[
        (r#""x.shape[-1]""#, r#""x.shape[-1]"#),
        ("sizes.COLS", "size.COLS"),
        ("template =", "tempalte ="),
        ("twice.comp", "twise.comp"),
        (r#".comp" }"#, r#".comp", needs = ["subgroup_arithmetics"] }"#),
        (r#".comp" }"#, r#".comp", inline = ["xx"] }"#),
        ("x.shape[-1]", "x.shap[-1]"),
        ("x.shape[-1]", "x.shape[-1] +"),
        ("x.shape[-1]", "x.shape[2]"),
        (r#"shape = "x.shape""#, r#"shape = "x.len""#),
        ("{ x =", "{ X ="),
        (r#""Add""#, r#""Adds""#),
        ("nodes =", "mach = true\nnodes ="),
        (r#"inputs = ["x"]"#, r#"inputs = ["x", "gain"]"#),
    ]);
    insta::assert_snapshot!(texts);
}

#[test]
fn tera() {
    let texts = mistakes(&[
        ("2.0", "{{ 2.0 + }}"),
        ("2.0", "{{ COLLS }}"),
        ("2.0", "{{ x.lenn }}"),
        ("2.0", "{{ x.shap[0] }}"),
        ("2.0", "{{ COLS | ceil_dvi(by=2) }}"),
        ("2.0", "{% if COLLS %}2.0{% endif %}"),
        ("2.0", "{% if COLS > 99 %}1.0{% elif target.has.float61 %}2.0{% endif %}"),
        ("2.0", "{% if COLS.multiple_off > 1 %}2.0{% endif %}"),
        ("2.0", "{% if x.shap[0] %}2.0{% endif %}"),
        ("2.0", "{% if COLS > 1 %}2.0"),
    ]);
    insta::assert_snapshot!(texts);
}

#[test]
fn glsl() {
    let included = KERNEL.replace("void main", "{% include \"parts/half.glsl\" %}\nvoid main");
    let part = "{# Two lines\n   of comment. #}\nfloat halved(float a) {\n    return a / two;\n}\n";
    let expr = "[\"acme.Twice\"]\nexpr = \"x + xx\"\n";
    let texts =
        mistakes(&[
            ("load_x(i)", "lod_x(i)"),
            ("load_x(i)", "ks_tahn(load_x(i))"),
            ("y_LEN", "y_LENN"),
            ("2.0 *", "{{ x.glsl }}(2.0) * *"),
            ("    uint i", "{% for k in range(end=3) %}\n    // {{ k }}\n{% endfor %}\n    vec9 i"),
        ]) + &told("in an include", &[("ops.def", ENTRY), ("twice.comp", &included), ("parts/half.glsl", part)])
            + &told("in an expr", &[("ops.def", expr)]);
    insta::assert_snapshot!(texts);
}

#[test]
fn misuse() {
    let plain = "#version 450\nlayout(binding = 0) buffer X { float x[]; };\n\
                 layout(binding = 1) buffer Y { float y[]; };\n\
                 void main() { y[0] = x[0]++; }\n";
    let texts = mistakes(&[
        ("store_y(i, 2.0 * load_x(i));", "store_y(i, 1.0); store_x(i, 1.0);"),
        ("store_y(i, 2.0 * load_x(i));", "load_x(i);"),
        ("= 64", "= 512"),
        ("void main() {", "shared float big[8192];\nvoid main() { big[0] = 1.0;"),
        ("2.0 * load_x(i)", "float(2.0lf * load_x(i))"),
        ("2.0 * load_x(i)", "subgroupAdd(load_x(i))"),
        (r#".comp" }"#, r#".comp", needs = ["float16"] }"#),
    ]) + &told("own bindings", &[("ops.def", ENTRY), ("twice.comp", plain)])
        + &told("an entry that nothing reads", &[("twice.def", ENTRY), ("twice.comp", KERNEL)]);
    insta::assert_snapshot!(texts);
}

#[test]
fn runaways() {
    let start = Instant::now();
    let include = |level: usize| format!("{{% include \"{level}.glsl\" %}}").repeat(8);
    let mut tree: Vec<_> = (0..12).map(|level| (format!("{level}.glsl"), include(level + 1))).collect();
    tree.extend([("12.glsl", ""), ("ops.def", ENTRY), ("twice.comp", &include(0))].map(|(a, b)| (a.into(), b.into())));
    let tree: Vec<(&str, &str)> = tree.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let texts = mistakes(&[
        ("2.0", "{% for k in range(end=10000000000) %}{% endfor %}"),
        (
            "2.0",
            "{% set r = range(end=9000) %}{% for a in r %}{% for b in r %}{% for c in r %}\
             {% endfor %}{% endfor %}{% endfor %}",
        ),
        ("2.0", "{% set r = range(end=9000) %}{{ [[b for b in r] | length for a in r] | length }}"),
        ("2.0", "{% set s = 'a' %}{% for k in range(end=99) %}{% set_global s = s ~ s %}{% endfor %}"),
        ("2.0", "{% component again() %}{{ <again /> }}{% endcomponent %}{{ <again /> }}"),
        ("2.0", "{% include \"twice.comp\" %}"),
    ]) + told("includes that multiply", &tree).lines().take(2).collect::<Vec<_>>().join("\n").as_str();
    insta::assert_snapshot!(texts);
    assert!(start.elapsed() < Duration::from_secs(60), "seven runaways took {:?}", start.elapsed());
}

#[test]
fn includes_stay_in_the_op_folders() {
    let texts = mistakes(&[
        ("2.0", "{% include \"../outside.glsl\" %}"),
        ("2.0", "{% include \"/outside.glsl\" %}"),
        ("void main", "#include \"../outside.glsl\"\nvoid main"),
        ("[\"acme.Twice\"]", "include = [\"../outside.def\"]\n[\"acme.Twice\"]"),
        ("twice.comp", "../twice.comp"),
    ]);
    insta::assert_snapshot!(texts);
    #[cfg(unix)]
    {
        let home = folder(&[("ops/ops.def", ENTRY), ("outside.comp", KERNEL)]);
        std::os::unix::fs::symlink("../outside.comp", home.path().join("ops/twice.comp")).unwrap();
        let refused = Compiler::new(Target::minimum()).unwrap().with_ops(home.path().join("ops")).err().unwrap();
        super::assert_holds(&refused.to_string(), "twice.comp is a link out of the op folder");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for kernel in [KERNEL, &KERNEL.replace("load_x", "lod_x")] {
        let want = outcome(&[("a b/ops.def", ENTRY), ("a b/twice.comp", kernel)]);
        assert_eq!(outcome(&[("a b/ops.def", &windows(ENTRY)), ("a b/twice.comp", &windows(kernel))]), want);
        assert_eq!(want.is_ok(), kernel == KERNEL);
    }
}
