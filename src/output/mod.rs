//! Everything that the user sees: tables, prompts, progress and the versioned report.

mod account;
mod audit;
mod findings;
mod json;
mod layout;
mod live;
pub mod plan;
pub mod prompt;
pub mod report;
mod summary;
mod ui;

pub use crate::drain::verdict::Verdict;
pub use account::{Account, NodeAccount, Source};
pub use layout::Layout;
pub use live::Fleet;
pub use ui::Ui;
