//! Printing, in kubectl's manner. The JSON is the HTTP API's, and the YAML says the same.

mod document;
mod table;
mod text;

use std::io::{self, Write};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::json;

pub use self::table::{Layout, Table};
pub use self::text::printable;
use crate::rows::Row;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    /// The table, with more columns
    Wide,
    Json,
    #[value(alias = "yml")]
    Yaml,
    /// Names or IDs alone
    Name,
}

impl Format {
    /// Whether a person reads the output, rather than a program.
    pub fn is_table(self) -> bool {
        matches!(self, Format::Table | Format::Wide)
    }
}

/// Unlike `println!`, it does not panic when the reader has left.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

/// The value as JSON or YAML, or `None` if the format is neither.
pub fn document(value: &impl Serialize, format: Format) -> io::Result<Option<String>> {
    match format {
        Format::Json => document::json(value).map(Some),
        Format::Yaml => document::yaml(value).map(Some),
        Format::Table | Format::Wide | Format::Name => Ok(None),
    }
}

pub fn one<T: Row>(item: &T, format: Format) -> io::Result<()> {
    Printer::new(format, Layout::default()).one(item)
}

pub fn all<T: Row>(items: &[T], format: Format) -> io::Result<()> {
    Printer::new(format, Layout::default()).all(items)
}

pub struct Printer {
    format: Format,
    table: Table,
}

impl Printer {
    pub fn new(format: Format, layout: Layout) -> Printer {
        Printer { format, table: Table::new(Layout { wide: format == Format::Wide, ..layout }) }
    }

    pub fn one<T: Row>(mut self, item: &T) -> io::Result<()> {
        match document(item, self.format)? {
            Some(text) => print(&text),
            None => self.feed(std::slice::from_ref(item)),
        }
    }

    pub fn all<T: Row>(mut self, items: &[T]) -> io::Result<()> {
        match self.format {
            Format::Json => print(&document::json(&json!({T::PLURAL: items}))?),
            Format::Yaml => print(&document::yaml(&json!({T::PLURAL: items}))?),
            Format::Table | Format::Wide | Format::Name => self.feed(items),
        }
    }

    /// Prints items as they come: under one header, or as a line of JSON or a YAML document each.
    pub fn feed<T: Row>(&mut self, items: &[T]) -> io::Result<()> {
        match self.format {
            Format::Json => items.iter().try_for_each(|item| print(&document::json_line(item)?)),
            Format::Yaml => {
                items.iter().try_for_each(|item| print(&format!("---\n{}", document::yaml(item)?)))
            }
            Format::Name => items.iter().try_for_each(|item| print(&printable(&item.name()))),
            Format::Table | Format::Wide => {
                self.table.lines(items, SystemTime::now()).iter().try_for_each(|line| print(line))
            }
        }
    }
}
