//! Rewrites a template before Tera sees it, keeping every line where it was.
//!
//! - Each line of text gets a marker, so that a line of GLSL can be traced to the template's own line.
//! - Each name goes through the `known` filter, since Tera takes a misspelt name in a condition for false.
//! - Each iteration of a loop, each include and each use of a component pays into the budget.
//! - A line that holds only statements leaves no blank line behind.

use std::fmt::Write;

/// A marker is `MARK`, a source's path, `:`, a line number and `MARK` again.
pub(super) const MARK: char = '\u{1}';

const KEYWORDS: [&str; 16] = [
    "true", "True", "false", "False", "none", "None", "null", "and", "or", "not", "is", "in", "if", "else", "for",
    "loop",
];

pub(crate) fn marker(path: &str, line: usize) -> String {
    // Tera reads this as text, so it must hold nothing that opens a tag.
    format!("{MARK}{}:{line}{MARK}", path.replace('{', "\u{2}"))
}

/// The path and line in the text between two `MARK`s.
pub(super) fn parse_marker(text: &str) -> Option<(String, usize)> {
    let (path, line) = text.rsplit_once(':')?;
    Some((path.replace('\u{2}', "{"), line.parse().ok()?))
}

pub(super) fn template(path: &str, text: &str) -> String {
    let mut out = String::with_capacity(text.len() * 2);
    let (mut rest, mut line) = (text, 1);
    // What the present line has held so far, and where its indentation starts in `out`.
    let (mut marked, mut prints, mut has_statement, mut line_start) = (false, false, false, 0);
    while let Some(next) = rest.chars().next() {
        let len = tag_len(rest).unwrap_or(next.len_utf8());
        let (piece, after) = rest.split_at(len);
        if piece == "\n" {
            if has_statement && !prints {
                let statements = out.split_off(line_start);
                let _ = write!(out, "{}{{#\n#}}", statements.trim());
            } else {
                out.push('\n');
            }
            (marked, prints, has_statement, line_start) = (false, false, false, out.len());
        } else if len > next.len_utf8() {
            has_statement |= !piece.starts_with("{{");
            prints |= piece.starts_with("{{") || piece.contains("endraw");
            // A branch may skip the marker that the line already has.
            marked &= piece.starts_with("{{");
            tag(piece, &mut out);
        } else {
            // Beside text that is not blank, a marker cannot get in the way of Tera's trimming.
            if !next.is_whitespace() && !marked {
                out.push_str(&marker(path, line));
                (marked, prints) = (true, true);
            }
            out.push(if next == MARK { ' ' } else { next });
        }
        line += piece.matches('\n').count();
        rest = after;
    }
    out
}

/// What stands inside each tag of a template, comments aside.
pub(super) fn code_of_tags(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            text = &text[text.find('{')?..];
            let (piece, rest) = text.split_at(tag_len(text).unwrap_or(1));
            text = rest;
            if piece.len() > 1 && !piece.starts_with("{#") {
                return Some(&piece[2..]);
            }
        }
    })
}

/// A template's own text. `store{{ width }}_y` becomes `store_y`.
pub(super) fn without_tags(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(brace) = text.find('{') {
        let tag = tag_len(&text[brace..]);
        kept += &text[..brace + usize::from(tag.is_none())];
        text = &text[brace + tag.unwrap_or(1)..];
    }
    kept + text
}

/// How much of a name's value some code depends on.
pub(super) enum NameUse {
    Whole,
    /// As in `{% if mask %}` or `mask is defined`.
    Truth,
    /// As in `PADS | length`.
    Length,
}

/// Each dotted name in `code`.
pub(super) fn names(mut code: &str) -> Vec<(&str, NameUse)> {
    let tokens = std::iter::from_fn(move || {
        let token;
        (token, code) = code.split_at(token_len(code));
        (!token.is_empty()).then_some(token)
    });
    let tokens = Vec::from_iter(tokens.filter(|token| !token.trim().is_empty()));
    let (mut names, mut is_in_condition) = (Vec::new(), false);
    for (at, &token) in tokens.iter().enumerate() {
        if token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            let starts_operand = at > 0 && matches!(tokens[at - 1], "if" | "elif" | "not" | "and" | "or");
            let ends_operand = matches!(tokens[at + 1..], ["and" | "or" | "else", ..] | ["%", "}"] | ["-", "%", "}"]);
            let is_counted =
                (at == 0 || matches!(tokens[at - 1], "=" | "(")) && matches!(tokens[at + 1..], ["|", "length", ..]);
            let is_looked_for =
                matches!(tokens[at + 1..], ["is", "defined" | "undefined", ..] | ["is", "not", "defined", ..]);
            let usage = match is_looked_for || is_in_condition && starts_operand && ends_operand {
                true => NameUse::Truth,
                false if is_counted => NameUse::Length,
                false => NameUse::Whole,
            };
            names.push((token, usage));
        }
        // Within brackets, `a or b` may be used for its value.
        is_in_condition =
            matches!(token, "if" | "elif") || is_in_condition && !matches!(token, "else" | "(" | "[" | "{" | ")" | "]");
    }
    names
}

/// The length of the tag, or of the whole raw block, that `text` starts with.
fn tag_len(text: &str) -> Option<usize> {
    let close = match text.get(..2)? {
        "{#" => return Some(text.find("#}").map_or(text.len(), |end| (end + 2).max(2))),
        "{{" => "}}",
        "{%" => "%}",
        _ => return None,
    };
    let mut at = 2;
    while at < text.len() && !text[at..].starts_with(close) {
        at += token_len(&text[at..]);
    }
    let end = (at + 2).min(text.len());
    if close == "%}" && text[2..at].trim_matches(['-', ' ']) == "raw" {
        let end_raw = text.find("endraw").and_then(|at| Some(at + text[at..].find("%}")? + 2));
        return Some(end_raw.unwrap_or(text.len()));
    }
    Some(end)
}

/// The length of the string, number, dotted name or single character that `text` starts with.
fn token_len(text: &str) -> usize {
    let mut chars = text.char_indices();
    match chars.next() {
        Some((_, quote @ ('"' | '\'' | '`'))) => {
            while let Some((at, next)) = chars.next() {
                if next == quote {
                    return at + 1;
                } else if next == '\\' {
                    chars.next();
                }
            }
            text.len()
        }
        Some((_, first)) if first.is_ascii_alphanumeric() || first == '_' => {
            text.find(|next: char| !next.is_ascii_alphanumeric() && next != '_' && next != '.').unwrap_or(text.len())
        }
        Some((_, other)) => other.len_utf8(),
        None => 0,
    }
}

fn tag(tag: &str, out: &mut String) {
    let inside = tag[2..].trim_start_matches('-').trim_start();
    let keyword = &inside[..token_len(inside)];
    let expression_at = match keyword {
        _ if tag.starts_with("{#") || keyword == "<" => None,
        _ if tag.starts_with("{{") => Some(0),
        "if" | "elif" => Some(keyword.len()),
        "for" => inside.find(" in ").map(|at| at + 4),
        "set" | "set_global" => inside.find('=').map(|at| at + 1),
        _ => None,
    };
    let iter = |trims: bool| if trims { "{{- iter() -}}" } else { "{{ iter() }}" };
    if keyword == "include" && tag.starts_with("{%") {
        out.push_str(iter(tag.starts_with("{%-")));
    }
    let Some(at) = expression_at else {
        out.push_str(tag);
        if keyword == "component" && tag.starts_with("{%") {
            out.push_str(iter(tag.ends_with("-%}")));
        }
        return;
    };
    let (head, tail) = tag.split_at(tag.len() - inside.len() + at);
    out.push_str(head);
    out.push_str(&expression(tail));
    if keyword == "for" && tag.starts_with("{%") {
        out.push_str(iter(tag.ends_with("-%}")));
    }
}

fn expression(text: &str) -> String {
    let mut out = String::with_capacity(text.len() * 3);
    let (mut rest, mut previous, mut binding) = (text, ["", ""], false);
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_len(rest));
        let next = after.trim_start();
        binding = token == "for" || binding && token != "in";
        let is_name = token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && !KEYWORDS.contains(&token.split('.').next().unwrap_or_default());
        let is_not_a_variable = binding
            || matches!(previous, [_, "|" | "is" | "."] | ["is", "not"])
            || next.starts_with('(')
            || next.starts_with('=') && !next.starts_with("==");
        let may_be_missing = ["?", "is defined", "is undefined", "is not defined", "is not undefined"]
            .iter()
            .any(|guard| next.starts_with(guard))
            || next.strip_prefix('|').is_some_and(|filter| filter.trim_start().starts_with("default"));
        let _ = match token.rsplit_once('.') {
            _ if !is_name || is_not_a_variable || may_be_missing || has_key_after_index(next) => write!(out, "{token}"),
            Some((size, fact @ ("about" | "max" | "multiple_of"))) => {
                write!(out, "({size} | known(name='{size}') | size_fact(name='{fact}'))")
            }
            _ => write!(out, "({token} | known(name='{token}'))"),
        };
        if !token.trim().is_empty() {
            previous = [previous[1], token];
        }
        rest = after;
    }
    out
}

/// Whether `text` starts as `[k].key` does, which Tera allows only straight after a name.
fn has_key_after_index(text: &str) -> bool {
    let mut depth = 0;
    let mut outside = text.chars().filter(|&next| {
        depth += i32::from(next == '[') - i32::from(next == ']');
        depth <= 0 && (next != ']' || depth < 0)
    });
    text.starts_with('[') && matches!(outside.next(), Some('.' | '?'))
}
