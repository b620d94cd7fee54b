//! The only code that holds a client.

pub mod access;
mod api;
pub mod cache;
mod clock;
pub mod events;
mod list;
pub mod lock;
pub mod manifests;
pub mod nodes;
pub mod pods;
pub mod read;
pub mod requests;
pub mod undo;
pub mod watch;

pub use api::{Api, ApiError, Path};
pub use list::Query;
