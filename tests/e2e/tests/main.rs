//! The built plugin against a real control plane: one module for each topic.

mod the_lab;
