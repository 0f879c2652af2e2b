//! Printing that survives a closed pipe, and that lets no name from a file drive the terminal.

use std::io::{self, Write};

use serde::Serialize;

use crate::Result;

/// `say!("..")?` is `println!`, with control characters escaped.
macro_rules! say {
    ($($text:tt)+) => { $crate::cli::print::raw($crate::cli::print::escape(&format!($($text)+)) + "\n") };
}

/// `note!("..")` is `eprintln!`, with control characters escaped.
macro_rules! note {
    ($($text:tt)+) => { $crate::cli::print::to_stderr(&format!($($text)+)) };
}

/// Writes to stdout unchanged. A closed pipe is no failure: the command still writes its files and gives its verdict.
pub(super) fn raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => bail!(Io, "cannot write to stdout: {cause}"),
        _ => Ok(()),
    }
}

pub(super) fn json(value: &impl Serialize) -> Result<()> {
    raw(serde_json::to_string_pretty(value).map_err(|cause| error!(Invalid, "cannot write JSON: {cause}"))? + "\n")
}

pub(super) fn to_stderr(text: &str) {
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(io::stderr(), "{}", escape(text));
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
