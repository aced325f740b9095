//! `triage status`

use serde_json::json;

use super::common::{Output, print_json, print_table, printable, rough};
use super::database::Source;
use crate::status::{ModelStatus, QueueStatus};
use crate::store::{ModelSample, QueueSample};

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    #[command(flatten)]
    database: Source,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let store = args.database.open().await?;
    let mut queues = store.sample_queues().await?;
    queues.retain(|sample| sample.queue.attended || sample.waiting + sample.in_flight > 0);
    let mut models = store.sample_models().await?;
    models.retain(|model| model.row.attended);
    let held = store.held_tenants().await?;
    if args.output == Output::Json {
        return print_json(&json!({
            "queues": queues.iter().map(QueueStatus::from).collect::<Vec<_>>(),
            "models": models.iter().map(ModelStatus::from).collect::<Vec<_>>(),
            "held_tenants": held,
        }));
    }
    print_table(
        &[
            "QUEUE",
            "STATE",
            "WAITING",
            "OLDEST",
            "IN FLIGHT",
            "REPLICAS",
            "RATE",
            "DRAIN",
            "DECIDED",
        ],
        queues.iter().map(queue_row),
    )?;
    println!();
    print_table(
        &["MODEL", "IN FLIGHT", "TOKENS/MIN", "TOKENS TODAY", "LIMIT"],
        models.iter().map(model_row),
    )?;
    println!();
    for sample in &queues {
        println!("{}: {}", sample.queue.name, printable(&sample.explain()));
    }
    for model in &models {
        if let Some(why) = model.outage() {
            println!("Model {} is out: {}.", model.row.name, printable(&why));
        }
    }
    if !held.is_empty() {
        println!(
            "Held until `triage tenant connect`, and not counted above: {}",
            printable(&held.join(", "))
        );
    }
    Ok(())
}

fn queue_row(sample: &QueueSample) -> [String; 9] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        sample.queue.name.clone(),
        sample.state().into(),
        format!(
            "{}{}",
            if sample.estimated { "~" } else { "" },
            sample.waiting
        ),
        or_dash(sample.oldest_wait().map(rough)),
        format!(
            "{}/{}",
            sample.in_flight, sample.queue.spec.valve.concurrency
        ),
        or_dash(sample.replicas.map(|count| count.to_string())),
        format!("{:.1}/min", sample.verdicts_per_minute),
        or_dash(
            (sample.time_to_drain().map(rough)).or(sample.is_growing().then(|| "growing".into())),
        ),
        sample.verdicts_total.to_string(),
    ]
}

fn model_row(model: &ModelSample) -> [String; 5] {
    [
        model.row.name.clone(),
        model.in_flight.to_string(),
        (model.tokens_per_minute).map_or("-".into(), |_| model.tokens_in_last_minute.to_string()),
        model.tokens_today.to_string(),
        model.limit_in_force(),
    ]
}
