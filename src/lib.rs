//! Plans and drains Kubernetes nodes. Data flows one way: options, snapshot, plan, consent, drain, report.

pub mod connect;
pub mod dump;
pub mod placement;
pub mod snapshot;
