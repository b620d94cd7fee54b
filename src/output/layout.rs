//! Text that fits the terminal. All of it passes through here, and so through `printable`. A name or a flag is
//! never split, so that it can be searched for and pasted; one that fits no line is left to the terminal.

use std::mem::take;

use comfy_table::{ColumnConstraint, Table, Width, presets};
use console::{Style, Term, measure_text_width};
use itertools::Itertools;

use crate::text::{printable, quoted};

const DEFAULT_WIDTH: usize = 80;
const DEFAULT_HEIGHT: usize = 24;
const NARROWEST_LAST_COLUMN: usize = 24;
/// Longer lines are hard to read, however wide the terminal.
const WIDEST: usize = 160;
const GAP: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub width: usize,
    pub height: usize,
    /// `-o wide`: nothing is folded away.
    pub shows_all: bool,
    has_colour: bool,
}

/// The lines of one cell.
pub type Lines = Vec<String>;

impl Layout {
    pub fn of(term: &Term, shows_all: bool) -> Self {
        let size = term.size_checked().filter(|_| term.is_term());
        let (height, width) = size.map(|(rows, columns)| (usize::from(rows), usize::from(columns))).unzip();
        let width = width.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).filter(|width| *width > 0);
        let plain = Self::plain(width.unwrap_or(DEFAULT_WIDTH), height.unwrap_or(DEFAULT_HEIGHT));
        Self { shows_all, has_colour: term.features().colors_supported(), ..plain }
    }

    pub fn plain(width: usize, height: usize) -> Self {
        Self { width: width.min(WIDEST), height, shows_all: false, has_colour: false }
    }

    pub fn brief(self) -> Self {
        Self { shows_all: false, ..self }
    }

    pub fn narrowed(&self, by: usize) -> Self {
        Self { width: self.width.saturating_sub(by).max(1), ..*self }
    }

    pub fn paint(&self, text: &str, style: Style) -> String {
        style.force_styling(self.has_colour).apply_to(self.paragraph(text, "")).to_string()
    }

    pub fn heading(&self, text: &str, style: Style) -> String {
        self.paint(text, style.bold())
    }

    pub fn paragraph(&self, text: &str, hanging_indent: &str) -> String {
        wrap(text, self.width, hanging_indent).join("\n")
    }

    /// Something to paste, with its effect beside or below it.
    pub fn pasteable(&self, lead: &str, paste: Option<&str>, effect: &str) -> String {
        let indent = " ".repeat(measure_text_width(lead));
        let Some(paste) = paste.map(printable) else { return self.paragraph(&format!("{lead}{effect}"), &indent) };
        let text = continued(&paste, &indent, self.width);
        let last_line = measure_text_width(format!("{lead}{text}").lines().last().unwrap_or_default());
        let bold = Style::new().bold().force_styling(self.has_colour).apply_to(text);
        match last_line + "  # ".len() + effect.len() <= self.width {
            _ if effect.is_empty() => format!("{lead}{bold}"),
            true => format!("{lead}{bold}  # {effect}"),
            false => format!("{lead}{bold}\n{}", self.comment(&format!("{indent}  "), effect)),
        }
    }

    /// Text that a shell passes over, for among things to paste.
    pub fn comment(&self, indent: &str, text: &str) -> String {
        self.paragraph(&format!("{indent}# {text}"), &format!("{indent}# "))
    }

    pub fn table(&self, header: &[&str], rows: impl IntoIterator<Item = Vec<Lines>>) -> String {
        self.columns(0, [header.iter().map(line).collect()].into_iter().chain(rows).collect())
    }

    /// A word that is too long for its column gets a line of its own, since comfy-table would split it.
    pub fn columns(&self, indent: usize, rows: Vec<Vec<Lines>>) -> String {
        let widths = self.column_widths(indent, &rows);
        let (mut lines, mut fitting) = (Lines::new(), Vec::new());
        for row in &rows {
            let wrapped = |(cell, &width): (&Lines, _)| cell.iter().flat_map(|text| wrap(text, width, "")).collect();
            let cells: Vec<Lines> = row.iter().zip(&widths).map(wrapped).collect();
            for at in 0..cells.iter().map(Vec::len).max().unwrap_or_default() {
                let (mut pieces, mut start) = (Vec::new(), indent);
                for (cell, &width) in cells.iter().zip(&widths) {
                    let piece = cell.get(at).cloned().unwrap_or_default();
                    let size = measure_text_width(&piece);
                    if size > width {
                        fitting.push(pieces.iter_mut().map(take).collect());
                        lines.extend(aligned(indent, &widths, take(&mut fitting)));
                        lines.push(" ".repeat(start.min(self.width.saturating_sub(size))) + &piece);
                    }
                    pieces.push(if size > width { String::new() } else { piece });
                    start += width + GAP;
                }
                fitting.push(pieces);
            }
        }
        lines.into_iter().chain(aligned(indent, &widths, fitting)).join("\n")
    }

    /// The last column gives way first, and then the widest. With their gaps and the indent they fill the line.
    fn column_widths(&self, indent: usize, rows: &[Vec<Lines>]) -> Vec<usize> {
        let cells = |at: usize| rows.iter().filter_map(move |row| row.get(at)).flatten();
        let natural = |at| cells(at).map(|text| measure_text_width(&printable(text))).max().unwrap_or_default();
        let mut widths = (0..rows.iter().map(Vec::len).max().unwrap_or_default()).map(natural).collect_vec();
        let last = widths.pop().unwrap_or_default().min(NARROWEST_LAST_COLUMN);
        let space = self.width.saturating_sub(indent + GAP * widths.len());
        let excess = (widths.iter().sum::<usize>() + last).saturating_sub(space);
        for _ in 0..excess {
            widths.iter_mut().max().into_iter().for_each(|widest| *widest = widest.saturating_sub(1));
        }
        widths.push(space.saturating_sub(widths.iter().sum()));
        widths
    }
}

/// A line for each row that is not blank. Every piece fits its column.
fn aligned(indent: usize, widths: &[usize], rows: Vec<Vec<String>>) -> Lines {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for (column, width) in table.column_iter_mut().zip(widths) {
        column.set_padding((0, 0)).set_constraint(ColumnConstraint::Absolute(Width::Fixed((width + GAP) as u16)));
    }
    table.lines().filter(|line| !line.trim().is_empty()).map(|line| " ".repeat(indent) + line.trim_end()).collect()
}

fn wrap(text: &str, width: usize, hanging_indent: &str) -> Lines {
    let options = textwrap::Options::new(width).subsequent_indent(hanging_indent).break_words(false);
    let text = printable(text);
    let lines = textwrap::wrap(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation));
    // A long word gives up its indentation before it overflows.
    let outdented = |line: &str| {
        let indentation = line.len() - line.trim_start_matches(' ').len();
        line[measure_text_width(line).saturating_sub(width).min(indentation)..].to_owned()
    };
    lines.iter().filter(|line| lines.len() == 1 || !line.is_empty()).map(|line| outdented(line)).collect()
}

/// Breaks a command line with backslashes, so that it fits and a shell still reads the same words.
fn continued(command: &str, indent: &str, width: usize) -> String {
    let fits = indent.len() + measure_text_width(command) <= width;
    let Some(words) = shlex::split(command).filter(|_| !fits) else { return command.to_owned() };
    let (mut text, mut column) = (String::new(), indent.len());
    let size_of = |word: &String| measure_text_width(&quoted(word));
    for (at, word) in words.iter().enumerate() {
        // A flag goes to the next line with its value.
        let value = words.get(at + 1).filter(|next| word.starts_with("--") && !next.starts_with('-'));
        let continuation = if at + 1 + usize::from(value.is_some()) < words.len() { " \\".len() } else { 0 };
        // A break before a value that fits no line gains nothing.
        let stays = size_of(word) > width && words[..at].last().is_some_and(|flag| flag.starts_with("--"));
        if at > 0
            && !stays
            && column + 1 + size_of(word) + value.map_or(0, |value| 1 + size_of(value)) + continuation > width
        {
            let own = size_of(word) + if at + 1 < words.len() { " \\".len() } else { 0 };
            column = (indent.len() + 2).min(width.saturating_sub(own));
            text += &format!(" \\\n{}", " ".repeat(column));
        } else if at > 0 {
            text.push(' ');
            column += 1;
        }
        text += &quoted(word);
        column += size_of(word);
    }
    text
}

pub fn line(text: impl ToString) -> Lines {
    vec![text.to_string()]
}

pub fn height(text: &str) -> usize {
    text.lines().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_stays_with_its_value() {
        assert_eq!(continued("--allow outage=shop/deployment/web", "", 20), "--allow outage=shop/deployment/web");
        assert_eq!(
            continued("--yes --allow outage --allow degraded", "", 32),
            "--yes --allow outage \\\n  --allow degraded"
        );
    }

    fn word(rng: &mut fastrand::Rng, longest: usize) -> String {
        (0..rng.usize(..longest)).map(|_| char::from(*rng.choice(b"abcdefgh-/=*").unwrap())).collect()
    }

    #[test]
    fn a_long_command_fits_and_still_means_the_same() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let words = [10, 70, 2, 70, 70].map(|longest| word(&mut rng, longest));
            let text = format!("    {}", continued(&words.iter().map(|word| quoted(word)).join(" "), "    ", 80));
            assert!(text.lines().all(|line| line.len() <= 80), "{text}");
            assert_eq!(shlex::split(&text.replace("\\\n", "")).unwrap(), words);
        }
    }

    #[test]
    fn a_table_splits_no_word_and_overflows_only_for_one_that_fits_no_line() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let width = rng.usize(1..160);
            let mut cell = || line([100, 10, 30].map(|longest| word(&mut rng, longest)).join(" "));
            let rows = vec![vec![cell(), cell(), cell()], vec![cell(), cell(), cell()]];
            let text = Layout::plain(width, 24).columns(2, rows.clone());
            let words = rows.iter().flatten().flatten().flat_map(|text| text.split_whitespace());
            assert_eq!(text.split_whitespace().sorted().collect_vec(), words.sorted().collect_vec());
            assert!(text.lines().all(|line| line.len() <= width || !line.contains(' ')), "{width}\n{text}");
        }
    }
}
