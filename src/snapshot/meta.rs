//! Object metadata, and the small types that every kind is built from.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Kind, Labels, api_group};

pub type Str = compact_str::CompactString;

/// A list that, like Go's, may be written as `null`. Clones share their items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct List<T>(Arc<[T]>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<Vec<T>>::deserialize(deserializer)?.map_or_default(Arc::from)))
    }
}

/// For the fields that people and some clients write as `null` when they are empty.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(field: D) -> Result<T, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}

/// A field whose presence matters and whose content does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Present;

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

/// An entry of which only the name matters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Str,
}

/// An object's namespace, empty for a cluster-wide kind, and its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub namespace: Str,
    pub name: Str,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Str,
    pub namespace: Str,
    pub uid: Str,
    pub resource_version: Str,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    /// When the grace period ends, not when it began.
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Annotations,
    pub owner_references: List<OwnerRef>,
    pub finalizers: List<Str>,
    /// We have written to this node, and the server does not list the cordon among our fields.
    #[serde(rename = "managedFields", deserialize_with = "lacks_our_cordon")]
    pub lacks_our_cordon: bool,
}

/// The name under which the server tracks the fields that we set.
pub const FIELD_MANAGER: &str = "safe-drain";

fn lacks_our_cordon<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Entry {
        manager: Str,
        fields_v1: Option<Fields>,
    }

    #[derive(Deserialize)]
    struct Fields {
        #[serde(rename = "f:spec")]
        spec: Option<SpecFields>,
    }

    #[derive(Deserialize)]
    struct SpecFields {
        #[serde(rename = "f:unschedulable")]
        cordon: Option<Present>,
    }

    let entries = Option::<Vec<Entry>>::deserialize(deserializer)?.unwrap_or_default();
    let ours = entries.into_iter().find(|entry| entry.manager == FIELD_MANAGER);
    Ok(ours.is_some_and(|entry| entry.fields_v1.and_then(|fields| fields.spec?.cordon).is_none()))
}

impl Meta {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The resource version as a number; zero where a dump has none.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Str,
    pub kind: Str,
    pub name: Str,
    pub uid: Str,
    pub controller: Option<bool>,
}

impl OwnerRef {
    pub fn built_in_kind(&self) -> Option<Kind> {
        Kind::of(&self.api_version, &self.kind)
    }

    /// The groups of custom resources must contain a dot, and those of built-in owners have none.
    pub fn is_custom(&self) -> bool {
        api_group(&self.api_version).contains('.')
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Str,
    pub status: Str,
    pub reason: Option<Str>,
    pub message: Option<Str>,
    pub last_transition_time: Option<Timestamp>,
    pub last_heartbeat_time: Option<Timestamp>,
}

impl Condition {
    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

impl List<Condition> {
    pub fn find(&self, kind: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.kind == kind)
    }
}

/// The annotations that a drain reads. The others can be large, and can hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Annotations(Labels);

/// On a pod of an indexed Job, how often its index has failed before.
pub const INDEX_FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";

/// By the start of the key.
static KEPT_ANNOTATIONS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let own = ["safe-drain/", "kubernetes.io/config.mirror", "kubernetes.io/limit-ranger", INDEX_FAILURE_COUNT];
    own.into_iter().chain(crate::projects::annotations()).collect()
});

impl Deref for Annotations {
    type Target = Labels;
    fn deref(&self) -> &Labels {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Kept;

        impl<'de> Visitor<'de> for Kept {
            type Value = Labels;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of annotations")
            }

            fn visit_unit<E>(self) -> Result<Labels, E> {
                Ok(Labels::default())
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
                let mut kept = Vec::new();
                while let Some(key) = map.next_key::<Str>()? {
                    if KEPT_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)) {
                        kept.push((key, map.next_value::<Str>()?));
                    } else {
                        map.next_value::<IgnoredAny>()?;
                    }
                }
                Ok(kept.into_iter().collect())
            }
        }

        deserializer.deserialize_any(Kept).map(Self)
    }
}

/// An object of which only the metadata matters.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Bare {
    pub metadata: Meta,
}

untagged_objects!(Bare);
