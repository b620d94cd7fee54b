//! Lists, decoded into slim types as they arrive, so that no whole answer is ever held.

use std::io::{self, BufReader};

use futures::TryStreamExt;

use http_body_util::BodyExt;
use kube::core::params::ListParams;
use serde::Deserialize;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{Api, ApiError, Path};
use crate::snapshot::{Kind, Object, Pool, Str};

#[derive(Clone, Debug)]
pub struct Query {
    pub kind: Kind,
    pub namespace: Str,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// The server's cache answers many times faster, and may be behind.
    pub from_cache: bool,
}

impl Query {
    pub fn all(kind: Kind) -> Self {
        Self { kind, namespace: Str::default(), labels: None, fields: None, from_cache: false }
    }

    pub fn pods_on(node: &str) -> Self {
        Self { fields: Some(format!("spec.nodeName={node}")), ..Self::all(Kind::Pod) }
    }

    pub fn labelled(kind: Kind, namespace: &str, selector: impl ToString) -> Self {
        Self { namespace: namespace.into(), labels: Some(selector.to_string()), ..Self::all(kind) }
    }

    pub fn cached(self, from_cache: bool) -> Self {
        Self { from_cache, ..self }
    }

    pub(super) fn path(&self) -> Path {
        Path::all(self.kind, &self.namespace)
    }
}

#[derive(Deserialize)]
#[serde(bound = "T: Object")]
pub struct Page<T> {
    pub metadata: PageMeta,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMeta {
    pub resource_version: Str,
    #[serde(rename = "continue")]
    pub next: String,
    pub remaining_item_count: Option<usize>,
}

impl<T> Page<T> {
    pub fn into_items(self) -> Vec<T> {
        self.items.unwrap_or_default()
    }
}

impl Api {
    pub async fn list<T: Object>(&self, query: &Query) -> Result<Page<T>, ApiError> {
        // With a selector, each page costs the server a scan of everything that does not match.
        let is_paged = query.labels.is_none() && !query.from_cache;
        self.rest_of(query, self.page(query, if is_paged { self.chunk_size } else { 0 }, "").await?).await
    }

    pub(super) async fn rest_of<T: Object>(&self, query: &Query, mut list: Page<T>) -> Result<Page<T>, ApiError> {
        while !list.metadata.next.is_empty() {
            let mut page = self.page(query, self.chunk_size, &list.metadata.next).await?;
            list.metadata.next = std::mem::take(&mut page.metadata.next);
            list.items.get_or_insert_default().extend(page.into_items());
        }
        Ok(list)
    }

    pub(super) async fn page<T: Object>(&self, query: &Query, limit: u32, next: &str) -> Result<Page<T>, ApiError> {
        let parameters = ListParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields.clone(),
            resource_version: query.from_cache.then(|| "0".into()),
            limit: (limit > 0).then_some(limit),
            continue_token: Some(next.into()),
            ..ListParams::default()
        };
        let request = query.path().list(&parameters)?;
        self.retrying(|| self.download(request.clone())).await
    }

    async fn download<T: Object>(&self, request: http::Request<Vec<u8>>) -> Result<Page<T>, ApiError> {
        let _permit = self.permits.acquire().await;
        let limit = self.read_timeout();
        let body = self.within(limit, self.send(request)).await?.into_body();
        let chunks = tokio_stream::StreamExt::timeout(body.into_data_stream().map_err(io::Error::other), limit);
        let chunks = chunks.map_err(io::Error::from).and_then(std::future::ready);
        let reader = BufReader::with_capacity(1 << 16, SyncIoBridge::new(StreamReader::new(Box::pin(chunks))));
        let decoded = tokio::task::spawn_blocking(|| {
            let (mut page, mut pool): (Page<T>, _) = (serde_json::from_reader(reader)?, Pool::default());
            page.items.iter_mut().flatten().for_each(|object| object.shrink(&mut pool));
            Ok(page)
        })
        .await;
        decoded.map_err(|error| ApiError::Transport(error.to_string()))?.map_err(|error| self.undecodable(&error))
    }
}
