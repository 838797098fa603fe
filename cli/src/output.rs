//! Printing, in kubectl's manner. The JSON is the HTTP API's.

use std::io::{self, Write};

use serde_json::json;

use crate::rows::Row;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    #[value(alias = "wide")]
    Table,
    Json,
    /// Names or IDs alone
    Name,
}

/// Unlike `println!`, it does not panic when the reader has left.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

pub fn one<T: Row>(item: &T, format: Format) -> io::Result<()> {
    match format {
        Format::Json => print(&serde_json::to_string_pretty(item)?),
        _ => Feed::new(format).show(vec![item.clone()]),
    }
}

pub fn all<T: Row>(items: &[T], format: Format) -> io::Result<()> {
    match format {
        Format::Json => print(&serde_json::to_string_pretty(&json!({T::PLURAL: items}))?),
        _ => Feed::new(format).show(items.to_vec()),
    }
}

/// Prints items as they come: under one header, or as a line of JSON each.
pub struct Feed {
    format: Format,
    widths: Vec<usize>,
}

impl Feed {
    pub fn new(format: Format) -> Feed {
        Feed { format, widths: Vec::new() }
    }

    pub fn show<T: Row>(&mut self, items: Vec<T>) -> io::Result<()> {
        match self.format {
            Format::Json => items.iter().try_for_each(|item| print(&serde_json::to_string(item)?)),
            Format::Name => items.iter().try_for_each(|item| print(&item.name())),
            Format::Table if items.is_empty() => Ok(()),
            Format::Table => {
                let header =
                    self.widths.is_empty().then(|| T::HEADER.iter().map(|title| title.to_string()).collect());
                self.table(&Vec::from_iter(header.into_iter().chain(items.iter().map(Row::cells))))
            }
        }
    }

    fn table(&mut self, rows: &[Vec<String>]) -> io::Result<()> {
        for row in rows {
            self.widths.resize(row.len(), 1);
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        rows.iter().try_for_each(|row| {
            // A dash keeps the columns countable for awk.
            let filled = |(index, cell): (usize, &String)| {
                if cell.is_empty() && index + 1 < row.len() { "-".into() } else { cell.clone() }
            };
            let cells = row
                .iter()
                .enumerate()
                .map(filled)
                .zip(&self.widths)
                .map(|(cell, width)| format!("{cell:width$}   "));
            print(cells.collect::<String>().trim_end())
        })
    }
}
