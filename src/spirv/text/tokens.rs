//! Cutting assembly text into words and strings.

use std::fmt;

use crate::Result;

pub(super) struct AssemblyToken<'t> {
    /// As written, with the quotes of a string.
    pub text: &'t str,
    pub line: usize,
}

impl AssemblyToken<'_> {
    /// The contents of a quoted string. A backslash makes the next character plain.
    pub fn string(&self) -> Option<String> {
        let mut characters = self.text.strip_prefix('"')?.strip_suffix('"')?.chars();
        let mut contents = String::new();
        while let Some(character) = characters.next() {
            contents.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        Some(contents)
    }

    /// `OpenCL` is an operand, and `OpName` is not.
    pub fn is_opcode(&self) -> bool {
        self.text.strip_prefix("Op").is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_uppercase()))
    }
}

impl fmt::Display for AssemblyToken<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text.chars().take(60).collect::<String>())
    }
}

pub(super) fn tokens(text: &str) -> Result<Vec<AssemblyToken<'_>>> {
    let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1);
    while let Some(first) = rest.chars().next() {
        let len = match first {
            ';' => rest.find('\n').unwrap_or(rest.len()),
            '"' => string_len(rest).ok_or_else(|| error!(Invalid, "line {line}: the string has no closing quote"))?,
            // Its two numbers are one token with it, spaces and all.
            'O' if rest.starts_with("OpUnknown(") => rest.find([')', '\n']).map_or(rest.len(), |end| end + 1),
            _ if first == '=' || first.is_whitespace() => first.len_utf8(),
            _ => rest.find(|next: char| next.is_whitespace() || next == ';' || next == '=').unwrap_or(rest.len()),
        };
        let text;
        (text, rest) = rest.split_at(len);
        if first != ';' && !first.is_whitespace() {
            tokens.push(AssemblyToken { text, line });
        }
        line += text.matches('\n').count();
    }
    Ok(tokens)
}

fn string_len(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (index, b'"') => return Some(index + 1),
            (_, b'\\') => _ = bytes.next(),
            _ => {}
        }
    }
}
