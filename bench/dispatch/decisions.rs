//! Calls to the tenant's bucket for each message through the API, on 8 instances with 20 per second
//! allowed. `limiters` measures the bucket alone.

use std::time::Duration;

use futures::future::try_join_all;
use sandbox::CallTarget;
use tokio::time::{Instant, sleep_until};

use super::{create_sandbox_builder, send_message};
use crate::peers::limiters::generate_arrivals;

pub async fn run_decisions() -> anyhow::Result<()> {
    // With an expiry of one second, a message is sent immediately or dropped, as with the other limiters.
    let config = "tenant = { burst = 20, rate = '20/s' }\nexpires_after = '1s'";
    for (per_second, random) in [(15, true), (500, false)] {
        let sandbox = create_sandbox_builder(config)
            .with_instance_count(8)
            .with_max_instances(8)
            .with_schedules(false)
            .start_sandbox()
            .await?;
        sandbox.set_triggers_enabled("relay", false)?;
        let start = Instant::now();
        let sends = generate_arrivals(per_second, random).into_iter().enumerate().map(
            async |(index, offset)| {
                sleep_until(start + offset).await;
                send_message(&sandbox, index, index).await
            },
        );
        let (request_count, seconds) =
            (try_join_all(sends).await?.len(), start.elapsed().as_secs_f64());
        sandbox.run_for(Duration::from_secs(10)).await;
        let calls = sandbox.get_calls();
        let count_calls_per_message = |operation| {
            let is_tenant_item = |target: &CallTarget| target.key.as_deref() == Some("tenant");
            let matching_calls = calls.iter().filter(|call| call.operation == operation);
            matching_calls.filter(|call| call.targets.iter().any(is_tenant_item)).count() as f64
                / request_count as f64
        };
        let (sent_count, write_count, read_count) = (
            sandbox.get_cxone().get_messages().len(),
            count_calls_per_message("UpdateItem"),
            count_calls_per_message("BatchGetItem"),
        );
        println!(
            "- {request_count} in {seconds:.1} s, {sent_count} sent; for each, {write_count:.3} writes of the bucket and {read_count:.2} reads that include it"
        );
    }
    Ok(())
}
