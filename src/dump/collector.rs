//! Puts the objects that are found into a snapshot.

use std::marker::PhantomData;
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::{Map, Value};

use super::limits::Meter;
use crate::snapshot::{Kind, KindVisitor, Object, Pod, Pool, Slot, Snapshot};

#[derive(Default)]
pub struct Collector {
    snapshot: Snapshot,
    pool: Pool,
    meter: Rc<Meter>,
    file: FileNotes,
}

#[derive(Default)]
struct FileNotes {
    implied_kind: Option<Kind>,
    has_kubernetes_fields: bool,
    was_of_use: bool,
}

/// An item that does not say its kind, held until its list does.
pub enum Unlabelled {
    /// Pods can be told by their shape, and are too many to hold as text.
    Pod(Box<Pod>),
    Json(String),
}

/// Adds one object as the model type of its kind.
struct Addition<'c, 'de, D> {
    collector: &'c mut Collector,
    fields: D,
    input: PhantomData<&'de ()>,
}

impl<'de, D: Deserializer<'de>> KindVisitor for Addition<'_, 'de, D> {
    type Output = Result<(), D::Error>;

    fn visit<T: Object>(self, slot: Slot<T>) -> Self::Output {
        self.collector.insert(slot, T::deserialize(self.fields)?)
    }
}

struct MarkKnown<'s>(&'s mut Snapshot);

impl KindVisitor for MarkKnown<'_> {
    type Output = ();

    fn visit<T: Object>(self, slot: Slot<T>) {
        slot(self.0).mark_known();
    }
}

impl Collector {
    pub fn into_snapshot(self) -> Snapshot {
        self.snapshot
    }

    pub fn meter(&self) -> Rc<Meter> {
        self.meter.clone()
    }

    pub fn begin_file(&mut self, implied_kind: Option<Kind>) {
        self.meter.end_object();
        self.file = FileNotes { implied_kind, ..FileNotes::default() };
    }

    pub fn implied_kind(&self) -> Option<Kind> {
        self.file.implied_kind
    }

    pub fn saw_kubernetes_field(&mut self) {
        self.file.has_kubernetes_fields = true;
    }

    pub fn file_resembles_a_dump(&self) -> bool {
        self.file.has_kubernetes_fields || self.file.implied_kind.is_some()
    }

    pub fn file_was_of_use(&self) -> bool {
        self.file.was_of_use
    }

    pub fn end_object(&self) {
        self.meter.end_object();
    }

    pub fn add<'de, D: Deserializer<'de>>(&mut self, kind: Kind, fields: D) -> Result<(), D::Error> {
        kind.dispatch(Addition { collector: self, fields, input: PhantomData })
    }

    /// Having seen a list of this kind, an object that is missing does not exist.
    pub fn mark_known(&mut self, kind: Kind) {
        self.file.was_of_use = true;
        kind.dispatch(MarkKnown(&mut self.snapshot));
    }

    pub fn hold(&mut self, mut fields: Map<String, Value>) -> Option<Unlabelled> {
        let metadata = fields.get_mut("metadata")?.as_object_mut().filter(|metadata| metadata.contains_key("name"))?;
        metadata.remove("managedFields");
        let item = Value::Object(fields);
        Some(match item.pointer("/spec/containers").and_then(|_| Pod::deserialize(&item).ok()) {
            Some(mut pod) => {
                pod.shrink(&mut self.pool);
                Unlabelled::Pod(Box::new(pod))
            }
            None => Unlabelled::Json(item.to_string()),
        })
    }

    pub fn add_held<E: Error>(&mut self, kind: Kind, item: Unlabelled) -> Result<(), E> {
        match item {
            Unlabelled::Pod(pod) if kind == Kind::Pod => self.insert(|snapshot| &mut snapshot.pods, *pod),
            Unlabelled::Pod(_) => Ok(()),
            Unlabelled::Json(text) => self.add_parsed(kind, &serde_json::from_str(&text).map_err(E::custom)?),
        }
    }

    /// The parser is past the object by now, so an error names it.
    pub fn add_parsed<E: Error>(&mut self, kind: Kind, object: &Value) -> Result<(), E> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        self.add(kind, object).map_err(|error| E::custom(format_args!("{kind} {name}: {error}, found")))
    }

    fn insert<T: Object, E: Error>(&mut self, slot: Slot<T>, mut object: T) -> Result<(), E> {
        if object.meta().name.is_empty() {
            return Err(E::custom("an object has no metadata.name"));
        }
        object.shrink(&mut self.pool);
        slot(&mut self.snapshot).insert(object);
        self.file.was_of_use = true;
        Ok(())
    }
}
