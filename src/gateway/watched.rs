//! A YAML file, usually a mounted Secret, that may be absent and is read again when it changes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{io::ErrorKind, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::watch;

/// One item of the list in such a file.
pub trait Entry: DeserializeOwned + PartialEq {
    fn name(&self) -> &str;

    /// The message must not quote a secret.
    fn check(&self, earlier: &[Self]) -> Result<()>;
}

/// For a field that narrows an entry: a template that leaves it blank must not yield an entry for every tenant.
pub fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

pub struct Watched<T> {
    path: Option<PathBuf>,
    entries: watch::Sender<Arc<Vec<T>>>,
    absent: AtomicBool,
}

impl<T: Entry> Watched<T> {
    pub async fn open(path: Option<PathBuf>) -> Result<Self> {
        let watched = Self {
            path,
            entries: watch::Sender::default(),
            absent: AtomicBool::new(false),
        };
        watched.reread().await?;
        Ok(watched)
    }

    pub fn current(&self) -> Arc<Vec<T>> {
        self.entries.borrow().clone()
    }

    /// After an error the last good entries stay: a typing slip must not turn senders away.
    pub async fn reread(&self) -> Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        let read = tokio::fs::read_to_string(path).await;
        let absent = (read.as_ref()).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let was_absent = self.absent.swap(absent, Ordering::Relaxed);
        if absent && !was_absent {
            tracing::warn!(file = %path.display(), "there is no such file, so it lists nothing");
        }
        let entries = match read {
            Ok(text) => parse(&text),
            Err(_) if absent => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
        .with_context(|| format!("cannot use {}", path.display()))?;
        if entries != *self.current() {
            tracing::info!(file = %path.display(), entries = entries.len(), "configuration read");
            self.entries.send_replace(Arc::new(entries));
        }
        Ok(())
    }
}

/// The parsers' own messages quote the text around a mistake, which here is secret.
pub fn parse<T: Entry>(text: &str) -> Result<Vec<T>> {
    let document = serde_saphyr::from_str(text).map_err(|error| match error.location() {
        Some(place) => anyhow!("line {} is not valid YAML", place.line()),
        None => anyhow!("it is not valid YAML"),
    })?;
    let items = match document {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        _ => bail!("it must be a YAML list"),
    };
    let mut entries: Vec<T> = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let entry = parse_entry(item, &entries).with_context(|| format!("entry {}", index + 1))?;
        entries.push(entry);
    }
    Ok(entries)
}

fn parse_entry<T: Entry>(item: Value, earlier: &[T]) -> Result<T> {
    let entry: T = serde_path_to_error::deserialize(item).map_err(|error| {
        let message = error.inner().to_string();
        match message.rsplit_once("expected ") {
            _ if message.starts_with("missing field") => anyhow!(message),
            Some((_, expected)) if message.starts_with("unknown field") => {
                anyhow!("unknown field; expected {expected}")
            }
            Some((_, expected)) => anyhow!("{}: expected {expected}", error.path()),
            None => anyhow!("{} is not valid", error.path()),
        }
    })?;
    if entry.name().is_empty() {
        bail!("name must not be empty");
    }
    entry.check(earlier)?;
    Ok(entry)
}
