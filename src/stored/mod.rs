//! What the tool writes on the cluster's objects. Every later release must open these whole, so a
//! field may be added with a default, and any other change needs a new version and a migration.

mod record;
mod release;
mod serviced;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::snapshot::Meta;

pub use record::*;
pub use release::*;
pub use serviced::*;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("its annotation {0} has version {1}, from a later release of safe-drain")]
    Newer(&'static str, u32),
    #[error("its annotation {0} is damaged: {1}")]
    Damaged(&'static str, String),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// A value that is kept as versioned JSON in one annotation.
pub trait Stored: Serialize + DeserializeOwned {
    const ANNOTATION: &'static str;
    const VERSION: u32;

    fn read(meta: &Meta) -> Result<Option<Self>, Unreadable> {
        meta.annotations.get(Self::ANNOTATION).map(Self::decode).transpose()
    }

    fn decode(text: &str) -> Result<Self, Unreadable> {
        let damaged = |error: serde_json::Error| Unreadable::Damaged(Self::ANNOTATION, error.to_string());
        let Versioned { version, content } =
            serde_json::from_str::<Versioned<serde_json::Value>>(text).map_err(damaged)?;
        if version > Self::VERSION {
            return Err(Unreadable::Newer(Self::ANNOTATION, version));
        }
        Self::deserialize(content).map_err(damaged)
    }

    fn encode(&self) -> String {
        serde_json::json!(Versioned { version: Self::VERSION, content: self }).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opens_whole<T: Stored>(text: &str) {
        let as_json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(as_json(&T::decode(text).unwrap().encode()), as_json(text));
    }

    #[test]
    fn version_1_of_each_format_opens_whole() {
        let web = r#"{"namespace":"shop","name":"web","apiVersion":"apps/v1","kind":"Deployment","uid":"d1"}"#;
        opens_whole::<Record>(&format!(
            r#"{{"version":1,"by":"ops@bastion","at":"2027-01-02T03:04:05Z","wasCordoned":true,"attendedUntil":"2027-01-02T03:04:05Z",
            "leftLoadBalancers":"2027-01-02T03:04:05Z","left":["p1"],"unconfirmed":["p2"],"volumes":["pv-1"],
            "returning":{{"d1":["p3"]}},"replacements":[{{"workload":{web},"ready":3,"stranded":1}}]}}"#
        ));
        opens_whole::<Release>(
            r#"{"version":1,"at":"2027-01-02T03:04:05Z","replicaSet":"web-7d9c","replicaSetUid":"r1",
            "hash":"7d9c","ready":2,"readyElsewhere":1}"#,
        );
        opens_whole::<Serviced>(r#"{"version":1,"at":"2027-01-02T03:04:05Z","command":"ab12"}"#);
    }

    #[test]
    fn a_later_version_is_told_from_damage() {
        std::assert_matches!(Record::decode(r#"{"version":2,"by":7}"#), Err(Unreadable::Newer(_, 2)));
        std::assert_matches!(Record::decode(r#"{"version":1,"by":7}"#), Err(Unreadable::Damaged(..)));
        std::assert_matches!(Record::decode("yes"), Err(Unreadable::Damaged(..)));
    }

    #[test]
    fn a_command_keeps_the_hash_that_version_1_stored() {
        let stored = "90231d4e3970bc7bb8aa23a59b391c66ecd48007efcec9747bcfa1f036b9bb16";
        assert_eq!(Serviced::hash(["patch", "{node}"]), stored);
    }
}
