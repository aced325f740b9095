//! Storing alerts as incidents, and looking after tenants.

mod enqueue;
mod erase;
mod lock;
mod neighbours;
mod rejected;
mod route;
mod tenants;
mod write;

use std::collections::{BTreeSet, HashSet};

use sqlx::PgConnection;

pub(super) use lock::Turns;
pub use rejected::{RejectedRow, Rejection};
pub use tenants::{Parked, TenantRow, TenantSettings};

use super::Store;
use crate::alerts::Digest;
use crate::alerts::grouping::{Group, Ledger};
use crate::incident::Alert;
use route::{Routed, Router};

#[derive(Debug, thiserror::Error)]
pub enum IntakeError {
    #[error("there is no queue {0:?}: apply a TriageQueue of that name, or name another queue")]
    UnknownQueue(String),
    #[error(
        "a tenant's name must be 1 to 256 bytes, without control characters or a space at either end"
    )]
    BadTenant,
    #[error("there is no tenant {0:?}; case matters, and `triage tenant list` shows who there is")]
    UnknownTenant(String),
    #[error("{0:?} is not held; `triage tenant list` shows who is")]
    NotHeld(String),
    #[error(transparent)]
    Database(#[from] super::Error),
}

impl From<sqlx::Error> for IntakeError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.into())
    }
}

pub fn check_tenant(name: &str) -> Result<(), IntakeError> {
    let valid = (1..=256).contains(&name.len())
        && !name.contains(char::is_control)
        && name.trim_matches(' ') == name;
    valid.then_some(()).ok_or(IntakeError::BadTenant)
}

/// An alert on its way in.
#[derive(Debug)]
pub struct Arrival {
    pub tenant: String,
    pub digest: Digest,
    pub alert: Alert,
    /// Why the alert was cut short. It then goes to a person, not to the model.
    pub oversized: Option<String>,
}

/// What became of some arrivals. Oversized ones are in none of the counts.
#[derive(Debug, Default)]
pub struct Admitted {
    pub accepted: u64,
    pub duplicate: u64,
    pub below_floor: u64,
    pub held: u64,
    pub incidents: u64,
}

/// What intake knows so far. A real load starts each batch afresh; a dry run keeps one throughout,
/// in place of the rows that it does not write.
#[derive(Default)]
pub struct Plan {
    known: HashSet<(String, Digest)>,
    ledger: Ledger,
}

impl Plan {
    pub fn new_incidents(&self) -> impl Iterator<Item = &Group> {
        self.ledger
            .groups()
            .iter()
            .filter(|group| group.id.is_none())
    }
}

/// A new alert, and its incident's place in the ledger.
struct Placed<'a> {
    routed: Routed<'a>,
    place: usize,
}

impl Store {
    /// Stores the new alerts among `arrivals`, and the rejections, in one transaction.
    pub async fn admit(
        &self,
        queue: &str,
        arrivals: &[Arrival],
        rejections: &[Rejection],
    ) -> Result<Admitted, IntakeError> {
        let tenants: BTreeSet<_> = arrivals
            .iter()
            .map(|arrival| arrival.tenant.as_str())
            .collect();
        let mut transaction = self.lock_tenants(&Vec::from_iter(tenants)).await?;
        let mut plan = Plan::default();
        let (placed, admitted) = plan.extend(&mut transaction, queue, arrivals).await?;
        write::store(&mut transaction, plan.ledger.groups(), &placed).await?;
        rejected::store(&mut transaction, rejections).await?;
        transaction.commit().await?;
        Ok(admitted)
    }

    /// Adds to `plan` what [`Self::admit`] would store, and changes nothing.
    pub async fn rehearse(
        &self,
        queue: &str,
        arrivals: &[Arrival],
        plan: &mut Plan,
    ) -> Result<Admitted, IntakeError> {
        let mut transaction = self.lock_tenants(&[]).await?;
        let (_, admitted) = plan.extend(&mut transaction, queue, arrivals).await?;
        Ok(admitted)
    }

    pub async fn require_queue(&self, queue: &str) -> Result<(), IntakeError> {
        let found = sqlx::query("SELECT FROM triage.queues WHERE name = $1")
            .bind(queue.replace('\0', " "))
            .fetch_optional(self.pool())
            .await?;
        found
            .map(drop)
            .ok_or_else(|| IntakeError::UnknownQueue(queue.to_owned()))
    }
}

impl Plan {
    async fn extend<'a>(
        &mut self,
        connection: &mut PgConnection,
        queue: &str,
        arrivals: &'a [Arrival],
    ) -> Result<(Vec<Placed<'a>>, Admitted), IntakeError> {
        let router = Router::load(connection, queue, arrivals).await?;
        self.known
            .extend(already_stored(connection, arrivals).await?);

        let mut admitted = Admitted::default();
        let mut fresh = Vec::new();
        for arrival in arrivals {
            let whole = u64::from(arrival.oversized.is_none());
            if self.known.insert((arrival.tenant.clone(), arrival.digest)) {
                let routed = router.route(arrival);
                admitted.accepted += whole;
                admitted.below_floor += u64::from(routed.fate == route::Fate::BelowFloor);
                admitted.held += u64::from(routed.fate == route::Fate::Held);
                fresh.push(routed);
            } else {
                admitted.duplicate += whole;
            }
        }
        // Exports often list the newest first.
        fresh.sort_by_key(|routed| routed.time);

        for group in neighbours::load(connection, &fresh).await? {
            self.ledger.remember(group);
        }
        let before = self.ledger.groups().len();
        let place = |routed: Routed<'a>| {
            let place = self.ledger.place(
                &routed.lane,
                &routed.arrival.alert,
                &routed.rules,
                routed.now,
            );
            Placed { routed, place }
        };
        let placed = fresh.into_iter().map(place).collect();
        admitted.incidents = (self.ledger.groups().len() - before) as u64;
        Ok((placed, admitted))
    }
}

async fn already_stored(
    connection: &mut PgConnection,
    arrivals: &[Arrival],
) -> sqlx::Result<Vec<(String, Digest)>> {
    sqlx::query_as(
        "SELECT sent.* FROM unnest($1::text[], $2::bytea[]) sent (tenant, fingerprint),
         LATERAL (SELECT FROM triage.alerts a
                  WHERE a.tenant = sent.tenant AND a.fingerprint = sent.fingerprint LIMIT 1) stored",
    )
    .bind(column(arrivals, |arrival| arrival.tenant.as_str()))
    .bind(column(arrivals, |arrival| arrival.digest.as_slice()))
    .fetch_all(connection)
    .await
}

/// One array for `unnest`.
fn column<'a, R, T>(rows: &'a [R], cell: impl FnMut(&'a R) -> T) -> Vec<T> {
    rows.iter().map(cell).collect()
}
