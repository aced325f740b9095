//! `triage adopt`

use super::common::open_store;
use crate::store::{Database, Owner};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("owner").required(true))]
pub struct Args {
    /// The new owner is the operator in this namespace
    #[arg(short, long, group = "owner")]
    namespace: Option<String>,
    /// The new owner is `triage run`
    #[arg(long, group = "owner")]
    local: bool,
    #[command(flatten)]
    database: Database,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let owner = args
        .namespace
        .as_deref()
        .map_or_else(Owner::local, Owner::namespace);
    let moved = open_store(args.database).await?.adopt(&owner).await?;
    println!("{moved} queues and models now belong to {owner}.");
    Ok(())
}
