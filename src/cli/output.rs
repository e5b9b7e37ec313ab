//! Writing to the terminal, or to a pipe.

use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use serde::Serialize;

use crate::text::{Page, Tone, is_control};

/// No wider than the terminal.
pub(super) fn page() -> Page {
    Page::in_colour(terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into()))
}

/// Colour is stripped unless it goes to a terminal that wants it, as told by `NO_COLOR` and `TERM`.
pub(super) fn print(page: Page) -> Result<(), String> {
    let colour = if io::stdout().is_terminal() { ColorChoice::Auto } else { ColorChoice::Never };
    write(AutoStream::new(io::stdout(), colour), &page.finish())
}

/// JSON itself escapes only the first 32 control characters.
pub(super) fn print_json(value: &impl Serialize) -> Result<(), String> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value).expect("every key is a string").chars() {
        if is_control(c) && c != '\n' { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    write(io::stdout(), &(text + "\n"))
}

pub(super) fn error(message: &str) {
    let mut page = Page::plain();
    page.line(Tone::Plain, 0, &format!("glasspool: {message}"));
    _ = write(io::stderr(), &page.finish());
}

/// A reader such as `head` may leave early.
fn write(mut to: impl Write, text: &str) -> Result<(), String> {
    match to.write_all(text.as_bytes()).and_then(|()| to.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write the output: {error}")),
        _ => Ok(()),
    }
}
