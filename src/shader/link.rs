//! Keeps, of the library and the generated accessors, only what a kernel uses.
//!
//! The unit is an item: a line that starts in the first column, the comments above it, and all that follows up to
//! the next such line. That is one function, constant, macro or buffer, in the way that `templates/lib` is laid out.

use foldhash::{HashMap, HashSet};

use crate::template::{Line, glsl::words};

#[derive(Debug)]
pub(super) struct Item {
    pub name: String,
    pub lines: Vec<Line>,
}

/// The identifiers in `lines`, outside `//` comments.
pub(super) fn identifiers(lines: &[Line]) -> impl Iterator<Item = &str> {
    lines.iter().flat_map(|line| words(line.text.split("//").next().unwrap_or_default()))
}

/// The name that a line defines, if it starts an item.
pub(super) fn defined_name(line: &str) -> Option<&str> {
    let head = match line.strip_prefix("layout") {
        _ if line.starts_with("#define") || line.starts_with("struct ") => return words(line).nth(1),
        Some(block) => block.split_once('{')?.1,
        None if line.starts_with(|first: char| first.is_ascii_alphabetic()) => line,
        None => return None,
    };
    words(head.split(['(', '=', '[', ';']).next()?).next_back()
}

pub(super) fn items(lines: Vec<Line>) -> Vec<Item> {
    let (mut items, mut comments) = (Vec::<Item>::new(), Vec::new());
    for line in lines {
        if let Some(name) = defined_name(&line.text).map(str::to_owned) {
            comments.push(line);
            items.push(Item { name, lines: std::mem::take(&mut comments) });
        } else if line.text.is_empty() {
            comments.clear();
        } else if line.text.starts_with("//") {
            comments.push(line);
        } else if let Some(item) = items.last_mut() {
            item.lines.push(line);
        }
    }
    items
}

/// The items that `roots` reach, in their own order, and every identifier that those and the roots hold.
pub(super) fn link<'a>(items: &'a [Item], roots: impl Iterator<Item = &'a str>) -> (Vec<&'a Item>, HashSet<&'a str>) {
    let mut by_name: HashMap<&str, Vec<&Item>> = HashMap::default();
    items.iter().for_each(|item| by_name.entry(&item.name).or_default().push(item));
    let (mut used, mut pending) = (HashSet::default(), Vec::from_iter(roots));
    while let Some(name) = pending.pop() {
        if used.insert(name) {
            pending.extend(by_name.get(name).into_iter().flatten().flat_map(|item| identifiers(&item.lines)));
        }
    }
    (items.iter().filter(|item| used.contains(item.name.as_str())).collect(), used)
}
