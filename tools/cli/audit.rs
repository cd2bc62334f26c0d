//! `switchboard audit`: searches the audit trail.

use std::{
    io::{self, BufWriter, Write},
    pin::pin,
};

use futures::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use notify::audit::{self, AuditFilter};
use shared::{
    audit::{AuditRecord, Job},
    aws::AwsError,
};

use crate::{arguments::parse_time, table, target::StackArgs};

const DEFAULT_TABLE_ROW_LIMIT: usize = 50;
const COLUMNS: [&str; 8] =
    ["time", "job", "outcome", "latencyMs", "caller", "requestId", "contactId", "detail"];

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Start of the time range: a duration before now such as 2h, a date, or a date and time (UTC unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// End of the time range, exclusive
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Filter by job: lookup, dispatch, fanout, stats, import or forget
    #[arg(long, value_parser = parse_job)]
    job: Option<Job>,
    /// Filter by outcome, such as found, sent or dropped
    #[arg(long)]
    outcome: Option<String>,
    /// Filter by the caller's request id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    request_id: Option<String>,
    /// Filter by CXone's contact id
    #[arg(long, value_name = "ID")]
    contact_id: Option<String>,
    /// Maximum number of records, newest first [default: 50 in a table, otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: OutputFormat,
    /// List quarantined records, which the relay could not parse, instead
    #[arg(long)]
    unreadable: bool,
    #[command(flatten)]
    stack: StackArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    Table,
    Jsonl,
    Csv,
}

fn parse_job(text: &str) -> Result<Job, &'static str> {
    let mut jobs = Job::ALL.into_iter().chain(Job::COMMANDS);
    let job = jobs.find(|job| job.as_str().eq_ignore_ascii_case(text));
    job.ok_or("expected lookup, dispatch, fanout, stats, import or forget")
}

impl AuditArgs {
    pub async fn run_command(self) -> anyhow::Result<()> {
        let Self { since, until, job, request_id, contact_id, limit, .. } = self;
        let is_valid_range = since.zip(until).is_none_or(|(since, until)| since <= until);
        anyhow::ensure!(is_valid_range, "--since is later than --until");
        let context = self.stack.connect_without_config().await?;
        if self.unreadable {
            let texts: Vec<_> = audit::stream_quarantined_records(&context).try_collect().await?;
            return Ok(table::print_table(["record"], texts.into_iter().map(|text| [text]))?);
        }
        let outcome = self.outcome.map(|outcome| outcome.to_lowercase());
        let limit =
            limit.or(matches!(self.format, OutputFormat::Table).then_some(DEFAULT_TABLE_ROW_LIMIT));
        let filter = AuditFilter {
            since,
            until,
            job,
            outcome,
            request_id,
            contact_id,
            newest_first: true,
            expected_count: limit,
        };
        let records = audit::stream_records(&context, &filter).await?;
        let limit = limit.unwrap_or(usize::MAX);
        match self.format {
            OutputFormat::Table => print_records(records, limit).await,
            format => export_records(records.take(limit), format).await,
        }
    }
}

async fn print_records(
    records: impl Stream<Item = Result<AuditRecord, AwsError>>,
    limit: usize,
) -> anyhow::Result<()> {
    let rows = records.take(limit.saturating_add(1)).map_ok(|record| format_row(&record));
    let mut rows: Vec<_> = rows.try_collect().await?;
    let has_more = rows.len() > limit;
    rows.truncate(limit);
    table::print_table(COLUMNS, rows)?;
    if has_more {
        eprintln!("Output is truncated to the newest {limit} records; raise --limit for more.");
    }
    Ok(())
}

async fn export_records(
    records: impl Stream<Item = Result<AuditRecord, AwsError>>,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let (mut records, mut stdout_writer) = (pin!(records), BufWriter::new(io::stdout()));
    if let OutputFormat::Csv = format {
        stdout_writer.write_all(&encode_csv_row(COLUMNS.map(String::from))?)?;
    }
    while let Some(record) = records.try_next().await? {
        match format {
            OutputFormat::Csv => stdout_writer.write_all(&encode_csv_row(format_row(&record))?)?,
            _ => writeln!(stdout_writer, "{}", record.to_json())?,
        }
    }
    Ok(stdout_writer.flush()?)
}

fn format_row(record: &AuditRecord) -> [String; 8] {
    let AuditRecord { time, job, outcome, latency_ms, origin, detail, .. } = record;
    let to_cell = |field: &Option<String>| field.clone().unwrap_or_default();
    [
        format!("{time:.3}"),
        job.as_str().into(),
        outcome.clone(),
        latency_ms.to_string(),
        to_cell(&origin.caller),
        to_cell(&origin.request_id),
        to_cell(&origin.contact_id),
        detail.to_string(),
    ]
}

fn encode_csv_row(row: [String; 8]) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(row.map(escape_formula))?;
    Ok(writer.into_inner()?)
}

/// Prevents CSV injection: a leading apostrophe stops a spreadsheet from evaluating `cell`.
fn escape_formula(cell: String) -> String {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell }
}
