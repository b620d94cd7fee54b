//! Bounds on what is read, so that a wrong or endless input ends in an error.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

pub struct Limit {
    bytes: u64,
    stated: &'static str,
}

/// Our own words, as opposed to a library's, which may quote the input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub &'static str);

/// 150,000 pods with their managed fields, indented, come to about half of this.
pub const MAX_DUMP: Limit = Limit { bytes: 8 << 30, stated: "it is larger than the limit of 8 GiB" };
/// The API server takes no object above 3 MiB. Parsed, an object can take a hundred times the size of its text.
const MAX_OBJECT: Limit =
    Limit { bytes: 4 << 20, stated: "one object is larger than the limit of 4 MiB, not counting indentation" };
const MAX_INDENTED_OBJECT: Limit = Limit { bytes: 32 << 20, stated: "one object is larger than the limit of 32 MiB" };
const MAX_TAR_HEADER: Limit = Limit { bytes: 1 << 20, stated: "one tar header is larger than the limit of 1 MiB" };
/// serde_json has this limit of its own.
pub const MAX_DEPTH: usize = 128;
/// The YAML parser needs more than a thread has by default to get that deep.
pub const STACK_BYTES: usize = 32 << 20;
/// Two archives, one in the other, each with its gzip, and a gzipped file in that.
pub const MAX_LAYERS: usize = 5;
/// gzip can reach about 1,000, but only on one byte repeated.
const MAX_RATIO: u64 = 500;
const UNPACKED_FREELY: u64 = 64 << 20;

impl Limit {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    #[inline]
    pub fn check(&self, size: u64) -> io::Result<()> {
        if size > self.bytes { Err(io::Error::other(Refusal(self.stated))) } else { Ok(()) }
    }
}

#[derive(Default)]
struct Count(Cell<u64>);

impl Count {
    #[inline]
    fn add(&self, bytes: usize) -> u64 {
        self.0.set(self.0.get().saturating_add(bytes as u64));
        self.0.get()
    }
}

/// Counts bytes for the readers, while the parser tells it where objects end.
#[derive(Default)]
pub struct Meter {
    packed: Count,
    unpacked: Count,
    in_object: Count,
    in_indented_object: Count,
}

impl Meter {
    pub fn add_packed(&self, bytes: usize) -> io::Result<()> {
        MAX_DUMP.check(self.packed.add(bytes))
    }

    pub fn add_unpacked(&self, bytes: usize) -> io::Result<()> {
        let bytes_allowed = UNPACKED_FREELY + MAX_RATIO * self.packed.0.get();
        let by_ratio =
            Limit { bytes: bytes_allowed, stated: "it unpacks to more than the limit of 500 times its size" };
        let unpacked = self.unpacked.add(bytes);
        by_ratio.check(unpacked).and(MAX_DUMP.check(unpacked))
    }

    #[inline]
    pub fn add_line(&self, indentation: usize, text: usize) -> io::Result<()> {
        MAX_OBJECT.check(self.in_object.add(text))?;
        MAX_INDENTED_OBJECT.check(self.in_indented_object.add(indentation + text))
    }

    pub fn end_object(&self) {
        self.in_object.0.set(0);
        self.in_indented_object.0.set(0);
    }
}

/// Counts what an archive holds between two members. The library keeps that in memory.
#[derive(Default)]
pub struct HeaderMeter {
    bytes: Count,
    is_paused: Cell<bool>,
}

impl HeaderMeter {
    pub fn add(&self, bytes: usize) -> io::Result<()> {
        if self.is_paused.get() { Ok(()) } else { MAX_TAR_HEADER.check(self.bytes.add(bytes)) }
    }

    pub fn pause(&self) {
        self.is_paused.set(true);
    }

    pub fn restart(&self) {
        self.is_paused.set(false);
        self.bytes.0.set(0);
    }
}

/// Tells a meter of all that is read through it.
pub struct Metered<R, M> {
    source: R,
    meter: Rc<M>,
    add: fn(&M, usize) -> io::Result<()>,
}

impl<R, M> Metered<R, M> {
    pub fn new(source: R, meter: Rc<M>, add: fn(&M, usize) -> io::Result<()>) -> Self {
        Self { source, meter, add }
    }
}

impl<R: Read, M> Read for Metered<R, M> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        (self.add)(&self.meter, length).map(|()| length)
    }
}
