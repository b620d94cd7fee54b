//! Finds the objects in a document as it streams by, whatever its syntax and the order of its keys.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::collector::{Collector, Unlabelled};
use super::lookalikes;
use crate::snapshot::{Kind, Str};

/// What is known so far of an object's kind, or of the kind of a list's items.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Unknown,
    Known(Kind),
    Foreign,
}

#[derive(Default)]
struct TypeMeta {
    api_version: Option<String>,
    kind: Option<String>,
}

impl TypeMeta {
    fn list_of(&self) -> Option<&str> {
        self.kind.as_deref()?.strip_suffix("List")
    }

    /// While more keys may come, a kind alone does not tell: other API groups have a `Node` too.
    fn sort(&self, is_complete: bool) -> Sort {
        let Some(name) = self.list_of().or(self.kind.as_deref()).filter(|name| !name.is_empty()) else {
            return Sort::Unknown;
        };
        match (name.parse().ok(), self.api_version.as_deref().filter(|version| !version.is_empty())) {
            (None, _) => Sort::Foreign,
            (Some(_), Some(version)) => Kind::of(version, name).map_or(Sort::Foreign, Sort::Known),
            (Some(kind), None) if is_complete || kind == Kind::Pod => Sort::Known(kind),
            (Some(_), None) => Sort::Unknown,
        }
    }
}

/// An object, a list or an array. It yields an item that has no kind, for its list to label.
pub struct Entry<'c> {
    collector: &'c mut Collector,
    /// What the enclosing list says of its items; `None` for a whole document.
    listed_as: Option<Sort>,
    /// YAML that stops halfway is still YAML.
    may_be_cut: bool,
    /// The items that were taken out of this list and parsed beforehand.
    earlier_items: Listed,
}

impl<'c> Entry<'c> {
    pub fn json_document(collector: &'c mut Collector) -> Self {
        Self { collector, listed_as: None, may_be_cut: false, earlier_items: Listed::default() }
    }

    pub fn yaml_document(collector: &'c mut Collector, earlier_items: Listed) -> Self {
        Self { collector, listed_as: None, may_be_cut: true, earlier_items }
    }

    /// Labels the items that a finished list was holding.
    fn close_list<E: Error>(&mut self, sort: Sort, items: Listed, has_next_page: bool) -> Result<(), E> {
        let has_own_kinds = items.count > items.held.len();
        let kind = match sort {
            Sort::Known(kind) => Some(kind),
            Sort::Unknown => self.collector.implied_kind().filter(|_| !items.held.is_empty() || !has_own_kinds),
            Sort::Foreign => None,
        };
        let Some(kind) = kind else { return Ok(()) };
        self.collector.saw_list(kind, items.count, has_next_page);
        items.held.into_iter().try_for_each(|item| self.collector.add_held(kind, item))
    }

    fn read_map<'de, A: MapAccess<'de>>(&mut self, mut map: A) -> Result<Option<Unlabelled>, A::Error> {
        let (mut meta, mut fields, mut items) = (TypeMeta::default(), Map::new(), None);
        let inherited = self.listed_as.unwrap_or(Sort::Unknown);
        while let Some(key) = map.next_key::<Str>()? {
            self.collector.saw_entry();
            let sort = if meta.kind.is_some() { meta.sort(false) } else { inherited };
            if matches!(key.as_str(), "apiVersion" | "kind" | "items") {
                self.collector.saw_kubernetes_field();
            }
            match (key.as_str(), sort) {
                ("apiVersion", _) => meta.api_version = map.next_value::<Value>()?.as_str().map(str::to_owned),
                ("kind", _) => meta.kind = map.next_value::<Value>()?.as_str().map(lookalikes::with_list_corrected),
                ("items", _) if meta.kind.is_none() || meta.list_of().is_some() => {
                    let listed = items.get_or_insert_with(|| std::mem::take(&mut self.earlier_items));
                    listed.append(map.next_value_seed(Items { collector: self.collector, sort })?);
                }
                (_, Sort::Known(kind)) if meta.list_of().is_none() && fields.is_empty() => {
                    self.collector.add(kind, MapAccessDeserializer::new(Resumed { key: Some(key), map }))?;
                    self.collector.end_object();
                    return Ok(None);
                }
                (_, Sort::Foreign) => drop(map.next_value::<IgnoredAny>()?),
                _ => drop(fields.insert(key.into(), map.next_value()?)),
            }
        }
        if meta.kind.is_some() {
            self.collector.end_object();
        }
        self.finish(&meta, fields, items)
    }

    fn finish<E: Error>(
        &mut self,
        meta: &TypeMeta,
        fields: Map<String, Value>,
        items: Option<Listed>,
    ) -> Result<Option<Unlabelled>, E> {
        let written =
            meta.api_version.as_deref().zip(meta.kind.as_deref()).filter(|_| meta.sort(true) == Sort::Foreign);
        if let Some(kind) = written.and_then(|(version, name)| lookalikes::misspelt_kind(version, name)) {
            self.collector.saw_unreadable(kind);
            return Err(E::custom(format_args!("the kind {kind} is misspelt in the object")));
        }
        match (meta.sort(true), items) {
            // kubectl writes the kind last.
            (_, Some(items))
                if self.may_be_cut && meta.kind.is_none() && meta.api_version.is_some() && items.count > 0 =>
            {
                return Err(E::custom("a list ends without its kind, so it was probably cut short"));
            }
            // An empty `List` does not say what was asked for.
            (Sort::Unknown, Some(items)) if meta.kind.is_some() && items.count == 0 => {}
            (sort, items) if items.is_some() || meta.list_of().is_some() => {
                if meta.list_of() == Some("Event") {
                    self.collector.saw_event_list();
                }
                let next_page = fields.get("metadata").and_then(|metadata| metadata["continue"].as_str());
                self.close_list(sort, items.unwrap_or_default(), next_page.is_some_and(|token| !token.is_empty()))?;
            }
            (Sort::Known(kind), _) => self.collector.add_parsed(kind, &Value::Object(fields))?,
            (Sort::Unknown, _) if self.listed_as.is_some() => return Ok(self.collector.hold(fields)),
            _ => {}
        }
        Ok(None)
    }
}

/// Anything that is neither a map nor a sequence is passed over.
macro_rules! pass_over_scalars {
    () => {
        pass_over_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("Kubernetes objects")
        }
    };
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Default::default())
        }
    )*};
}

impl<'de> Visitor<'de> for Entry<'_> {
    type Value = Option<Unlabelled>;

    pass_over_scalars!();

    fn visit_seq<A: SeqAccess<'de>>(mut self, items: A) -> Result<Self::Value, A::Error> {
        let items = Items { collector: self.collector, sort: Sort::Unknown }.visit_seq(items)?;
        self.close_list(Sort::Unknown, items, false).map(|()| None)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, map: A) -> Result<Self::Value, A::Error> {
        self.read_map(map)
    }
}

impl<'de> DeserializeSeed<'de> for Entry<'_> {
    type Value = Option<Unlabelled>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

struct Items<'c> {
    collector: &'c mut Collector,
    sort: Sort,
}

#[derive(Default)]
pub struct Listed {
    count: usize,
    held: Vec<Unlabelled>,
}

impl Listed {
    pub fn append(&mut self, more: Self) {
        self.count += more.count;
        self.held.extend(more.held);
    }
}

/// Some items of a list that has not said their kind.
pub fn read_items<'de, D: Deserializer<'de>>(collector: &mut Collector, parser: D) -> Result<Listed, D::Error> {
    Items { collector, sort: Sort::Unknown }.deserialize(parser)
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = Listed;

    pass_over_scalars!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Listed, A::Error> {
        let mut listed = Listed::default();
        while let Some(held) = items.next_element_seed(Entry {
            collector: self.collector,
            listed_as: Some(self.sort),
            may_be_cut: false,
            earlier_items: Listed::default(),
        })? {
            self.collector.saw_entry();
            self.collector.end_object();
            listed.count += 1;
            listed.held.extend(held);
        }
        Ok(listed)
    }

    /// A schema has a key `items` too.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Listed, A::Error> {
        IgnoredAny.visit_map(map).map(|_| Listed::default())
    }
}

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = Listed;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Listed, D::Error> {
        parser.deserialize_any(self)
    }
}

/// The rest of a map, from a key that has been read already.
struct Resumed<A> {
    key: Option<Str>,
    map: A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Resumed<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match self.key.take() {
            Some(key) => seed.deserialize(key.as_str().into_deserializer()).map(Some),
            None => self.map.next_key_seed(seed),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
