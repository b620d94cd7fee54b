//! Plans and drains Kubernetes nodes. Data flows one way: options, snapshot, plan, consent, drain, report.

pub mod cli;
mod cluster;
pub mod commands;
pub mod connect;
mod drain;
pub mod dump;
mod event;
pub mod finding;
#[cfg(test)]
mod fixtures;
mod input;
mod memo;
pub mod output;
pub mod placement;
pub mod plan;
pub mod policy;
pub mod projects;
pub mod snapshot;
mod stored;
pub mod supervisor;
mod text;
