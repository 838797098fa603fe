//! Rows as aligned lines.

use std::time::SystemTime;

use super::text::printable;
use crate::rows::Row;

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub wide: bool,
    /// The first column is the namespace.
    pub namespaces: bool,
    pub no_headers: bool,
}

/// It remembers its columns' widths, so that the rows of a watch line up with those before them.
pub struct Table {
    layout: Layout,
    widths: Vec<usize>,
}

impl Table {
    pub fn new(layout: Layout) -> Table {
        Table { layout, widths: Vec::new() }
    }

    /// The header comes with the first row.
    pub fn lines<T: Row>(&mut self, items: &[T], now: SystemTime) -> Vec<String> {
        let mut rows = Vec::new();
        if self.widths.is_empty() && !items.is_empty() && !self.layout.no_headers {
            rows.push(self.shown::<T>("NAMESPACE", T::HEADER));
        }
        rows.extend(items.iter().map(|item| self.shown::<T>(item.namespace(), &item.cells(now))));
        self.align(&rows)
    }

    fn shown<T: Row>(&self, namespace: &str, cells: &[impl AsRef<str>]) -> Vec<String> {
        let columns = T::HEADER.iter().zip(cells);
        let cells = columns.filter(|(title, _)| self.layout.wide || !T::WIDE.contains(title));
        let namespace = self.layout.namespaces.then_some(namespace);
        namespace.into_iter().chain(cells.map(|(_, cell)| cell.as_ref())).map(String::from).collect()
    }

    pub fn align(&mut self, rows: &[Vec<String>]) -> Vec<String> {
        for row in rows {
            self.widths.resize(row.len(), 1);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let line = |row: &Vec<String>| {
            let mut line = String::new();
            for (index, (cell, width)) in row.iter().zip(&self.widths).enumerate() {
                // A dash keeps the columns countable for awk.
                let cell = if cell.is_empty() && index + 1 < row.len() { "-" } else { cell };
                line.push_str(&printable(cell));
                line.push_str(&" ".repeat(width - cell.chars().count() + 3));
            }
            line.trim_end().to_owned()
        };
        rows.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use serde::Serialize;

    use super::*;

    #[derive(Clone, PartialEq, Serialize)]
    struct Thing(&'static str, &'static str, &'static str);

    impl Row for Thing {
        const PLURAL: &str = "things";
        const HEADER: &[&str] = &["NAME", "MORE", "NOTE"];
        const WIDE: &[&str] = &["MORE"];

        fn name(&self) -> String {
            self.0.into()
        }

        fn namespace(&self) -> &str {
            "team"
        }

        fn cells(&self, _: SystemTime) -> Vec<String> {
            vec![self.0.into(), self.1.into(), self.2.into()]
        }
    }

    #[test]
    fn the_layout_chooses_the_columns_and_the_header() {
        let lines = |layout| Table::new(layout).lines(&[Thing("a", "", "x\x1b[2J")], UNIX_EPOCH);
        let plain = Layout::default();
        assert_eq!(lines(plain), ["NAME   NOTE", "a      x [2J"]);
        assert_eq!(lines(Layout { no_headers: true, ..plain }), ["a   x [2J"]);
        assert_eq!(
            lines(Layout { wide: true, namespaces: true, ..plain }),
            ["NAMESPACE   NAME   MORE   NOTE", "team        a      -      x [2J"]
        );
    }

    #[test]
    fn a_watch_has_one_header_and_its_rows_line_up() {
        let mut table = Table::new(Layout::default());
        assert!(table.lines::<Thing>(&[], UNIX_EPOCH).is_empty());
        assert_eq!(table.lines(&[Thing("longer", "", "")], UNIX_EPOCH), ["NAME     NOTE", "longer"]);
        assert_eq!(table.lines(&[Thing("é", "", "x")], UNIX_EPOCH), ["é        x"]);
    }
}
