//! JSON that is safe on a terminal.

use std::io::{self, Write};

use serde::Serialize;

use crate::text::is_unprintable;

pub fn write(out: &mut dyn Write, value: &impl Serialize, is_indented: bool) -> io::Result<()> {
    let mut out = Escaping(out);
    if is_indented { serde_json::to_writer_pretty(&mut out, value) } else { serde_json::to_writer(&mut out, value) }?;
    writeln!(out)
}

pub fn line(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    // Our types have string keys, and memory takes any write.
    let _ = serde_json::to_writer(Escaping(&mut bytes), value);
    String::from_utf8_lossy_owned(bytes)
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
