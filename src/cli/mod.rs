//! The command line: raw flags, and the options that they are resolved into once.

mod args;
pub mod completion;
mod options;
mod values;

pub use args::Args;
pub use options::*;
