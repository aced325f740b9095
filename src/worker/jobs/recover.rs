//! Finding out whether a job reached the provider, when its worker died or got no answer.

use anyhow::Result;
use chrono::TimeDelta;

use super::Turn;
use crate::llm::jobs::{Provider, Remote};
use crate::store::{JobEnd, JobState};

/// Between the provider's clock and the database's.
const MOST_SKEW: TimeDelta = TimeDelta::minutes(10);
const NOT_CREATED: &str = "the provider did not get its job";

impl Turn {
    pub(super) async fn adopt(&mut self, remote: &Remote) -> Result<()> {
        (self.job.state, self.job.provider_id) = (JobState::Open, Some(remote.id.clone()));
        tracing::info!(
            queue = self.worker.queue,
            job = self.job.id,
            lines = self.job.lines,
            remote.id,
            "the provider has a job"
        );
        self.save(0).await
    }

    pub(super) async fn recover(&mut self) -> Result<()> {
        let provider = self.provider().await?;
        match provider.has_files() {
            true => self.recover_by_mark(&provider).await,
            false => self.recover_by_results(&provider).await,
        }
    }

    async fn marked(&self, provider: &Provider) -> Result<Option<Remote>> {
        let listed = provider.list(self.job.opened_at - MOST_SKEW).await?;
        Ok(listed
            .into_iter()
            .find(|job| job.mark.as_ref() == Some(&self.job.key)))
    }

    async fn recover_by_mark(&mut self, provider: &Provider) -> Result<()> {
        let mut found = self.marked(provider).await?;
        if found.is_none() {
            // Without its file, a request that is still on its way creates nothing. One may have got in just before.
            for file in &self.job.files {
                provider.delete(file).await?;
            }
            found = self.marked(provider).await?;
        }
        match found {
            Some(remote) => self.adopt(&remote).await,
            None => {
                self.end(JobEnd::Failed(NOT_CREATED.into()), NOT_CREATED)
                    .await
            }
        }
    }

    /// A job of the right age and size may be someone else's. Only its results can tell, so it is left to end.
    async fn recover_by_results(&mut self, provider: &Provider) -> Result<()> {
        let known = self.worker.store.known_jobs().await?;
        let mut candidates = provider.list(self.job.opened_at - MOST_SKEW).await?;
        candidates.retain(|job| job.lines == i64::from(self.job.lines) && !known.contains(&job.id));
        for remote in candidates.iter().filter(|job| job.has_ended()) {
            let first = provider.results(remote, None).await?.next().await?;
            if first.is_some_and(|line| self.lease_of(&line.id).is_some()) {
                return self.adopt(remote).await;
            }
        }
        if candidates.iter().all(Remote::has_ended) {
            self.end(JobEnd::Failed(NOT_CREATED.into()), NOT_CREATED)
                .await?;
        }
        Ok(())
    }
}
