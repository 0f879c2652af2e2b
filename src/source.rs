//! Source files, and errors that quote them.

use std::{fmt::Display, ops::Range};

use crate::Error;

/// An `ops.def` or a template.
#[derive(Debug, PartialEq, Eq, Hash)]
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

    /// Where `word` first stands from `start` on, or else the empty span at `start`.
    pub fn find(&self, start: usize, word: &str) -> Range<usize> {
        match self.text.get(start..).and_then(|rest| rest.find(word)) {
            Some(at) => start + at..start + at + word.len(),
            None => start..start,
        }
    }

    /// An error that shows the line `line`.
    pub fn error(&self, line: usize, message: impl Display) -> Error {
        self.quote(line, "", message)
    }

    /// An error that shows the line on which `span` starts, with carets under it.
    pub fn error_at(&self, span: Range<usize>, message: impl Display) -> Error {
        let before = self.text.get(..span.start).unwrap_or_default();
        let before = before.rsplit('\n').next().unwrap_or_default();
        let indent: String = before.chars().map(|next| if next == '\t' { next } else { ' ' }).collect();
        let marked = self.text.get(span.clone()).and_then(|text| text.lines().next()).unwrap_or_default();
        let carets = "^".repeat(marked.chars().count().max(1));
        self.quote(self.line_at(span.start), &format!(" {indent}{carets}"), message)
    }

    fn quote(&self, line: usize, underline: &str, message: impl Display) -> Error {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim_end();
        let (gutter, path) = (" ".repeat(line.to_string().len()), &self.path);
        error!(Template, "{message}\n{gutter}--> {path}:{line}\n{gutter} |\n{line} | {text}\n{gutter} |{underline}")
    }
}
