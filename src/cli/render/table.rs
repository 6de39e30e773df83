//! A table with notes under it, for a terminal or as Markdown.

use crate::sys::text::join;
use clap::builder::styling::Style;

use super::{STRONG, markdown, printable};

#[derive(Debug, Default)]
pub struct Table {
    pub title: Option<String>,
    rows: Vec<Vec<(String, Style)>>,
    pub notes: Vec<String>,
}

impl Table {
    pub fn new<T: ToString>(headings: impl IntoIterator<Item = T>) -> Self {
        Self {
            rows: vec![headings.into_iter().map(|text| (text.to_string(), STRONG)).collect()],
            ..Self::default()
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|text| (text, Style::new())).collect());
    }

    /// Colours a cell of the last row.
    pub fn style(&mut self, column: usize, style: Style) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.get_mut(column)) {
            cell.1 = style;
        }
    }

    pub fn print(&self) {
        let mut widths = vec![0; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
        for (column, (text, _)) in self.rows.iter().flat_map(|row| row.iter().enumerate()) {
            // One very long name should not push every other row off the screen.
            widths[column] = widths[column].max(text.chars().count().min(80));
        }
        let mut text = self
            .title
            .as_ref()
            .map_or(String::new(), |title| format!("{STRONG}{}{STRONG:#}\n", printable(title)));
        for row in &self.rows {
            let cell = |((text, style), width): (&(String, Style), &usize)| {
                format!(
                    "{style}{}{style:#}{}",
                    printable(text),
                    " ".repeat(width.saturating_sub(text.chars().count()))
                )
            };
            text += join(row.iter().zip(&widths).map(cell), "  ").trim_end();
            text.push('\n');
        }
        for note in &self.notes {
            text += &format!("{}\n", printable(note));
        }
        anstream::print!("{text}");
    }

    pub fn to_markdown(&self) -> String {
        let line = |row: &Vec<(String, Style)>| {
            format!("| {} |\n", join(row.iter().map(|(text, _)| markdown(text)), " | "))
        };
        let mut text = self
            .title
            .as_ref()
            .map_or(String::new(), |title| format!("### {}\n\n", markdown(title)));
        for (index, row) in self.rows.iter().enumerate() {
            text += &line(row);
            if index == 0 {
                text += &format!("|{}\n", "---|".repeat(row.len()));
            }
        }
        text.push('\n');
        for note in &self.notes {
            text += &format!("- {}\n", markdown(note));
        }
        text + "\n"
    }
}
