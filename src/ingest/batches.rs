//! Reads on a thread of its own and hands over batches, with a bounded amount in between.

use std::io::{self, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

use crate::alerts::{Content, ReadOptions, Reader, Record};

const MOST_RECORDS: usize = 4000;
const MOST_BYTES: usize = 4 << 20;
/// The longest that a record waits for its batch to fill, as when a pipe trickles.
const LINGER: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Pending {
    records: Vec<Record>,
    bytes: usize,
    /// Either side has stopped.
    closed: bool,
}

impl Pending {
    fn is_full(&self) -> bool {
        self.records.len() >= MOST_RECORDS || self.bytes >= MOST_BYTES
    }
}

#[derive(Default)]
struct Shared {
    pending: Mutex<Pending>,
    ready: Notify,
    taken: Condvar,
}

/// One side's end. Dropping it, in a panic too, lets the other side finish.
struct End(Arc<Shared>);

impl End {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.0
            .pending
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks while the batch is full. False once nobody is taking.
    fn push(&self, record: Record) -> bool {
        let waited = self.0.taken.wait_while(self.pending(), |pending| {
            pending.is_full() && !pending.closed
        });
        let mut pending = waited.unwrap_or_else(PoisonError::into_inner);
        pending.bytes += match &record.content {
            Content::Alert(found) | Content::Oversized { found, .. } => found.alert.payload.len(),
            Content::Unreadable { text, .. } => text.len(),
            Content::Skipped => 0,
        };
        pending.records.push(record);
        if pending.is_full() {
            self.0.ready.notify_one();
        }
        !pending.closed
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.pending().closed = true;
        self.0.ready.notify_one();
        self.0.taken.notify_one();
    }
}

pub struct Batches {
    end: End,
    outcome: oneshot::Receiver<io::Result<()>>,
}

impl Batches {
    pub fn read(input: impl Read + Send + 'static, options: ReadOptions) -> Self {
        let shared = Arc::<Shared>::default();
        let end = End(shared.clone());
        let (report, outcome) = oneshot::channel();
        let read = move || {
            for record in Reader::new(input, options)? {
                if !end.push(record?) {
                    break;
                }
            }
            Ok(())
        };
        // Not the runtime's pool, whose shutdown would wait for a read of standard input.
        std::thread::spawn(move || report.send(read()));
        Self {
            end: End(shared),
            outcome,
        }
    }

    pub async fn next(&mut self) -> Option<Vec<Record>> {
        loop {
            if !self.end.pending().closed {
                tokio::time::timeout(LINGER, self.end.0.ready.notified())
                    .await
                    .ok();
            }
            let mut pending = self.end.pending();
            let records = std::mem::take(&mut pending.records);
            pending.bytes = 0;
            self.end.0.taken.notify_one();
            if !records.is_empty() || pending.closed {
                return Some(records).filter(|records| !records.is_empty());
            }
        }
    }

    /// Whether the input was read to its end.
    pub async fn finish(self) -> io::Result<()> {
        self.outcome.await.map_err(io::Error::other)?
    }
}
