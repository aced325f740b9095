//! `triage crds`

use std::{fs, io::Write, path::PathBuf};

use anyhow::Context;

use crate::api::crds;

#[derive(clap::Args)]
pub struct Args {
    /// Rewrite the generated files of the checkout in this folder instead
    #[arg(long, value_name = "FOLDER")]
    write: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Some(root) = args.write else {
        for (_, definition) in crds::definitions() {
            write!(
                std::io::stdout(),
                "---\n{}",
                serde_saphyr::to_string(&definition)?
            )?;
        }
        return Ok(());
    };
    for (path, text) in crds::generated_files()? {
        fs::write(root.join(&path), text).with_context(|| format!("cannot write {path}"))?;
    }
    Ok(())
}
