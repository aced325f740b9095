//! Forty tenants with budgets, beside others with none.

use serde_json::json;
use tokio::time::sleep_until;

use super::{CALL, open, serve, used};
use crate::{
    report::Row,
    support::{Rig, Server, at_once, recorded},
};

const TENANTS: i32 = 40;
const AT_ONCE: u32 = 64;

pub async fn run(server: &Server) -> Row {
    let mut rig = Rig::new(server.database().await, recorded(CALL)).await;
    rig.change_model(|model| model.limits = at_once(AT_ONCE))
        .await;
    let _workers = serve(&rig, "default", 4, |_| {}).await;
    rig.db
        .execute("UPDATE triage.waiting SET tenant = 'free'")
        .await;
    rig.flood("default", TENANTS, 150 * TENANTS).await;
    // The simulator counts about this many tokens for each of these calls.
    let budget = 100 * 250;
    for tenant in 0..TENANTS {
        rig.db
            .declare(
                &format!("tenant-{tenant}"),
                json!({"budget": {"tokensPerDay": budget}}),
            )
            .await;
    }
    let at = open(&rig).await;
    sleep_until(at(103.0).into()).await;
    let spent: Vec<i64> = rig.db.scalar(
        "SELECT ARRAY(SELECT sum(input_tokens + output_tokens) FROM triage.calls WHERE tenant <> 'free' GROUP BY tenant ORDER BY 1)",
    )
    .await;
    let [least, most] =
        [spent[0], spent[TENANTS as usize - 1]].map(|it| 100.0 * it as f64 / f64::from(budget));
    let call: i64 = (rig.db)
        .scalar("SELECT avg(input_tokens + output_tokens)::bigint FROM triage.calls")
        .await;
    let busy = used(&rig.provider.calls(), AT_ONCE, at(6.0), at(100.0));
    Row::judged(
        "40 tenants, each with a budget of 100 calls",
        format!(
            "each spent {least:.1}% to {most:.1}% of {budget} tokens, in calls of {call}; the model was {busy:.1}% busy"
        ),
        "90% to 100%, ≥ 95%",
        least >= 90.0 && most <= 100.0 && busy >= 95.0,
    )
}
