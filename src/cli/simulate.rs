//! `triage simulate`

use std::net::SocketAddr;

use super::common::shutdown_signal;
use crate::simulator::provider::{Behaviour, Simulator};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// Where to serve the OpenAI and Anthropic APIs, and totals at /stats
    #[arg(long, default_value = "127.0.0.1:8089", value_name = "ADDRESS")]
    listen: SocketAddr,
    #[command(flatten)]
    behaviour: Behaviour,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let shutdown = shutdown_signal()?;
    let simulator = Simulator::start(args.behaviour, args.listen).await?;
    println!("Serving simulated verdicts at {}", simulator.base_url());
    shutdown.cancelled().await;
    Ok(())
}
