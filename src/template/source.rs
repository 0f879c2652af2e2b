//! Source files, and errors that quote them.

use std::fmt::Display;

use crate::Error;

/// An `ops.def` or a template.
#[derive(Debug)]
pub(crate) struct Source {
    /// How errors name it: the path of a user's file, or a built-in's place in the repository.
    pub path: String,
    pub text: String,
}

impl Source {
    /// The line, counted from 1, that holds the byte at `offset`.
    pub fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    /// An error that shows the line `line`.
    pub fn error(&self, line: usize, message: impl Display) -> Error {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim_end();
        let gutter = " ".repeat(line.to_string().len());
        error!(Template, "{message}\n{gutter}--> {}:{line}\n{gutter} |\n{line} | {text}\n{gutter} |", self.path)
    }
}

/// "; did you mean `x`?" for the one of `known` that is nearest to `word`, or nothing if none is near.
pub(crate) fn suggestion<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> String {
    let nearest = crate::spelling::nearest(word, known);
    nearest.map(|name| format!("; did you mean `{}`?", name.as_ref())).unwrap_or_default()
}
