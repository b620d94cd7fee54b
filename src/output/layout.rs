//! Text that fits the terminal. All of it passes through here, and so through `printable`.

use comfy_table::{Cell, ColumnConstraint, ContentArrangement, LineStyle, Table, TableStyle, Width};
use console::{Style, Term, measure_text_width};
use itertools::Itertools;

use crate::text::{printable, quoted};

const DEFAULT_WIDTH: usize = 80;
const NARROWEST: usize = 30;
const NARROWEST_LAST_COLUMN: usize = 22;
/// Longer lines are hard to read, however wide the terminal.
const WIDEST: usize = 160;
const RULED: TableStyle = TableStyle::new().header_separator(LineStyle::none().fill('─'));

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub width: usize,
    /// `-o wide`: nothing is folded away.
    pub shows_all: bool,
    has_colour: bool,
}

/// The lines of one cell.
pub type Lines = Vec<String>;

impl Layout {
    pub fn of(term: &Term, shows_all: bool) -> Self {
        let by_terminal = term.size_checked().filter(|_| term.is_term()).map(|(_, columns)| usize::from(columns));
        let width = by_terminal.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).unwrap_or(DEFAULT_WIDTH);
        Self { width: width.clamp(NARROWEST, WIDEST), shows_all, has_colour: term.features().colors_supported() }
    }

    pub fn paint(&self, text: &str, style: Style) -> String {
        style.force_styling(self.has_colour).apply_to(self.paragraph(text, "")).to_string()
    }

    pub fn heading(&self, text: &str, style: Style) -> String {
        self.paint(text, style.bold())
    }

    /// Names and flags are never split, so that they can be searched for and pasted.
    pub fn paragraph(&self, text: &str, hanging_indent: &str) -> String {
        let options = textwrap::Options::new(self.width).subsequent_indent(hanging_indent);
        textwrap::fill(
            &printable(text),
            options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
        )
    }

    /// Something to paste, with its effect beside or below it.
    pub fn pasteable(&self, lead: &str, paste: Option<&str>, effect: &str) -> String {
        let indent = " ".repeat(measure_text_width(lead));
        let Some(paste) = paste.map(printable) else { return self.paragraph(&format!("{lead}{effect}"), &indent) };
        let bold = Style::new().bold().force_styling(self.has_colour).apply_to(continued(&paste, &indent, self.width));
        match measure_text_width(&format!("{lead}{paste}  # {effect}")) <= self.width {
            _ if effect.is_empty() => format!("{lead}{bold}"),
            true => format!("{lead}{bold}  # {effect}"),
            false => {
                format!("{lead}{bold}\n{}", self.paragraph(&format!("{indent}  # {effect}"), &format!("{indent}  # ")))
            }
        }
    }

    /// The last column gives way; the others keep their width up to a share of the line.
    pub fn table(&self, header: &[&str], rows: impl IntoIterator<Item = Vec<Lines>>) -> String {
        let mut table = Table::new();
        table
            .load_style(RULED)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(self.width as u16)
            .set_header(header);
        for row in rows {
            table.add_row(row.iter().map(|lines| Cell::new(lines.iter().map(|line| printable(line)).join("\n"))));
        }
        let widths = table.column_max_content_widths();
        let mut spare = (self.width - (self.width / 4).max(NARROWEST_LAST_COLUMN).min(self.width / 3)) as u16;
        let leading =
            widths.iter().enumerate().take(header.len().saturating_sub(1)).sorted_by_key(|(_, width)| **width);
        for (at, &width) in leading {
            let width = width.saturating_add(2).min(spare.max(6));
            spare = spare.saturating_sub(width);
            if let Some(column) = table.column_mut(at) {
                column.set_padding((0, 2)).set_constraint(ColumnConstraint::Absolute(Width::Fixed(width)));
            }
        }
        if let Some(last) = table.column_iter_mut().last() {
            last.set_padding((0, 0));
        }
        table.trim_fmt()
    }
}

/// Breaks a command line with backslashes, so that it fits and a shell still reads the same words.
fn continued(command: &str, indent: &str, width: usize) -> String {
    if indent.len() + measure_text_width(command) <= width {
        return command.to_owned();
    }
    let (mut text, mut column) = (String::new(), indent.len());
    let words: Vec<_> = shlex::Shlex::new(command).collect();
    let size_of = |word: &String| measure_text_width(&quoted(word));
    for (at, word) in words.iter().enumerate() {
        let needed = size_of(word) + " \\".len();
        // A flag goes to the next line with its value.
        let value = words.get(at + 1).filter(|next| word.starts_with("--") && !next.starts_with('-'));
        if at > 0 && column + 1 + needed + value.map_or(0, |value| 1 + size_of(value)) > width {
            text += &format!(" \\\n{indent}  ");
            column = indent.len() + 2;
        } else if at > 0 {
            text.push(' ');
            column += 1;
        }
        // A word that fits no line is cut into pieces, which the shell joins again.
        let size = if column + needed > width { (width - column).saturating_sub(4).max(8) } else { usize::MAX };
        let pieces: Vec<_> = word
            .chars()
            .chunks(size)
            .into_iter()
            .map(|piece| quoted(&piece.collect::<String>()).into_owned())
            .collect();
        column = if pieces.len() > 1 { 0 } else { column } + pieces.last().map_or(0, |piece| measure_text_width(piece));
        text += &pieces.join("\\\n");
    }
    text
}

pub fn line(text: impl ToString) -> Lines {
    vec![text.to_string()]
}

/// Up to `most` lines, the last of which counts the rest.
pub fn folded(mut lines: Lines, most: usize) -> Lines {
    if lines.len() > most {
        let rest = lines.split_off(most.saturating_sub(1)).len();
        lines.push(format!("and {rest} more"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_stays_with_its_value() {
        assert_eq!(
            continued("--yes --allow outage --allow degraded", "", 32),
            "--yes --allow outage \\\n  --allow degraded"
        );
    }

    #[test]
    fn a_long_command_fits_and_still_means_the_same() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let mut word = || {
                (0..rng.usize(1..120)).map(|_| char::from(*rng.choice(b"abcdefgh-/=*").unwrap())).collect::<String>()
            };
            let words = [word(), word(), word()];
            let text = format!("    {}", continued(&words.iter().map(|word| quoted(word)).join(" "), "    ", 80));
            assert!(text.lines().all(|line| line.len() <= 80), "{text}");
            assert_eq!(shlex::split(&text.replace("\\\n", "")).unwrap(), words);
        }
    }
}
