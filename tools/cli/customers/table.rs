//! Bulk operations on the customers table, retried through throttling and unprocessed items.

use std::time::Duration;

use anyhow::Context;
use aws_sdk_dynamodb::types::{AttributeValue, DeleteRequest, PutRequest, WriteRequest};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde::{Serialize, de::DeserializeOwned};
use shared::{
    AppContext, Clock, Deadline, aws,
    aws::{
        AwsError,
        dynamodb::{Item, Key, Table, parse_item, process_batch},
    },
    runtime::retry::Backoff,
};
use sources::imported::{GenerationPointer, KeyEntry, build_pointer_key};

const WRITE_BATCH_SIZE: usize = 25;
const WRITE_CONCURRENCY: usize = 16;
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// The retry timeout of a call or a batch. A new table takes minutes to scale its capacity.
const RETRY_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_BACKOFF: Duration = Duration::from_secs(3);
const RETRYABLE_CODES: [&str; 5] = [
    "ProvisionedThroughputExceededException",
    "ThrottlingException",
    "RequestLimitExceeded",
    "InternalServerError",
    "ServiceUnavailable",
];

pub struct CustomerTable {
    pub table: Table,
    pub clock: Clock,
}

/// The filter of a scan.
pub enum ScanScope<'a> {
    /// Entries with this sort key.
    Generation(&'a str),
    /// Entries whose sort key has this prefix.
    Prefix(&'a str),
    All,
}

impl CustomerTable {
    pub fn new(context: &AppContext) -> Self {
        Self { table: context.customers_table.clone(), clock: context.clock.clone() }
    }

    /// Repeats an idempotent `call` until it succeeds, fails permanently or times out.
    pub async fn retry_with_backoff<T, Call: Future<Output = Result<T, AwsError>>>(
        &self,
        call: impl Fn(Deadline) -> Call,
    ) -> anyhow::Result<T> {
        let is_retryable = |error: &AwsError| match error {
            AwsError::Service { code, .. } => {
                RETRYABLE_CODES.contains(&&**code) || code.starts_with('5')
            }
            AwsError::TimedOut | AwsError::Unreachable(_) => true,
            _ => false,
        };
        let send_once = || call(self.clock.create_deadline(CALL_TIMEOUT));
        let result = self.create_backoff().retry_operation(send_once, is_retryable).await;
        result.with_context(|| format!("the table {}", self.table.name))
    }

    fn create_backoff(&self) -> Backoff {
        Backoff::new(self.clock.create_deadline(RETRY_TIMEOUT)).with_max_delay(MAX_BACKOFF)
    }

    pub async fn get_pointer(&self, name: &str) -> anyhow::Result<Option<GenerationPointer>> {
        self.retry_with_backoff(|deadline| self.table.get_item(build_pointer_key(name), deadline))
            .await
    }

    pub async fn put_items(
        &self,
        items: &[impl Serialize],
        progress: &ProgressBar,
    ) -> anyhow::Result<()> {
        let build_request = |item| {
            let put = PutRequest::builder().set_item(Some(serde_dynamo::to_item(item)?)).build()?;
            Ok(WriteRequest::builder().put_request(put).build())
        };
        self.write_all(items.iter().map(build_request), progress).await
    }

    pub async fn delete_items(&self, keys: impl Iterator<Item = Key>) -> anyhow::Result<()> {
        let build_request = |key: Key| {
            let delete = DeleteRequest::builder().set_key(Some(key.0)).build()?;
            Ok(WriteRequest::builder().delete_request(delete).build())
        };
        self.write_all(keys.map(build_request), &ProgressBar::hidden()).await
    }

    async fn write_all(
        &self,
        requests: impl Iterator<Item = anyhow::Result<WriteRequest>>,
        progress: &ProgressBar,
    ) -> anyhow::Result<()> {
        let batches = stream::iter(requests).chunks(WRITE_BATCH_SIZE).map(Ok);
        let result = batches.try_for_each_concurrent(WRITE_CONCURRENCY, |batch| async move {
            let request_count = batch.len() as u64;
            self.write_batch(batch.into_iter().collect::<Result<_, _>>()?).await?;
            progress.inc(request_count);
            Ok(())
        });
        result.await
    }

    /// Sends `batch`, and then its unprocessed items until none remain.
    async fn write_batch(&self, batch: Vec<WriteRequest>) -> anyhow::Result<()> {
        let Table { client, name } = &self.table;
        let send_batch = |requests| async move {
            let request = client.batch_write_item().request_items(name, requests);
            let output = self.retry_with_backoff(|deadline| {
                aws::await_operation(deadline, request.clone().send())
            });
            let unprocessed_items = output.await?.unprocessed_items.into_iter().flatten();
            anyhow::Ok((
                Vec::<()>::new(),
                unprocessed_items.flat_map(|(_, requests)| requests).collect(),
            ))
        };
        let result = process_batch(|| self.create_backoff(), batch, send_batch).await;
        result.map(drop).context("a batch write did not complete")
    }

    pub async fn query_partition<T: DeserializeOwned>(&self, pk: &str) -> anyhow::Result<Vec<T>> {
        let query = (self.table.client.query().table_name(&self.table.name).consistent_read(true))
            .key_condition_expression("pk = :pk")
            .expression_attribute_values(":pk", AttributeValue::S(pk.into()));
        let (mut items, mut start_key) = (Vec::new(), None);
        loop {
            let request = query.clone().set_exclusive_start_key(start_key);
            let page = self.retry_with_backoff(|deadline| {
                aws::await_operation(deadline, request.clone().send())
            });
            let page = page.await?;
            items.extend(parse_items(page.items)?);
            start_key = page.last_evaluated_key;
            if start_key.is_none() {
                return Ok(items);
            }
        }
    }

    /// Calls `visit_page` with each page of the entries in `scope`.
    pub async fn scan_entries(
        &self,
        scope: ScanScope<'_>,
        mut visit_page: impl AsyncFnMut(Vec<KeyEntry>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (filter, sort_key) = match scope {
            ScanScope::Generation(sort_key) => ("sk = :sk", sort_key),
            ScanScope::Prefix(prefix) => ("begins_with(sk, :sk)", prefix),
            ScanScope::All => ("contains(sk, :sk)", "#"),
        };
        let scan = (self.table.client.scan().table_name(&self.table.name).consistent_read(true))
            .filter_expression(filter)
            .expression_attribute_values(":sk", AttributeValue::S(sort_key.into()));
        let mut start_key = None;
        loop {
            let request = scan.clone().set_exclusive_start_key(start_key);
            let page = self.retry_with_backoff(|deadline| {
                aws::await_operation(deadline, request.clone().send())
            });
            let page = page.await?;
            visit_page(parse_items(page.items)?).await?;
            start_key = page.last_evaluated_key;
            if start_key.is_none() {
                return Ok(());
            }
        }
    }

    /// Deletes the generations below `generation`: the previous one, and those of crashed imports.
    pub async fn delete_generations_before(
        &self,
        lookup_name: &str,
        generation: u64,
    ) -> anyhow::Result<()> {
        let prefix = format!("{lookup_name}#");
        let is_obsolete = |entry: &&KeyEntry| {
            entry.sk[prefix.len()..].parse().is_ok_and(|number: u64| number < generation)
        };
        let delete_page = async |page: Vec<KeyEntry>| {
            self.delete_items(page.iter().filter(is_obsolete).map(get_entry_key)).await
        };
        self.scan_entries(ScanScope::Prefix(&prefix), delete_page).await
    }
}

fn parse_items<T: DeserializeOwned>(items: Option<Vec<Item>>) -> Result<Vec<T>, AwsError> {
    items.into_iter().flatten().map(parse_item).collect()
}

pub fn get_entry_key(entry: &KeyEntry) -> Key {
    (&*entry.pk, &*entry.sk).into()
}
