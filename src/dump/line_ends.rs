//! Ends every line with a line feed alone, so that whatever looks at lines knows one form.

use std::io::{self, Read};

pub struct LineFeeds<R> {
    source: R,
    follows_return: bool,
}

impl<R> LineFeeds<R> {
    pub fn new(source: R) -> Self {
        Self { source, follows_return: false }
    }
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        if !self.follows_return && !buffer[..length].contains(&b'\r') {
            return Ok(length);
        }
        let mut kept = 0;
        for at in 0..length {
            let byte = buffer[at];
            if !(std::mem::replace(&mut self.follows_return, byte == b'\r') && byte == b'\n') {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }
        // Zero would mean the end.
        if kept == 0 && length > 0 { self.read(buffer) } else { Ok(kept) }
    }
}
