//! JSON on stdout that is safe on a terminal.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::text::is_unprintable;

pub fn print(value: &impl Serialize, is_indented: bool) -> io::Result<()> {
    let mut out = Escaping(BufWriter::with_capacity(1 << 16, io::stdout().lock()));
    if is_indented { serde_json::to_writer_pretty(&mut out, value) } else { serde_json::to_writer(&mut out, value) }?;
    writeln!(out)?;
    out.flush()
}

/// JSON escapes only the ASCII controls, and the others can drive a terminal too.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    /// Serde writes whole characters.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|byte| *byte < 0x7f) {
            return self.0.write(bytes);
        }
        for c in String::from_utf8_lossy(bytes).chars() {
            if is_unprintable(c) { write!(self.0, "\\u{:04x}", u32::from(c)) } else { write!(self.0, "{c}") }?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
