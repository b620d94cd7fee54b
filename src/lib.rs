//! Plans and drains Kubernetes nodes. Data flows one way: options, snapshot, plan, consent, drain, report.

pub mod connect;
pub mod dump;
pub mod placement;
pub mod plan;
pub mod policy;
pub mod snapshot;
mod stored;
mod text;
