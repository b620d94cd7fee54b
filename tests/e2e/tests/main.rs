//! The built plugin against a real control plane: one module for each topic.

mod budgets;
mod capacity;
mod connection;
mod consent;
mod differential;
mod dumps;
mod ecosystem;
mod faults;
mod findings;
mod incidents;
mod install;
mod kubectl_flags;
mod large;
mod output;
mod pace;
mod recipes;
mod record;
mod rights;
mod roll;
mod simulated_kubelet;
mod support;
mod surge;
mod surprises;
mod targets;
mod the_lab;
mod turns;
