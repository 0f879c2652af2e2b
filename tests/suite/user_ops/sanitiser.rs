//! The sanitiser, through `op check` and `--debug`.

use kernsmith::{Tensor, npz};
use tempfile::TempDir;

use super::{assert_holds, folder, said};

/// It copies `x` to `y` in two workgroups. The code that is tried stands on line 7.
const FRAME: &str = "layout(local_size_x = 32) in;
shared float part[32], tile[4][8];
shared uint flag; shared vec4 quads[32]; shared mat2 turn; float total;
void wait() { barrier(); }
void main() {
    uint t = gl_LocalInvocationIndex, i = THREAD_INDEX; float v = load_x(i);
    CODE
    store_y(i, v);
}";

const PLAIN: &str = "#version 450
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float xs[]; };
layout(binding = 1) buffer Y { float ys[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    ys[i] = xs[i]; CODE
}";

/// A folder with an op `t.K0`, `t.K1`.. for each kernel.
fn ops(kernels: &[String]) -> TempDir {
    let entry = |k| {
        format!(
            "[\"t.K{k}\"]\noutputs.y = {{ shape = \"x.shape\", type = \"x.type\" }}\nexample = {{ x = \"f32[64]\" }}\n\
             kernels = [{{ template = \"k{k}.comp\", groups = \"x.len // 32\" }}]\n"
        )
    };
    let mut files = vec![("ops/ops.def".to_owned(), (0..kernels.len()).map(entry).collect::<String>())];
    files.extend(kernels.iter().enumerate().map(|(k, kernel)| (format!("ops/k{k}.comp"), kernel.clone())));
    folder(&Vec::from_iter(files.iter().map(|(name, text)| (name.as_str(), text.as_str()))))
}

#[test]
fn each_mistake_is_reported_with_its_line_thread_and_index() {
    let mistakes = [
        (FRAME, "load_x(i + 1u);", "thread 31 of workgroup 1 calls `load_x` with 64, outside 0..64"),
        (FRAME, "load4_x(i);", "thread 1 of workgroup 0 calls `load4_x` with 1, which is no multiple of 4"),
        (FRAME, "y_data[y_OFFSET + i - 1u] = v;", "thread 0 of workgroup 0 indexes `y_data` with -1"),
        (FRAME, "tile[0][t] = v;", "thread 8 of workgroup 0 indexes `tile` with 8, outside 0..8"),
        (FRAME, "float own[4]; own[t] = v;", "thread 4 of workgroup 0 indexes `own` with 4, outside 0..4"),
        (FRAME, "part[t] = v; v += 0.0 * part[t ^ 1u];", "a race on shared memory"),
        (FRAME, "part[t] = v; subgroupMemoryBarrier(); v += 0.0 * part[t ^ 1u];", "a race on shared memory"),
        (FRAME, "flag = t;", "writes `flag`"),
        (FRAME, "if (t == 0u) flag = 0u; atomicAdd(flag, 1u);", "atomically updates `flag`"),
        (
            FRAME,
            "if (t < 31u) part[t] = v; barrier(); v += 0.0 * part[t];",
            "thread 31 of workgroup 0 reads `part[31]`",
        ),
        (FRAME, "if (t < 5u) barrier();", "and thread 5 ends without it"),
        (FRAME, "if (t < 16u) wait(); else wait();", "while thread 16 waits at"),
        (FRAME, "if (i == 40u) store_y(3u, load_x(3u));", "thread 8 of workgroup 1 writes `y[3]`"),
        (FRAME, "vec4 four = vec4(v); v = four[t];", "outside 0..4"),
        (FRAME, "turn = mat2(v);", "writes `turn`"),
        (FRAME, "quads[t].xy = vec2(v); v += 0.0 * dot(quads[t].yz, vec2(1.0));", "reads `quads[0]`"),
        (FRAME, "if (t == 0u) flag = 0u; barrier(); atomicCompSwap(flag, 0u, 1u); v *= float(flag);", "reads `flag`"),
        (FRAME, "uint none = 0u; if (t == 0u) flag = 1u; v *= float(t == 1u ? flag : none);", "reads `flag`"),
        (FRAME, "v += 0.0 * load_y(i ^ 1u);", "a race on an output"),
        (FRAME, "if (i == 40u) v += 0.0 * load_y(3u); barrier();", "and in the same dispatch, thread 3 of workgroup 0"),
        (FRAME, "if (i == 1u) atomic_add_y(0u, 0.0);", "atomically updates `y[0]`"),
        (FRAME, "float sum; sum += v; v = sum;", "it may be\n      `sum` at"),
        (FRAME, "float own[2]; own[0] = v; v += own[t % 2u];", "`own` at"),
        (FRAME, "uint skip; if (t > 0u) skip = 0u; v += float(skip);", "`skip` at"),
        (FRAME, "total += v; v = total;", "`total` at"),
        (PLAIN, "if (ys[i ^ 1u] == 7.0) ys[i] = 7.0;", "a race on an output"),
        (PLAIN, "ys[i + 32u] = 0.0;", "thread 0 of workgroup 1 indexes `ys` with 64, outside 0..64"),
        (PLAIN, "ys[i / 2u] = xs[i / 2u];", "an element is stored by two threads"),
    ];
    let home = ops(&mistakes.map(|(frame, code, _)| frame.replace("CODE", code)));
    let checked = said(&home, "op check --ops ops --shape x=64", 1);
    for (k, (_, _, words)) in mistakes.iter().enumerate() {
        let (_, report) = checked.split_once(&format!("t.K{k}: FAILED")).expect(&checked);
        let report = report.split("\nt.K").next().unwrap();
        assert_holds(report, words);
        assert_holds(report, &format!("k{k}.comp:7: "));
    }
}

#[test]
fn kernels_that_only_look_wrong_pass() {
    let harmless = [
        "part[t] = v; subgroupBarrier(); v += 0.0 * part[t ^ 1u]; subgroupBarrier(); part[t] = 0.0;",
        "if (t == 0u) flag = 0u; barrier(); atomicAdd(flag, 1u); wait(); v += float(flag - 32u);",
        "if (t == 0u) flag = 0u; barrier(); if (t % 2u == 0u) flag = 1u; barrier(); v *= float(flag);",
        "flag = 1u; v *= float(flag);",
        "if (GROUP_INDEX == 1u) barrier(); v += i < 63u ? 0.0 * load_x(i + 1u) : 0.0;",
        "store_y(i ^ 1u, v); memoryBarrierBuffer(); barrier();",
        "store_y(i, v); memoryBarrierBuffer(); barrier(); v = load_y(i ^ 1u); barrier();",
        "quads[t].xy = vec2(v, 1.0); barrier(); v = dot(quads[t ^ 1u].xy, vec2(1.0));",
        "if (t == 0u) flag = 1u; uint one = 1u; v *= float(t == 0u ? flag : one) * float(t > 0u ? one : flag);",
        "if (t == 0u) flag = 0u; barrier(); uint old; do old = flag; while (atomicCompSwap(flag, old, old + 1u) != old);",
        "for (uint k = 0u; k < gl_SubgroupID; k++) subgroupBarrier(); part[t] = v; barrier(); \
         if (part[t ^ 31u] != load_x(i ^ 31u)) load_x(64u);",
        "float first; if (t == 0u) first = v; part[t] = first; barrier(); v = part[0];",
    ];
    let home = ops(&harmless.map(|code| FRAME.replace("CODE", code)));
    let checked = said(&home, "op check --ops ops --shape x=64", 0);
    assert!(!checked.contains("not sanitised") && !checked.contains("nothing ran"), "{checked}");
}

#[test]
fn a_model_prints_and_fails_under_debug() {
    let printing = "if (i == 33u) { ks_print(v); ks_print(ivec2(-1, t)); }";
    // Its log is too long for the first run, and only a workgroup that is far from both ends goes wrong.
    let racing = "part[t] = v; if (GROUP_INDEX == 150u) v += 0.0 * part[t ^ 1u];";
    let home = ops(&[printing, racing].map(|code| FRAME.replace("CODE", code)));
    npz::write(home.path().join("x.npz"), [("x", &Tensor::new([9600], &[0.5f32; 9600]).unwrap())]).unwrap();
    let run = |op: &str, flag: &str, status| {
        let node = format!(r#"{{"name": "mine", "op": "{op}", "inputs": ["x"], "outputs": ["y"]}}"#);
        let model = format!(r#"{{"inputs": {{"x": "f32[9600]"}}, "nodes": [{node}], "outputs": ["y"]}}"#);
        super::write(&home.path().join("model.json"), &model);
        said(&home, &format!("run model.json --ops ops -i x.npz {flag}"), status)
    };
    let printed = run("t.K0", "--debug", 0);
    for words in ["k0.comp:7: thread 1 of workgroup 1: 0.5\n", "workgroup 1: -1, 1\n", "y: f32[9600] = [0.5, "] {
        assert_holds(&printed, words);
    }
    assert!(!run("t.K0", "", 0).contains("workgroup"));
    let failed = run("t.K1", "--debug", 1);
    assert_holds(&failed, "\"mine\": a race on shared memory");
    assert_holds(&failed, "of workgroup 150 ");
}

#[test]
fn debug_follows_stages_and_takes_a_size_from_its_range() {
    // It goes wrong only in a third workgroup.
    let home = ops(&[FRAME.replace("CODE", "if (i == 64u) load_x(i + 100u);")]);
    let run = |nodes: &str, kept: usize, flags: &str, status| {
        let x = Vec::from_iter((0..96).map(|at| if at < kept { 0.5f32 } else { 0.0 }));
        npz::write(home.path().join("x.npz"), [("x", &Tensor::new([96], &x).unwrap())]).unwrap();
        let model = format!(r#"{{"inputs": {{"x": "f32[n]"}}, "nodes": [{nodes}], "outputs": ["y"]}}"#);
        super::write(&home.path().join("model.json"), &model);
        said(&home, &format!("run model.json --ops ops -i x.npz --debug {flags}"), status)
    };
    let staged = r#"{"op": "Cast", "inputs": ["x"], "outputs": ["keep"], "attrs": {"to": 9}},
        {"op": "Compress", "inputs": ["x", "keep"], "outputs": ["kept"]},
        {"op": "t.K0", "inputs": ["kept"], "outputs": ["y"]}"#;
    assert_holds(&run(staged, 64, "", 0), "y: f32[64] = [0.5, ");
    assert_holds(&run(staged, 96, "--dim n=1..200", 1), "calls `load_x` with 164, outside 0..96");

    let whole = r#"{"op": "t.K0", "inputs": ["x"], "outputs": ["y"]}"#;
    for dim in ["--dim n=1..200", "--dim n=32,96"] {
        assert_holds(&run(whole, 96, dim, 1), "calls `load_x` with 164, outside 0..96");
    }
    assert_holds(&run(whole, 96, "--dim n=1..95", 1), "input \"x\" has 96 for \"n\", which must be in 1..95");
}

#[test]
fn a_template_may_have_any_line_ends() {
    let wrong = format!("// A comment ends with its line.\n{}", FRAME.replace("CODE", "load_x(i + 1u);"));
    let home = ops(&["\r", "\r\n"].map(|end| wrong.replace('\n', end)));
    let checked = said(&home, "op check --ops ops --shape x=64", 1);
    for words in ["k0.comp:8: load_x(i + 1u);\n", "k1.comp:8: load_x(i + 1u);\n"] {
        assert_holds(&checked, words);
    }
}
