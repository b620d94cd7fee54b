//! Names that an edit by hand has set slightly apart. Each would match nothing, and its blockers would be lost.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use itertools::Itertools;
use strum::VariantArray;
use unicode_normalization::UnicodeNormalization;

use super::coverage::namespaces;
use crate::snapshot::{Kind, Snapshot, api_group};

fn folded(name: &str) -> String {
    name.trim().trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect()
}

/// A `List` says nothing of its items, so no guess is needed to read it.
pub fn with_list_corrected(kind: &str) -> String {
    if folded(kind) == "list" { "List" } else { kind }.to_owned()
}

/// The kind that was meant, where this one is not quite it.
pub fn misspelt_kind(api_version: &str, name: &str) -> Option<Kind> {
    let plain = folded(name);
    let (plain, name) = (plain.trim_suffix("list"), name.trim_suffix("List"));
    let is_meant = |kind: &Kind| kind.group() == api_group(api_version) && kind.to_string().eq_ignore_ascii_case(plain);
    Kind::VARIANTS.iter().copied().find(is_meant).filter(|kind| kind.to_string() != name)
}

pub fn check(snapshot: &Snapshot) -> Result<()> {
    let controllers = Kind::VARIANTS.iter().filter_map(|kind| snapshot.controllers(*kind)).flat_map(namespaces);
    let others = [namespaces(&snapshot.pods), namespaces(&snapshot.pdbs), namespaces(&snapshot.claims)];
    let nodes = snapshot.nodes.iter().map(|node| node.name()).chain(snapshot.pods.iter().map(|pod| pod.node()));
    let names: [(&str, BTreeSet<&str>); 2] = [
        ("namespaces", controllers.chain(others.into_iter().flatten()).collect()),
        ("nodes", nodes.map(|name| name.as_str()).collect()),
    ];
    for (what, names) in names {
        if let Some(second) = names.iter().duplicates_by(|name| folded(name)).next() {
            bail!("it has two {what} whose names differ only in case, spacing or form; one is {second:?}");
        }
    }
    Ok(())
}
