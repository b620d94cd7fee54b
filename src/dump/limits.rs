//! Bounds on what is read, so that a wrong or endless input ends in an error.

use std::cell::Cell;
use std::io;

pub struct Limit {
    bytes: u64,
    stated: &'static str,
}

/// 150,000 pods with their managed fields, indented, come to about half of this.
pub const MAX_DUMP: Limit = Limit { bytes: 8 << 30, stated: "it is larger than the limit of 8 GiB" };
/// The API server stores no object above a few MiB.
const MAX_OBJECT: Limit = Limit { bytes: 32 << 20, stated: "one object is larger than the limit of 32 MiB" };

impl Limit {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    #[inline]
    pub fn check(&self, size: u64) -> io::Result<()> {
        if size > self.bytes { Err(io::Error::other(self.stated)) } else { Ok(()) }
    }
}

/// Counts bytes for the reader, while the parser tells it where objects end.
#[derive(Default)]
pub struct Meter {
    total: Cell<u64>,
    in_object: Cell<u64>,
}

impl Meter {
    #[inline]
    pub fn add(&self, bytes: usize) -> io::Result<()> {
        for (count, limit) in [(&self.total, MAX_DUMP), (&self.in_object, MAX_OBJECT)] {
            count.set(count.get().saturating_add(bytes as u64));
            limit.check(count.get())?;
        }
        Ok(())
    }

    pub fn end_object(&self) {
        self.in_object.set(0);
    }
}
