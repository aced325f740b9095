//! A file of results, read one line at a time.

use std::time::Duration;

use reqwest::{Response, header::HeaderMap};
use tokio::time::timeout;

use super::{Answered, Error, Result};
use crate::llm::{MAX_REPLY_BYTES, SIMULATED_HEADER};

const LONGEST_STALL: Duration = Duration::from_secs(60);

pub struct Results {
    response: Response,
    unread: Vec<u8>,
    has_ended: bool,
}

impl Results {
    pub(super) fn new(response: Response) -> Self {
        Self {
            response,
            unread: Vec::new(),
            has_ended: false,
        }
    }

    /// The other headers are about the download, and say nothing of its lines.
    pub fn headers(&self) -> HeaderMap {
        let kept = self
            .response
            .headers()
            .iter()
            .filter(|(name, _)| *name == SIMULATED_HEADER);
        kept.map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// A line that cannot be read is passed over, and so counts as missing.
    pub async fn next(&mut self) -> Result<Option<Answered>> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let answered = Answered::read(&self.unread[..end]);
                self.unread.drain(..=end);
                match answered {
                    Some(answered) => return Ok(Some(answered)),
                    None => continue,
                }
            }
            if self.has_ended {
                return Ok(None);
            }
            if self.unread.len() > MAX_REPLY_BYTES {
                self.unread.clear();
            }
            let Ok(Ok(chunk)) = timeout(LONGEST_STALL, self.response.chunk()).await else {
                return Err(Error::Unknown(
                    "the download of its results broke off".into(),
                ));
            };
            self.has_ended = chunk.is_none();
            self.unread
                .extend_from_slice(chunk.as_deref().unwrap_or(b"\n"));
        }
    }
}
