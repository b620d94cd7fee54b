//! The built plugin against a real control plane: one module for each topic.

mod differential;
mod the_lab;
