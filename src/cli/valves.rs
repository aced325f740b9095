//! Valves

#[derive(clap::Args)]
pub struct PauseArgs {}

pub async fn pause(_: PauseArgs) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}

#[derive(clap::Args)]
pub struct ResumeArgs {}

pub async fn resume(_: ResumeArgs) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}

#[derive(clap::Args)]
pub struct ValveArgs {}

pub async fn valve(_: ValveArgs) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
