//! The content filter, through the API.

use sandbox::Fault;

use super::*;

/// Sends `texts` to one conversation, each under a new request id, and returns the status codes.
async fn send_texts(sandbox: &Sandbox, texts: &[&str]) -> Vec<u16> {
    let mut status_codes = Vec::new();
    for text in texts {
        let body = json!({"threadId": "thread", "text": text});
        status_codes
            .push(post_message(sandbox, &shared::ids::generate_random(), body).await.status_code);
    }
    status_codes
}

#[tokio::test]
async fn audit_record_and_webhook_name_matching_rule() {
    let rules =
        "rules.refund = { matches = '(?i)refund', action = 'flag' }\nrules.flood.copies = 2";
    let sandbox = start_sandbox(rules).await;
    let send_copy = async |id, thread, text| {
        post_message(&sandbox, id, json!({"threadId": thread, "text": text})).await
    };
    assert_eq!(send_copy("1", "thread", "Your refund").await.status_code, 200);
    assert_eq!(send_copy("2", "thread", "your  REFUND").await.status_code, 200);
    let flood = send_copy("3", "thread", "Your refund").await;
    assert_eq!(flood.get_outcome(), (422, "validation_failed"));
    assert_eq!(flood.json["data"]["rule"], "flood");
    assert_eq!(send_copy("4", "another", "Your refund").await.status_code, 200);
    sandbox.advance_clock(Duration::from_secs(61)).await;
    assert_eq!(send_copy("5", "thread", "Your refund").await.status_code, 200);

    assert_eq!(read_webhooks(&sandbox).await[0]["rule"], "flood");
    let records = read_audit_records(&sandbox).await;
    assert!(records.iter().all(|record| record.detail["flags"] == json!(["refund"])));
    let dropped_records: Vec<_> = records.iter().filter(|record| !record.ok).collect();
    assert_eq!((dropped_records.len(), &dropped_records[0].detail["rule"]), (1, &json!("flood")));
}

#[tokio::test]
async fn flood_counts_consecutive_copies_unless_copies_is_set() {
    let unique_texts = ["1", "2", "3", "4", "5", "6"];
    let texts: Vec<_> =
        unique_texts.into_iter().flat_map(|text| [text, "Anything else?"]).collect();
    for (config, expected) in
        [("", 200), ("rules.flood.within = '5m'", 200), ("rules.flood.copies = 5", 422)]
    {
        let sandbox = start_sandbox(config).await;
        assert_eq!(
            send_texts(&sandbox, &texts).await,
            [&[200; 11][..], &[expected]].concat(),
            "{config}"
        );
        assert_eq!(send_texts(&sandbox, &["Hello"; 6]).await, [200, 200, 200, 200, 200, 422]);
    }
}

#[tokio::test]
async fn flood_ignores_dropped_copies_unless_copies_is_set() {
    for (config, expected) in [("", 200), ("rules.flood.copies = 5", 422)] {
        let sandbox = start_sandbox(config).await;
        sandbox.inject_fault(match_sends().with_max_hits(5), Fault::Status(400));
        assert_eq!(send_texts(&sandbox, &["Hello"; 6]).await, [502, 502, 502, 502, 502, expected]);
    }
}

#[tokio::test]
async fn weak_spam_evidence_only_flags_message() {
    let sandbox = start_sandbox("").await;
    assert_eq!(send_texts(&sandbox, &["Last chance to win a gift card: click here"]).await, [200]);
    assert_eq!(read_audit_records(&sandbox).await[0].detail["flags"], json!(["spam"]));
}
