//! The objects of one kind, indexed so that judging a node costs no more than its own pods.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use serde::de::DeserializeOwned;

use super::{Key, Meta, Pool, Selector, Str};

pub trait Object: DeserializeOwned + Send + Sync + 'static {
    fn meta(&self) -> &Meta;

    /// What `Store::tagged` finds this object by.
    fn tags(&self) -> Vec<Tag> {
        Vec::new()
    }

    /// Gives up the memory that it can, for the kinds of which there are very many.
    fn shrink(&mut self, _: &mut Pool) {}
}

/// A hash of something to look up by. Lookups check each hit, so a collision costs only time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag(u64);

impl Tag {
    pub fn of(parts: &[&str]) -> Self {
        let mut hasher = DefaultHasher::new();
        parts.hash(&mut hasher);
        Self(hasher.finish())
    }

    /// For an object that selects pods, so that `Store::aimed_at` finds it.
    pub(super) fn of_selector(namespace: &str, selector: &Selector) -> Vec<Self> {
        match selector.anchors().last() {
            Some((key, values)) => values.iter().unique().map(|value| Self::of(&[namespace, key, value])).collect(),
            None => vec![Self::of(&[namespace])],
        }
    }
}

/// Why a kind's objects are unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Nothing has asked for them, or the dump lacks them.
    NotRead,
    Unreadable(String),
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotRead => "not in the input",
            Self::Unreadable(cause) => cause,
        })
    }
}

type Index<T> = HashMap<Tag, Vec<Arc<T>>>;

pub struct Store<T> {
    objects: BTreeMap<Key, Arc<T>>,
    by_tag: Index<T>,
    /// Built on first use. Each list is in order of namespace and name.
    by_label: OnceLock<Index<T>>,
    gap: Option<Gap>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self::with_gap(Some(Gap::NotRead))
    }
}

impl<T> Store<T> {
    fn with_gap(gap: Option<Gap>) -> Self {
        Self { objects: BTreeMap::new(), by_tag: HashMap::new(), by_label: OnceLock::new(), gap }
    }

    pub fn unreadable(cause: String) -> Self {
        Self::with_gap(Some(Gap::Unreadable(cause)))
    }

    pub fn gap(&self) -> Option<&Gap> {
        self.gap.as_ref()
    }

    pub fn is_known(&self) -> bool {
        self.gap.is_none()
    }

    /// From now on, an object that is not here does not exist.
    pub fn mark_known(&mut self) {
        self.gap = None;
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// In order of namespace and name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        self.objects.get(&Key::new(namespace, name))
    }

    /// For kinds that have no namespace.
    pub fn named(&self, name: &str) -> Option<&Arc<T>> {
        self.get("", name)
    }

    /// Those of the names that exist, in that order.
    pub fn all_named<'n>(
        &self,
        names: impl IntoIterator<Item = &'n Str, IntoIter: Clone>,
    ) -> impl Iterator<Item = &Arc<T>> + Clone {
        names.into_iter().filter_map(|name| self.named(name))
    }

    pub fn in_namespace<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        let start = Key::new(namespace, "");
        let onwards = self.objects.range(start.clone()..);
        onwards.take_while(move |(key, _)| key.namespace == start.namespace).map(|(_, object)| object)
    }

    /// A superset of the objects whose selector matches.
    pub(super) fn aimed_at<'a>(&'a self, meta: &Meta) -> impl Iterator<Item = &'a Arc<T>> {
        let namespace = meta.namespace.as_str();
        let tags = meta.labels.iter().map(move |(key, value)| Tag::of(&[namespace, key, value]));
        tags.chain([Tag::of(&[namespace])]).take_while(|_| !self.is_empty()).flat_map(|tag| self.tagged(tag))
    }

    pub(super) fn tagged(&self, tag: Tag) -> std::slice::Iter<'_, Arc<T>> {
        self.by_tag.get(&tag).map_or_default(Vec::as_slice).iter()
    }
}

impl<T: Object> Store<T> {
    /// Keeps the later version, since a watch can replay what a direct answer has overtaken.
    pub fn insert(&mut self, object: impl Into<Arc<T>>) {
        let object = object.into();
        self.remove(object.meta());
        if let std::collections::btree_map::Entry::Vacant(slot) = self.objects.entry(object.meta().key()) {
            for tag in object.tags() {
                self.by_tag.entry(tag).or_default().push(object.clone());
            }
            if let Some(index) = self.by_label.get_mut() {
                for (key, value) in object.meta().labels.iter() {
                    let carriers = index.entry(Tag::of(&[key, value])).or_default();
                    carriers.insert(place_in(carriers, object.meta()), object.clone());
                }
            }
            slot.insert(object);
            self.gap = None;
        }
    }

    /// Takes in the answer to a write, unless a watch has since shown the object to be gone.
    pub fn refresh(&mut self, object: Arc<T>) {
        let meta = object.meta();
        if self.get(&meta.namespace, &meta.name).is_some_and(|held| held.meta().uid == meta.uid) {
            self.insert(object);
        }
    }

    /// Removes the object of that name, unless the one held is a later version.
    pub fn remove(&mut self, meta: &Meta) {
        let key = meta.key();
        if self.objects.get(&key).is_some_and(|held| held.meta().version() <= meta.version()) {
            self.forget(&key);
        }
    }

    pub fn forget(&mut self, key: &Key) {
        let Some(old) = self.objects.remove(key) else { return };
        for tag in old.tags() {
            self.by_tag.entry(tag).or_default().retain(|held| !Arc::ptr_eq(held, &old));
        }
        let Some(index) = self.by_label.get_mut() else { return };
        for (key, value) in old.meta().labels.iter() {
            let carriers = index.entry(Tag::of(&[key, value])).or_default();
            let at = place_in(carriers, old.meta());
            carriers.drain(at..carriers.len().min(at + 1));
        }
    }

    /// The objects that match, in one namespace or in all.
    pub fn select(&self, namespace: Option<&str>, selector: &Selector) -> Vec<&Arc<T>> {
        let index = self.by_label.get_or_init(|| self.index_labels());
        let carriers = |(key, mut values): (&str, Vec<&str>)| {
            values.sort_unstable();
            values.dedup();
            let groups = values.iter().filter_map(|value| index.get(&Tag::of(&[key, value])));
            groups.map(|group| namespace.map_or(&group[..], |namespace| within(group, namespace))).collect::<Vec<_>>()
        };
        let size = |groups: &Vec<&[Arc<T>]>| groups.iter().map(|group| group.len()).sum::<usize>();
        let wanted = |object: &&Arc<T>| {
            let meta = object.meta();
            namespace.is_none_or(|namespace| meta.namespace == namespace) && selector.matches(&meta.labels)
        };
        match (selector.anchors().map(carriers).min_by_key(size), namespace) {
            (Some(groups), _) => groups.into_iter().flatten().filter(wanted).collect(),
            (None, Some(namespace)) => self.in_namespace(namespace).filter(wanted).collect(),
            (None, None) => self.iter().filter(wanted).collect(),
        }
    }

    fn index_labels(&self) -> Index<T> {
        let mut index = Index::new();
        for object in self.iter() {
            for (key, value) in object.meta().labels.iter() {
                index.entry(Tag::of(&[key, value])).or_default().push(object.clone());
            }
        }
        index
    }
}

fn place_in<T: Object>(sorted: &[Arc<T>], meta: &Meta) -> usize {
    sorted.partition_point(|other| (&other.meta().namespace, &other.meta().name) < (&meta.namespace, &meta.name))
}

/// One namespace's part of a list that is sorted by namespace.
fn within<'a, T: Object>(sorted: &'a [Arc<T>], namespace: &str) -> &'a [Arc<T>] {
    let onwards = &sorted[sorted.partition_point(|object| object.meta().namespace.as_str() < namespace)..];
    &onwards[..onwards.partition_point(|object| object.meta().namespace == namespace)]
}

impl<T: Object> FromIterator<T> for Store<T> {
    fn from_iter<I: IntoIterator<Item = T>>(objects: I) -> Self {
        let mut store = Self::with_gap(None);
        objects.into_iter().for_each(|object| store.insert(object));
        store
    }
}
