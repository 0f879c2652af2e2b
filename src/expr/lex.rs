//! Cuts an expression's text into tokens.

use std::ops::Range;

use super::{Snippet, Value};
use crate::Result;

/// The most tokens in one expression, which bounds the depth of its tree.
const MAX_TOKENS: usize = 2048;

/// Each before any that it starts with.
const SYMBOLS: [&str; 28] = [
    "...", "**", "//", "==", "!=", "<=", ">=", "?.", "?[", "+", "-", "*", "/", "%", "~", "|", "<", ">", "=", "(", ")",
    "[", "]", "{", "}", ",", ":", ".",
];

#[derive(Clone, Debug)]
pub(super) struct Lexeme<'a> {
    /// Empty at the end of the expression.
    pub text: &'a str,
    pub span: Range<usize>,
    /// The value of a number or of a quoted text.
    pub literal: Option<Value>,
}

impl Lexeme<'_> {
    pub fn is_word(&self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
    }
}

/// The last token is the empty one.
pub(super) fn tokens(snippet: &Snippet) -> Result<Vec<Lexeme<'_>>> {
    let (text, mut tokens) = (snippet.text.as_str(), Vec::new());
    let mut rest = skip_blanks(text);
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let (len, literal) = next_token(rest).map_err(|problem| snippet.error(start..start, problem))?;
        if tokens.len() == MAX_TOKENS {
            return Err(snippet.error(start..start, format!("the expression has over {MAX_TOKENS} tokens")));
        }
        tokens.push(Lexeme { text: &rest[..len], span: start..start + len, literal });
        rest = skip_blanks(&rest[len..]);
    }
    let end = tokens.last().map_or(0, |last| last.span.end);
    tokens.push(Lexeme { text: "", span: end..end, literal: None });
    Ok(tokens)
}

fn skip_blanks(text: &str) -> &str {
    let mut rest = text.trim_start();
    while rest.starts_with('#') {
        rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
    }
    rest
}

/// The length of the token that `text` starts with, and its value if it is a literal.
fn next_token(text: &str) -> Result<(usize, Option<Value>), String> {
    let first = text.chars().next().unwrap_or_default();
    if first.is_ascii_digit() {
        number(text).map(|(len, value)| (len, Some(value)))
    } else if matches!(first, '\'' | '"' | '`') {
        quoted(text, first).map(|(len, value)| (len, Some(value.into())))
    } else if first.is_ascii_alphabetic() || first == '_' {
        Ok((span_of(text, |next| next.is_ascii_alphanumeric() || next == '_'), None))
    } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
        Ok((symbol.len(), None))
    } else {
        let advice = match first {
            '&' => "; write `and`",
            '!' => "; write `not`",
            '?' => "; write `a if condition else b`",
            _ => "",
        };
        Err(format!("{first:?} has no meaning in an expression{advice}"))
    }
}

fn span_of(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|next| !belongs(next)).unwrap_or(text.len())
}

fn number(text: &str) -> Result<(usize, Value), String> {
    let digits_from = |start: usize| start + span_of(&text[start..], |next| next.is_ascii_digit());
    let whole = digits_from(0);
    let mut len = whole;
    if text[len..].starts_with('.') && !text[len + 1..].starts_with(|next: char| next.is_ascii_alphabetic()) {
        len = digits_from(len + 1);
    }
    if let Some(exponent) = text[len..].strip_prefix(['e', 'E']) {
        let start = len + 1 + usize::from(exponent.starts_with(['+', '-']));
        if digits_from(start) > start {
            len = digits_from(start);
        }
    }
    let spelling = &text[..len];
    let value =
        if len == whole { spelling.parse().ok().map(Value::Int) } else { spelling.parse().ok().map(Value::Float) };
    Ok((len, value.ok_or_else(|| format!("{spelling} is too large"))?))
}

fn quoted(text: &str, quote: char) -> Result<(usize, String), String> {
    let (mut value, mut rest) = (String::new(), text.char_indices().skip(1));
    while let Some((at, next)) = rest.next() {
        match next {
            _ if next == quote => return Ok((at + 1, value)),
            '\\' => value.extend(rest.next().map(|(_, escaped)| match escaped {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            })),
            _ => value.push(next),
        }
    }
    Err("this quote is never closed".to_owned())
}
