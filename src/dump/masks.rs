//! What redaction leaves in place of a value. Two masks are alike, but what they hide need not be.

use std::net::IpAddr;

use memchr::memmem;

use crate::snapshot::{Address, EXTERNAL_IP, INTERNAL_IP, Node, Snapshot, Store};

/// How Troubleshoot's masks begin: the one for all values, and the tokens that stand for one value each.
const OPENINGS: [&[u8]; 2] = [b" ***HIDDEN", b" ***TOKEN_"];
const WORDS: [&str; 7] =
    ["***", "hidden", "redacted", "masked", "removed", "xxxx", "00000000-0000-0000-0000-000000000000"];

pub fn is_mask(value: &str) -> bool {
    let has = |word: &&str| value.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()));
    // Nearly every value is a real UID.
    let is_random_uuid = value.len() == 36 && value.as_bytes()[14] == b'4' && !value.contains(['x', 'X', '*']);
    !is_random_uuid && WORDS.iter().any(has)
}

/// Redaction works on text, and leaves `address: ***HIDDEN***`, which YAML takes for an alias.
pub fn make_plain_scalars(line: &mut [u8]) {
    for opening in OPENINGS {
        let mut from = 0;
        while let Some(found) = memmem::find(&line[from..], opening) {
            from += found + 1;
            line[from] = b'_';
        }
    }
}

pub fn hides_node_names(snapshot: &Snapshot) -> bool {
    snapshot.nodes.iter().any(|node| node.name().contains("*HIDDEN*"))
}

pub fn drop_addresses(nodes: &mut Store<Node>) {
    let is_real = |entry: &Address| match entry.kind.as_str() {
        INTERNAL_IP | EXTERNAL_IP => entry.address.parse::<IpAddr>().is_ok_and(|address| !address.is_unspecified()),
        _ => !entry.address.contains('*'),
    };
    let unmasked = nodes.iter().map(|node| {
        let mut node = Node::clone(node);
        node.status.addresses = node.status.addresses.iter().filter(|entry| is_real(entry)).cloned().collect();
        node
    });
    *nodes = unmasked.collect();
}
