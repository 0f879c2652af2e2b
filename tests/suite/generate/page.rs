//! `inspect --html`, as headless Chromium shows it.

use std::{env, os::unix::fs::MetadataExt, process::Command};

use serde_json::json;

use super::{Folder, stdout};
use crate::assert_fails;

impl Folder {
    /// The page's body once its script has run, without the script and its data.
    fn browse(&self, address: &str) -> String {
        let mut browser = Command::new(env::var_os("CHROMIUM").unwrap_or_else(|| "chromium".into()));
        browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
        browser.args(["--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"]);
        // It does not start as root with its sandbox on.
        browser.args((self.0.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        browser.arg(format!("--user-data-dir={}", self.path("browser").display()));
        let done = browser.arg("--dump-dom").arg(format!("file://{}", self.path(address).display())).output();
        let done = done.expect("Chromium is needed, on PATH or in CHROMIUM; ./dev test sets it up");
        let (page, log) = (String::from_utf8(done.stdout).unwrap(), String::from_utf8_lossy(&done.stderr));
        assert!(done.status.success() && !log.contains(":CONSOLE"), "{log}");
        between(&page, "<body>", "<script id=\"data\"").to_owned()
    }
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("nothing lies between {start} and {end} in {text}")).0
}

fn without_tags(html: &str) -> String {
    html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect()
}

#[test]
fn a_models_page_has_what_its_plan_has_and_times() {
    let folder = Folder::new();
    folder.run("gen demo.json --dump-asm").success();
    folder.run("bench demo.ksm --seconds 0 --profile trace.json").success();
    folder.run("inspect demo.json --html --profile trace.json -o page.html").success();
    let plan = String::from_utf8(folder.read("dump/plan.txt")).unwrap();
    let run: Vec<&str> = between(&plan, "each run:\n", "\n\n").lines().filter(|line| !line.starts_with(' ')).collect();
    let last = run.iter().rposition(|line| line.starts_with("dispatch")).unwrap();
    let dumped = folder.read(&format!("dump/{}.comp", between(run[last], "dispatch ", ":")));
    let dumped = String::from_utf8(dumped).unwrap();
    let store = 1 + Vec::from_iter(dumped.lines()).iter().rposition(|line| line.contains("STORE(")).unwrap();
    let page = folder.browse(&format!("page.html#function=0&command={last}&line={store}"));

    for (number, line) in run.iter().enumerate() {
        let row = between(&page, &format!("<tr id=\"command{number}\""), "</tr>");
        let (kind, rest) = line.split_once(' ').unwrap();
        let wanted = if kind == "dispatch" { between(rest, ": ", ", groups") } else { rest };
        assert!(row.starts_with(&format!(" class=\"{kind}")) && row.contains(wanted), "{line} is not in {row}");
        assert_eq!((row.contains("s</td>"), row.contains("chosen")), (kind == "dispatch", number == last), "{row}");
    }
    let nodes = plan.lines().filter_map(|line| line.strip_prefix("    nodes: "));
    for node in nodes.flat_map(|nodes| nodes.split(", ")) {
        let (name, op) = (between(node, "\"", "\""), between(node, "(", ")"));
        assert!(page.contains(&format!("<b>{op} </b>{name}<")), "{node} is not in {page}");
    }
    let [glsl, assembly] = ["glsl", "assembly"].map(|id| between(&page, &format!("<pre id=\"{id}\">"), "</pre>"));
    assert_eq!(without_tags(glsl), dumped.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    assert!(glsl.contains("<span class=\"type\">void</span> <span class=\"call\">main</span>"));
    assert!(without_tags(assembly).contains("OpEntryPoint GLCompute"));
    let marked = |code: &str| String::from_iter(code.lines().filter(|line| line.contains("marked")).map(without_tags));
    assert!(marked(glsl).contains("STORE(") && marked(assembly).contains("OpFunctionCall %void %store"), "{page}");
    assert!(
        page.contains(&format!("line {store}, from templates/")) && page.contains("class=\"tensor\">probabilities<")
    );
    assert!(between(&page, "<svg id=\"memory\"", "</svg>").contains("class=\"block\""));
    assert!(between(&page, "<svg id=\"times\"", "</svg>").contains("class=\"bar\""));
    assert!(!page.contains("NaN\"") && !page.contains("undefined<"), "{page}");

    let other = folder.run("inspect demo.json --precision f16 --html --profile trace.json");
    assert_fails(other, "the dispatches in trace.json are those of no function here");
    assert_fails(folder.run("inspect demo.ksm --html --profile demo.json"), "is not a trace from `bench --profile`");
    assert_fails(folder.run("inspect demo.json --html -o demo.json"), "this command reads that file");
}

#[test]
fn a_modules_page_has_each_function_and_names_stay_text() {
    let (folder, name) = (Folder::new(), "</script><!--<script><img src=x>\"the module\" /* page.js */ &amp;");
    let node = json!({ "op": "Neg", "name": name, "inputs": [name], "outputs": ["y"] });
    folder.write("g.json", json!({ "inputs": { name: "f32[n]" }, "nodes": [node], "outputs": ["y"] }).to_string());
    folder.run("gen g.json --dim n=3,5").success();
    folder.write("page.html", stdout(&folder.run("inspect g.ksm --html").success()));
    let page = folder.browse("page.html#function=1");

    let escaped = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    assert!(page.contains(&format!("({escaped}: f32[5]) → (y: f32[5])")), "{page}");
    assert!(page.contains(&format!("<span class=\"node\">{escaped}</span>")) && !page.contains("<img"), "{page}");
    assert!(page.contains(">n=3 for ") && page.contains("A module holds no GLSL"), "{page}");
    assert!(page.contains("OpFNegate") && !page.contains("id=\"glsl\"") && !page.contains("id=\"times\""), "{page}");
}
