//! Everything that the user sees: tables, prompts, progress and the versioned report.

mod account;
mod audit;
mod findings;
mod json;
mod layout;
mod live;
mod markdown;
pub mod plan;
pub mod prompt;
pub mod question;
pub mod report;
pub mod saved_policy;
mod schedule;
mod status;
mod streams;
mod summary;
#[cfg(test)]
mod tests;
mod ui;
mod yaml;

pub use crate::drain::verdict::Verdict;
pub use account::{Account, NodeAccount, Source};
pub use layout::Layout;
pub use live::Fleet;
pub use streams::{flush, flush_while_read};
pub use ui::Ui;
