//! `switchboard webhooks`: lists and replays dead-lettered deliveries.

use std::{future::ready, time::Duration};

use anyhow::{anyhow, ensure};
use futures::{Stream, TryStreamExt};
use jiff::Timestamp;
use notify::webhooks::{
    self,
    undelivered::{self, DeadLetter},
};
use shared::{AppContext, aws::AwsError};

use crate::{arguments::parse_time, table, target::StackArgs};

const REPLAY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_REPLAYS: usize = 16;

#[derive(clap::Subcommand)]
pub enum WebhooksCommand {
    /// List the permanently failed deliveries, oldest first
    List(DeliveryFilter),
    /// Enqueue failed deliveries again, each with its original webhook-id
    Replay(DeliveryFilter),
}

#[derive(clap::Args)]
pub struct DeliveryFilter {
    /// Filter by webhook name
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,
    /// Filter by webhook-id
    #[arg(long)]
    id: Option<String>,
    /// Earliest event time: a duration before now such as 2d, a date, or a date and time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    #[command(flatten)]
    stack: StackArgs,
}

impl WebhooksCommand {
    pub async fn run_command(self) -> anyhow::Result<()> {
        match self {
            Self::List(filter) => filter.list_deliveries().await,
            Self::Replay(filter) => filter.replay_deliveries().await,
        }
    }
}

impl DeliveryFilter {
    fn find_deliveries(
        &self,
        context: &AppContext,
    ) -> impl Stream<Item = Result<DeadLetter, AwsError>> {
        undelivered::stream_dead_letters(context).try_filter(|DeadLetter { delivery, .. }| {
            ready(
                self.webhook.as_ref().is_none_or(|name| *name == delivery.webhook)
                    && self.id.as_ref().is_none_or(|id| *id == delivery.id)
                    && self.since.is_none_or(|since| since <= delivery.time),
            )
        })
    }

    async fn list_deliveries(&self) -> anyhow::Result<()> {
        let context = self.stack.connect_without_config().await?;
        let rows =
            self.find_deliveries(&context).map_ok(|DeadLetter { delivery, last_error, .. }| {
                let time = format!("{:.0}", delivery.time);
                [
                    time,
                    delivery.webhook,
                    delivery.event.kind,
                    delivery.id,
                    delivery.attempts.to_string(),
                    last_error,
                ]
            });
        let header = ["time", "webhook", "type", "id", "attempts", "last failure"];
        Ok(table::print_table(header, rows.try_collect::<Vec<_>>().await?)?)
    }

    async fn replay_deliveries(&self) -> anyhow::Result<()> {
        let context = &self.stack.connect_without_config().await?;
        let queue = &webhooks::open_webhook_queue(context).map_err(|error| anyhow!(error))?;
        let replays = self.find_deliveries(context).map_ok(|failed_delivery| {
            failed_delivery.replay_delivery(
                context,
                queue,
                context.clock.create_deadline(REPLAY_TIMEOUT),
            )
        });
        let replays = replays.try_buffer_unordered(MAX_CONCURRENT_REPLAYS);
        let count = replays.try_fold(0, |count, ()| ready(Ok(count + 1))).await?;
        let has_exact_filter = self.id.is_some() || self.webhook.is_some();
        ensure!(
            count > 0 || !has_exact_filter,
            "no undelivered webhook matches; see `webhooks list`"
        );
        println!("Queued {count} again.");
        Ok(())
    }
}
