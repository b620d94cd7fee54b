//! The lines that kubectl writes around its data, which a redirection of both streams saves with it.

use memchr::memmem;
use strum::VariantArray;

use super::survey;
use crate::snapshot::Kind;

#[derive(Clone, Copy)]
pub enum Noise {
    Remark,
    NoResources,
    Error(KubectlError),
}

#[derive(Clone, Copy)]
pub struct KubectlError {
    pub names_a_needed_kind: bool,
}

const REMARKS: [&str; 6] = ["#", "%", "```", "Warning: ", "\x1b[33;1mWarning:", "Cluster info dumped to "];
const ERRORS: [&str; 4] =
    ["Error from server", "error: ", "Unable to connect to the server", "The connection to the server"];

/// For a line that is not indented.
pub fn classify(line: &[u8]) -> Option<Noise> {
    let opens_with = |openings: &[&str]| openings.iter().any(|opening| line.starts_with(opening.as_bytes()));
    if opens_with(&REMARKS) || is_klog(line) {
        Some(Noise::Remark)
    } else if opens_with(&["No resources found"]) {
        Some(Noise::NoResources)
    } else if opens_with(&ERRORS) {
        let is_named = |kind: &Kind| survey::is_needed(*kind) && memmem::find(line, kind.plural().as_bytes()).is_some();
        Some(Noise::Error(KubectlError { names_a_needed_kind: Kind::VARIANTS.iter().any(is_named) }))
    } else {
        None
    }
}

/// Such as `E0131 12:00:00.000000`, which a broken aggregated API draws from every command.
fn is_klog(line: &[u8]) -> bool {
    matches!(line, [b'I' | b'W' | b'E', b'0' | b'1', _, _, _, b' ', _, _, b':', _, _, b':', ..])
}
