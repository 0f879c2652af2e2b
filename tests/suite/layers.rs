//! Each module of the library uses only those before it in ARCHITECTURE.md's table, so there is no cycle.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::Path,
};

use walkdir::WalkDir;

/// The modules in the first column of the table, in order.
fn layers() -> Vec<String> {
    let page = fs::read_to_string("ARCHITECTURE.md").unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Layers")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    Vec::from_iter(product.lines().map(|line| line.split("//").next().unwrap())).join("\n")
}

fn word(text: &str) -> &str {
    text.trim_start().split(|next: char| !next.is_alphanumeric() && next != '_').next().unwrap()
}

/// The items of the list in braces that `text` starts with, or else its one item.
fn items(text: &str) -> Vec<&str> {
    let Some(list) = text.strip_prefix('{') else { return vec![text] };
    let (mut depth, mut items) = (0, vec![list]);
    for (at, next) in list.char_indices() {
        match next {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => items.push(&list[at + 1..]),
            _ => {}
        }
    }
    items.into_iter().map(str::trim_start).filter(|item| !word(item).is_empty()).collect()
}

/// The module behind each name that the crate's root exports.
fn exports() -> HashMap<String, String> {
    let (root, mut exports) = (code(Path::new("src/lib.rs")), HashMap::new());
    for path in root.split("pub use ").skip(1).flat_map(items) {
        let module = word(path);
        exports.extend(items(&path[module.len() + 2..]).into_iter().map(|item| (word(item).into(), module.into())));
    }
    exports
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let (layers, exports) = (layers(), exports());
    let rank = |module: &str| {
        layers.iter().position(|layer| layer == module).unwrap_or_else(|| panic!("no layer is {module}"))
    };
    let (mut uses, mut upward) = (BTreeSet::new(), Vec::new());
    for file in WalkDir::new("src").into_iter().map(Result::unwrap) {
        let path = file.path().to_str().unwrap();
        let user = word(path.get("src/".len()..).unwrap_or_default());
        if !path.ends_with(".rs") || path.contains("tests") || ["lib", "main"].contains(&user) {
            continue;
        }
        for name in code(file.path()).split("crate::").skip(1).flat_map(items).map(word) {
            let used = exports.get(name).map_or(name, String::as_str);
            uses.insert((user.to_owned(), used.to_owned()));
            upward.extend((rank(used) > rank(user)).then(|| format!("{path} uses {name}")));
        }
    }
    assert_eq!(upward, Vec::<String>::new());
    // One through a module's name, and one through an export.
    assert!(
        [("fuse", "launch"), ("ir", "tensor")].iter().all(|&(user, used)| uses.contains(&(user.into(), used.into())))
    );
    // Only passes edit the graph, and a program that only runs modules has none of the compiler.
    for (user, used) in
        [("fuse", "build"), ("fuse", "select"), ("lower", "build"), ("launch", "build"), ("runtime", "ir")]
    {
        assert!(!uses.contains(&(user.into(), used.into())), "{user} uses {used}");
    }
}
