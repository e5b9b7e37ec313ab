//! Lines of a bounded width. All text goes through here, so none can carry a control sequence to the terminal.

use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

const WIDTH: usize = 100;
/// What a line that is too long goes on with, under its beginning.
const HANGING: &str = "  ";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tone {
    Plain,
    Heading,
    Bad,
    Warning,
    Good,
}

pub(crate) struct Page {
    text: String,
    width: usize,
    has_colour: bool,
}

impl Page {
    pub(crate) fn plain() -> Self {
        Self { text: String::new(), width: WIDTH, has_colour: false }
    }

    /// For a terminal with this many columns, if that is known.
    #[cfg(feature = "cli")]
    pub(crate) fn in_colour(columns: Option<usize>) -> Self {
        Self { width: columns.unwrap_or(WIDTH).clamp(80, WIDTH), has_colour: true, ..Self::plain() }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    pub(crate) fn line(&mut self, tone: Tone, indent: usize, text: &str) {
        let first = " ".repeat(indent.min(self.width / 2));
        let rest = first.clone() + HANGING;
        let options = Options::new(self.width).initial_indent(&first).subsequent_indent(&rest);
        for line in textwrap::wrap(&printable(text), options.word_splitter(WordSplitter::NoHyphenation)) {
            let colour = match tone {
                _ if !self.has_colour => None,
                Tone::Plain => None,
                Tone::Heading => Some("1"),
                Tone::Bad => Some("1;31"),
                Tone::Warning => Some("33"),
                Tone::Good => Some("32"),
            };
            self.text += &colour.map_or_else(|| format!("{line}\n"), |code| format!("\x1b[{code}m{line}\x1b[0m\n"));
        }
    }

    /// An empty line, unless it would be the first.
    pub(crate) fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub(crate) fn heading(&mut self, text: &str) {
        self.gap();
        self.line(Tone::Heading, 0, text);
    }

    /// The first `left` columns are aligned left, and the rest right. A first cell that is too wide gets a line to itself.
    pub(crate) fn table<const N: usize>(&mut self, indent: usize, left: usize, rows: &[(Tone, [String; N])]) {
        let width = |cell: &String| display_width(&printable(cell));
        let mut widths: [usize; N] =
            std::array::from_fn(|at| rows.iter().map(|(_, row)| width(&row[at])).max().unwrap_or(0));
        widths[0] =
            widths[0].min(self.width.saturating_sub(indent + widths[1..].iter().map(|it| it + 2).sum::<usize>()));
        for (tone, row) in rows {
            let mut row = row.clone();
            if width(&row[0]) > widths[0] {
                self.line(*tone, indent, &std::mem::take(&mut row[0]));
            }
            let pad = |(at, cell): (usize, &String)| {
                let space = " ".repeat(widths[at] - width(cell));
                if at < left { format!("{cell}{space}") } else { format!("{space}{cell}") }
            };
            self.line(*tone, indent, Vec::from_iter(row.iter().enumerate().map(pad)).join("  ").trim_end());
        }
    }
}

/// Whether a terminal would act on it: by moving the cursor, beginning a sequence, or reordering the line.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With control characters spelled out, as in `\n` and `\u{1b}`.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_control(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}
