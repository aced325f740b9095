//! Verdicts as JSON, NDJSON or CSV, a page at a time, so that an export of any size streams.

mod spreadsheet;

use anyhow::Result;
use futures::{Stream, stream};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::records::{Filter, VerdictRecord};
use crate::store::Store;

const PAGE: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Ndjson,
    Csv,
}

/// The current verdicts that match, newest incident first, as chunks of one document.
pub fn verdicts(
    store: Store,
    filter: Filter,
    limit: Option<u64>,
    format: Format,
) -> impl Stream<Item = Result<Vec<u8>>> + Send + 'static {
    let start = Some((None, limit.unwrap_or(u64::MAX)));
    stream::try_unfold(start, move |place: Option<(Option<i64>, u64)>| {
        let (store, filter) = (store.clone(), filter.clone());
        async move {
            let Some((before, left)) = place else {
                return Ok(None);
            };
            let page = store
                .verdict_page(&filter, before, left.min(PAGE) as i64)
                .await?;
            let next =
                (page.get(PAGE as usize - 1)).map(|last| (Some(last.incident_id), left - PAGE));
            let chunk = format.encode(&page, before.is_none(), next.is_none())?;
            Ok(Some((chunk, next)))
        }
    })
}

impl Format {
    fn encode(self, page: &[VerdictRecord], first: bool, last: bool) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        match self {
            Self::Csv => spreadsheet::write(&mut chunk, page, first)?,
            Self::Ndjson => {
                for record in page {
                    serde_json::to_writer(&mut chunk, record)?;
                    chunk.push(b'\n');
                }
            }
            Self::Json => {
                chunk.extend(first.then_some(b'['));
                for (index, record) in page.iter().enumerate() {
                    chunk.extend((!first || index > 0).then_some(b','));
                    chunk.push(b'\n');
                    serde_json::to_writer(&mut chunk, record)?;
                }
                chunk.extend(if last { "\n]\n" } else { "" }.bytes());
            }
        }
        Ok(chunk)
    }
}
