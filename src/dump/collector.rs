//! Puts the objects that are found into a snapshot.

use std::marker::PhantomData;
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::{Map, Value};

use super::coverage::Evidence;
use super::limits::Meter;
use super::survey;
use crate::input;
use crate::snapshot::{Kind, KindVisitor, Object, Pod, Pool, Slot, Snapshot};

#[derive(Default)]
pub struct Collector {
    snapshot: Snapshot,
    pool: Pool,
    meter: Rc<Meter>,
    file: FileNotes,
    evidence: Evidence,
    /// On another thread, changes wait here for the collector that has the snapshot.
    staged: Option<Staged>,
}

pub type Staged = Vec<Box<dyn FnOnce(&mut Collector) + Send>>;

#[derive(Default)]
struct FileNotes {
    implied_kind: Option<Kind>,
    has_kubernetes_fields: bool,
    listed_anything: bool,
    was_of_use: bool,
    held_needed_kinds: bool,
}

impl FileNotes {
    fn note(&mut self, kind: Kind) {
        self.was_of_use = true;
        self.held_needed_kinds |= survey::is_needed(kind);
    }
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
    kind: Kind,
    fields: D,
    input: PhantomData<&'de ()>,
}

impl<'de, D: Deserializer<'de>> KindVisitor for Addition<'_, 'de, D> {
    type Output = Result<(), D::Error>;

    fn visit<T: Object>(self, slot: Slot<T>) -> Self::Output {
        self.collector.insert(self.kind, slot, T::deserialize(self.fields)?)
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
    pub fn staging(implied_kind: Option<Kind>) -> Self {
        Self {
            file: FileNotes { implied_kind, ..FileNotes::default() },
            staged: Some(Staged::new()),
            ..Self::default()
        }
    }

    pub fn into_staged(self) -> Staged {
        self.staged.unwrap_or_default()
    }

    pub fn apply(&mut self, staged: Staged) {
        staged.into_iter().for_each(|change| change(self));
    }

    fn change(&mut self, change: impl FnOnce(&mut Self) + Send + 'static) {
        match &mut self.staged {
            Some(staged) => staged.push(Box::new(change)),
            None => change(self),
        }
    }

    pub fn finish(self) -> (Snapshot, Evidence) {
        (self.snapshot, self.evidence)
    }

    pub fn note_loss(&mut self, loss: String) {
        self.evidence.loss.get_or_insert(loss);
    }

    pub fn saw_event_list(&mut self) {
        self.change(|collector| collector.evidence.has_event_list = true);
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

    pub fn saw_unreadable(&mut self, kind: Kind) {
        self.file.note(kind);
    }

    pub fn saw_entry(&mut self) {
        self.file.listed_anything = true;
    }

    pub fn file_has_kubernetes_fields(&self) -> bool {
        self.file.has_kubernetes_fields
    }

    pub fn file_listed_anything(&self) -> bool {
        self.file.listed_anything
    }

    pub fn file_held_needed_kinds(&self) -> bool {
        self.file.held_needed_kinds
    }

    pub fn file_was_of_use(&self) -> bool {
        self.file.was_of_use
    }

    pub fn end_object(&self) {
        self.meter.end_object();
    }

    pub fn add<'de, D: Deserializer<'de>>(&mut self, kind: Kind, fields: D) -> Result<(), D::Error> {
        kind.dispatch(Addition { collector: self, kind, fields, input: PhantomData })
    }

    /// Having seen a list of this kind, an object that is missing does not exist.
    pub fn saw_list(&mut self, kind: Kind, length: usize, has_next_page: bool) {
        self.change(move |collector| {
            collector.file.note(kind);
            collector.evidence.saw_list(kind, length, has_next_page);
            kind.dispatch(MarkKnown(&mut collector.snapshot));
        });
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
            Unlabelled::Pod(pod) if kind == Kind::Pod => self.insert(kind, |snapshot| &mut snapshot.pods, *pod),
            Unlabelled::Pod(_) => Ok(()),
            Unlabelled::Json(text) => self.add_parsed(kind, &serde_json::from_str(&text).map_err(E::custom)?),
        }
    }

    /// The parser is past the object by now, and an error says so.
    pub fn add_parsed<E: Error>(&mut self, kind: Kind, object: &Value) -> Result<(), E> {
        self.add(kind, object).map_err(|error| {
            let problem = input::without_content(&error.to_string()).replace('`', "");
            E::custom(format_args!("a {kind} has a flaw ({problem}) before the text"))
        })
    }

    fn insert<T: Object, E: Error>(&mut self, kind: Kind, slot: Slot<T>, mut object: T) -> Result<(), E> {
        if object.meta().name.is_empty() {
            return Err(E::custom("an object has no metadata.name"));
        }
        self.change(move |collector| {
            object.shrink(&mut collector.pool);
            slot(&mut collector.snapshot).insert(object);
            collector.file.note(kind);
        });
        Ok(())
    }
}
