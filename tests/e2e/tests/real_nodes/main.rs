//! Tests on real nodes. They run one at a time.

mod the_lab;
mod traffic;
