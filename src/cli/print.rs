//! Printing that survives a closed pipe, and that lets no name from a file drive the terminal.

use std::{
    cell::Cell,
    io::{self, Write},
    path::Path,
};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::progress;
use crate::{Result, files};

/// A longer cell pushes the rest of its own row aside, and no other.
const WIDEST_COLUMN: usize = 60;

/// `say!("..")?` is `println!`, with control characters escaped.
macro_rules! say {
    ($($text:tt)+) => { $crate::cli::print::line(&format!($($text)+)) };
}

/// `note!("..")` is `eprintln!`, with control characters escaped.
macro_rules! note {
    ($($text:tt)+) => { $crate::cli::print::to_stderr(&format!($($text)+)) };
}

thread_local! {
    static STDOUT_IS_RESERVED: Cell<bool> = const { Cell::new(false) };
    static ANSWERS_IN_JSON: Cell<bool> = const { Cell::new(false) };
}

/// Where a command's `output` file is stdout itself, sends what it prints to stderr. With `json`, its text gives way
/// to its [`answer`].
pub(super) fn begin(output: Option<&Path>, json: bool) {
    STDOUT_IS_RESERVED.set(output.is_some_and(files::is_stdout));
    ANSWERS_IN_JSON.set(json);
}

pub(super) fn line(text: &str) -> Result<()> {
    if ANSWERS_IN_JSON.get() { Ok(()) } else { raw(escape(text) + "\n") }
}

/// What a command prints last, if it was asked for JSON.
pub(super) fn answer(value: &impl Serialize) -> Result<()> {
    if ANSWERS_IN_JSON.get() { json(value) } else { Ok(()) }
}

/// Writes to stdout unchanged. A closed pipe is no failure: the command still writes its files and gives its verdict.
pub(super) fn raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout: Box<dyn Write> =
        if STDOUT_IS_RESERVED.get() { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    match progress::aside(|| stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush())) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(error!(Io, "cannot write to stdout").caused_by(cause))
        }
        _ => Ok(()),
    }
}

pub(super) fn json(value: &impl Serialize) -> Result<()> {
    raw(serde_json::to_string_pretty(value).map_err(|cause| error!(Invalid, "cannot write JSON").caused_by(cause))?
        + "\n")
}

/// Prints aligned columns: those of figures to the right, and the rest to the left.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let escaped = |row: Vec<String>| row.iter().map(|cell| escape(cell).replace('\n', "\\n")).collect();
    let mut lines: Vec<Vec<String>> = vec![headings.iter().map(ToString::to_string).collect()];
    lines.extend(rows.into_iter().map(escaped));
    for column in 0..headings.len() {
        let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN);
        let figures = lines[1..].iter().all(|line| line[column].trim_end_matches('%').parse::<f64>().is_ok());
        for cell in lines.iter_mut().map(|line| &mut line[column]) {
            *cell = if figures { format!("{cell:>width$}") } else { format!("{cell:width$}") };
        }
    }
    lines.iter().try_for_each(|line| say!("{}", line.join("  ").trim_end()))
}

/// A label at the start is coloured, on a terminal and unless `NO_COLOR` is set.
pub(super) fn to_stderr(text: &str) {
    let labels = [("error:", AnsiColor::Red), ("warning:", AnsiColor::Yellow)];
    let labelled = labels.into_iter().find(|(label, _)| text.starts_with(label));
    let (label, style) = labelled.map_or(("", Style::new()), |(label, colour)| (label, colour.on_default().bold()));
    let line = format!("{style}{label}{style:#}{}\n", escape(&text[label.len()..]));
    // There is nowhere left to report a failure of stderr.
    let _ = progress::aside(|| anstream::stderr().write_all(line.as_bytes()));
}

/// Spells out every control character but the newline.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(super::escape("é\u{1b}[2J\r\n\u{9b}"), "é\\u{1b}[2J\\r\n\\u{9b}");
    }
}
