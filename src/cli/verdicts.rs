//! `triage verdicts`

use std::io::{Write, stdout};
use std::pin::pin;

use anyhow::Result;
use futures::TryStreamExt;

use super::common::print_table;
use super::database::Source;
use crate::export::{self, Format};
use crate::records::{Filter, VerdictRecord};
use crate::store::Store;

const TABLE_ROWS: u32 = 50;
const LONGEST_TITLE: usize = 48;
const LONGEST_RATIONALE: usize = 120;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// The most verdicts, newest incident first [default: 50 in a table, else all]
    #[arg(long)]
    limit: Option<u32>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    database: Source,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Output {
    #[default]
    Table,
    /// One array
    Json,
    /// One object on each line
    Ndjson,
    /// Safe to open in a spreadsheet
    Csv,
}

pub async fn run(args: Args) -> Result<()> {
    let store = args.database.open().await?;
    if let Some(queue) = &args.filter.queue {
        store.require_queue(queue).await?;
    }
    let format = match args.output {
        Output::Table => return show(&store, &args.filter, args.limit.unwrap_or(TABLE_ROWS)).await,
        Output::Json => Format::Json,
        Output::Ndjson => Format::Ndjson,
        Output::Csv => Format::Csv,
    };
    let mut chunks = pin!(export::verdicts(
        store.clone(),
        args.filter,
        args.limit.map(u64::from),
        format
    ));
    while let Some(chunk) = chunks.try_next().await? {
        stdout().write_all(&chunk)?;
    }
    Ok(stdout().flush()?)
}

/// Prints a table of the newest incidents' verdicts.
pub async fn show(store: &Store, filter: &Filter, limit: u32) -> Result<()> {
    let verdicts = store
        .verdict_page(filter, None, i64::from(limit) + 1)
        .await?;
    if verdicts.is_empty() {
        return Ok(writeln!(stdout(), "No verdicts found.")?);
    }
    let header = [
        "INCIDENT",
        "TENANT",
        "QUEUE",
        "SEVERITY",
        "VERDICT",
        "SOURCE",
        "TITLE",
        "RATIONALE",
    ];
    print_table(&header, verdicts.iter().take(limit as usize).map(row))?;
    if verdicts.len() > limit as usize {
        eprintln!(
            "These are the newest {limit}. For more, use `triage verdicts` with --limit or -o csv, on the same database or --data-dir."
        );
    }
    Ok(())
}

fn row(record: &VerdictRecord) -> [String; 8] {
    [
        record.incident_id.to_string(),
        record.tenant.clone(),
        record.queue.clone(),
        record.severity.clone(),
        record.verdict.clone(),
        if record.simulated {
            "simulated"
        } else {
            &record.source
        }
        .to_owned(),
        shortened(&record.title, LONGEST_TITLE),
        shortened(&record.rationale, LONGEST_RATIONALE),
    ]
}

fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
