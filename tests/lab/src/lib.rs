//! A real Kubernetes control plane on loopback, with simulated kubelets, for the tests, the demo
//! and the benchmarks. Every call blocks, and one that returns no `Result` panics on failure.
//!
//! ```
//! use lab::*;
//!
//! let lab = Lab::crowded([deployment("web", 3).starts_in(1.0), pdb("web").max_unavailable(1)]);
//! lab.drain("node-a").exits(Exit::Done).finds("pdb-paced", Severity::Info, "shop/web");
//! assert_eq!(lab.history().fewest_ready("web"), 2);
//! ```
//!
//! [`RealLab`] has real nodes instead, for what depends on a kubelet or on traffic.
//!
//! The programs come from conda-forge on first use. `LAB_KUBERNETES` picks their version, and
//! `LAB_BIN` names a folder that already holds them.

mod api;
mod cluster;
mod control_plane;
mod install;
mod janitor;
mod kind;
mod kubelets;
mod objects;
mod real;
mod run;
mod servers;
mod settle;
mod users;
mod wait;

pub use api::{Api, ApiError};
pub use cluster::Lab;
pub use http::Method;
pub use install::{conda_packages, has_kubernetes, programs};
pub use janitor::Scratch;
pub use kind::Kind;
pub use kubelets::{History, Kubelets, Termination};
pub use objects::*;
pub use real::*;
pub use run::*;
pub use rustix::process::Signal;
pub use serde_json::json;
pub use servers::{Admission, Fault, Proxy, SlowLink, Webhook};
pub use users::{Request, User, cluster_role};
pub use wait::{PATIENCE, poll, wait_for, wait_until};
