//! Bounds the memory that requests take, however many there are. The excess waits, or gets a 503.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::{extract::Request, http::StatusCode};
use futures::TryStreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::error::{ApiError, ApiResult};

/// For bodies as they were sent, and for reading alerts from them.
const BODY_BYTES: usize = 80 << 20;
const READING_BYTES: usize = 220 << 20;
/// A body of up to this size needs no share, so reviews and single alerts get through a flood.
const FREE_BYTES: usize = 16 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_STALL: Duration = Duration::from_secs(20);

pub struct Memory {
    bodies: Semaphore,
    reading: Semaphore,
}

/// A request's body, and its share of the memory.
pub struct Body<'a> {
    pub bytes: Bytes,
    _share: Option<SemaphorePermit<'a>>,
}

impl Memory {
    pub fn new() -> Self {
        Self {
            bodies: Semaphore::new(BODY_BYTES),
            reading: Semaphore::new(READING_BYTES),
        }
    }

    /// A body takes its share as it arrives, so a slow upload holds little.
    pub async fn receive(&self, request: Request, most: usize) -> ApiResult<Body<'_>> {
        if request.body().size_hint().lower() > most as u64 {
            return Err(too_large(most));
        }
        let mut chunks = request.into_body().into_data_stream();
        let (mut kept, mut size) = (Some((Vec::new(), None::<SemaphorePermit>)), 0);
        let broken = |why: String| {
            ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body broke off: {why}"),
            )
        };
        loop {
            let next = timeout(LONGEST_STALL, chunks.try_next())
                .await
                .map_err(|_| broken("it stalled".into()))?;
            let Some(chunk) = next.map_err(|error| broken(error.to_string()))? else {
                break;
            };
            size += chunk.len();
            if size > most {
                return Err(too_large(most));
            }
            // Without a share the rest is still read, or the sender would see a broken connection and no 503.
            kept = kept.and_then(|(mut body, mut share)| {
                if size > FREE_BYTES {
                    let mut more = self.bodies.try_acquire_many(chunk.len() as u32).ok()?;
                    share.into_iter().for_each(|earlier| more.merge(earlier));
                    share = Some(more);
                }
                body.extend_from_slice(&chunk);
                Some((body, share))
            });
        }
        let (bytes, _share) = kept.ok_or_else(busy)?;
        Ok(Body {
            bytes: bytes.into_boxed_slice().into(),
            _share,
        })
    }

    /// Waits until there is room to read that many bytes of input.
    pub async fn room_to_read(&self, size: usize) -> ApiResult<SemaphorePermit<'_>> {
        // A thread with its buffers, the batches on their way to the database, and copies of the largest document.
        let cost = (1 << 20) + (128 * size).min(16 << 20) + 5 * size;
        let waited = timeout(LONGEST_WAIT, self.reading.acquire_many(cost as u32)).await;
        waited.ok().and_then(Result::ok).ok_or_else(busy)
    }
}

fn busy() -> ApiError {
    ApiError::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "the gateway is reading too much at once; try again",
    )
}

pub fn too_large(most: usize) -> ApiError {
    let message = format!("the body is over {} MiB; nothing was stored", most >> 20);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}
