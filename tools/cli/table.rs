//! Prints aligned tables to the terminal.

use std::io::{self, Write};

pub fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| escape_control_chars(&cell)));
    let rows: Vec<_> = [header.map(str::to_uppercase)].into_iter().chain(rows).collect();
    let get_width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| get_width(column).unwrap_or_default());
    let mut writer = io::stdout().lock();
    for row in &rows {
        let (last_cell, cells) = row.split_last().unzip();
        for (cell, width) in cells.unwrap_or_default().iter().zip(widths) {
            write!(writer, "{cell:width$}  ")?;
        }
        writeln!(writer, "{}", last_cell.map_or("", String::as_str))?;
    }
    Ok(())
}

/// Prevents terminal escape injection: `text` may come from an API caller.
pub fn escape_control_chars(text: &str) -> String {
    let escape = |character: char| {
        if character.is_control() {
            character.escape_default().to_string()
        } else {
            character.into()
        }
    };
    text.chars().map(escape).collect()
}
