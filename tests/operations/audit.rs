use std::time::Duration;

use sandbox::Sandbox;
use serde_json::json;
use shared::audit::{AuditRecord, Job, RequestOrigin};

use crate::{
    notify::{build_audit_record, relay_records},
    support::{run_cli, start_sandbox},
};

fn with_origin(record: AuditRecord, request_id: &str, contact_id: &str) -> AuditRecord {
    let (request_id, contact_id) = (Some(request_id.into()), Some(contact_id.into()));
    AuditRecord {
        origin: RequestOrigin { caller: Some("studio".into()), request_id, contact_id },
        ..record
    }
}

async fn search_request_ids(sandbox: &Sandbox, options: &str) -> String {
    let arguments = ["audit", "--format", "jsonl"].into_iter().chain(options.split_whitespace());
    let output = run_cli(sandbox, &arguments.collect::<Vec<_>>()).await;
    assert!(output.is_success, "{output:?}");
    let parse_id =
        |line| serde_json::from_str::<AuditRecord>(line).unwrap().origin.request_id.unwrap();
    output.stdout.lines().map(parse_id).collect()
}

#[tokio::test]
async fn audit_filters_by_time_job_outcome_and_ids_newest_first() {
    let sandbox = start_sandbox("").await;
    let records = [
        ("a", "1", Job::Lookup, "found", 50),
        ("b", "1", Job::Dispatch, "sent", 30),
        ("c", "2", Job::Lookup, "timeout", 3),
        ("d", "", Job::Lookup, "found", 1),
    ]
    .map(|(request, contact, job, outcome, hours_ago)| {
        let record = with_origin(build_audit_record(&sandbox, job, outcome, 5), request, contact);
        AuditRecord { time: record.time - Duration::from_hours(hours_ago), ..record }
    });
    assert!(relay_records(&sandbox, &records).await);

    let time_range = format!("--since {} --until {}", records[1].time, records[3].time);
    for (options, expected) in [
        ("", "dcba"),
        ("--limit 2", "dc"),
        ("--since 2h", "d"),
        ("--since 2d --until 2h", "cb"),
        ("--since 2001-01-31 --job Lookup", "dca"),
        (&time_range, "cb"),
        ("--job lookup --outcome found", "da"),
        ("--contact-id 1", "ba"),
        ("--contact-id 1 --job dispatch", "b"),
        ("--request-id c", "c"),
        ("--request-id c --contact-id 1", ""),
    ] {
        assert_eq!(search_request_ids(&sandbox, options).await, expected, "{options}");
    }
    assert!(run_cli(&sandbox, &["audit", "--since", "lately"]).await.stderr.contains("such as 2h"));
    assert!(
        run_cli(&sandbox, &["audit", "--since", "1h", "--until", "2h"])
            .await
            .stderr
            .contains("later")
    );
}

#[tokio::test]
async fn export_reads_every_page_and_table_reports_truncation() {
    let sandbox = start_sandbox("").await;
    let create_large_record = |_| {
        let record = with_origin(build_audit_record(&sandbox, Job::Fanout, "success", 5), "r", "1");
        AuditRecord { detail: json!({"padding": "x".repeat(20_000)}), ..record }
    };
    assert!(relay_records(&sandbox, &(0..60).map(create_large_record).collect::<Vec<_>>()).await);
    assert_eq!(search_request_ids(&sandbox, "--contact-id 1").await.len(), 60);
    let table = run_cli(&sandbox, &["audit"]).await;
    assert_eq!(table.stdout.lines().count(), 51);
    assert!(table.stderr.contains("--limit"));
}

#[tokio::test]
async fn output_escapes_formulas_and_control_characters() {
    let sandbox = start_sandbox("").await;
    let record = with_origin(
        build_audit_record(&sandbox, Job::Lookup, "found", 5),
        "=1+1,\"a\"",
        "@\u{1b}[2J\nb",
    );
    assert!(relay_records(&sandbox, &[record]).await);

    let csv = run_cli(&sandbox, &["audit", "--format", "csv"]).await.stdout;
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().flatten().collect();
    assert_eq!((rows.len(), &rows[0][5], &rows[0][6]), (1, "'=1+1,\"a\"", "'@\u{1b}[2J\nb"));
    let table = run_cli(&sandbox, &["audit"]).await.stdout;
    assert!(table.lines().count() == 2 && !table.contains('\u{1b}'), "{table}");
}
