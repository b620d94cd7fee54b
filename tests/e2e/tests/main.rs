//! The built plugin against a real control plane: one module for each topic.


mod capacity;
mod connection;
mod consent;
mod counting;
mod deadline;
mod differential;
mod dumps;
mod ecosystem;
mod faults;
mod findings;
mod incidents;
mod install;
mod kubectl_flags;
mod large;
mod losses;
mod output;
mod pace;
mod pdbs;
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
mod traffic;
mod turns;
