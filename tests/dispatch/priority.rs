//! How live and bulk messages share the tenant's tokens.

use super::*;

const SLOW_TENANT: &str = "tenant = { burst = 1, rate = '6/min' }";

/// Sends `count` bulk messages, each in its own conversation. The first takes the only token.
async fn create_bulk_backlog(sandbox: &Sandbox, count: usize) {
    for index in 0..count {
        let text = format!("bulk {index:02}");
        let expected = if index == 0 { 200 } else { 202 };
        assert_eq!(send_bulk_message(sandbox, &text, &text).await.status_code, expected);
    }
}

#[tokio::test]
async fn live_message_takes_next_token_ahead_of_bulk_backlog() {
    let sandbox = start_sandbox(SLOW_TENANT).await;
    create_bulk_backlog(&sandbox, 36).await;
    let sent_count = sandbox.get_cxone().get_messages().len();
    assert_eq!(send_message(&sandbox, "customer", "live").await.status_code, 202);
    sandbox.run_for(Duration::from_secs(390)).await;
    let texts = get_delivered_texts(&sandbox);
    let live_index = texts.iter().position(|text| text == "live").unwrap();
    assert!(live_index <= sent_count + 1, "{texts:?}");
    assert_eq!(texts.len(), 37);
    assert_within_limit(&get_send_times(&sandbox), 1.0, 0.1);
}

#[tokio::test]
async fn priority_defaults_from_expiry_and_can_be_overridden() {
    let sandbox = start_sandbox("tenant = { burst = 1, rate = '1/min' }").await;
    create_bulk_backlog(&sandbox, 10).await;
    // The bulk backlog is nine minutes long, so only a live message is sent within five.
    for (priority, expiry_seconds, expected) in
        [("", 300, 202), ("", 301, 410), ("bulk", 300, 410), ("LIVE", 301, 202)]
    {
        let id = format!("{priority} {expiry_seconds}");
        let body = json!({
            "threadId": id, "text": "Hello", "priority": priority, "expiresInSeconds": expiry_seconds,
        });
        assert_eq!(post_message(&sandbox, id.trim(), body).await.status_code, expected, "{id}");
    }
}

#[tokio::test]
async fn bulk_gets_one_token_in_ten_beside_live_backlog() {
    let check_order = async |burst: usize| {
        let config =
            format!("tenant = {{ burst = {burst}, rate = '2/min' }}\nexpires_after = '1h'");
        let sandbox = start_sandbox(&config).await;
        for text in (0..burst + 6).map(|index| format!("bulk {index}")) {
            send_bulk_message(&sandbox, &text, &text).await;
        }
        for text in (0..20).map(|index| format!("live {index}")) {
            assert_eq!(send_message(&sandbox, &text, &text).await.status_code, 202);
        }
        sandbox.run_for(Duration::from_secs(28 * 30)).await;
        let order: String =
            get_delivered_texts(&sandbox)[burst..].iter().map(|text| &text[..1]).collect();
        assert_eq!(order, "lllllllllblllllllllbllbbbb", "burst {burst}");
        assert_within_limit(&get_send_times(&sandbox), burst as f64, 2.0 / 60.0);
    };
    tokio::join!(check_order(1), check_order(3));
}

#[tokio::test]
async fn live_message_follows_bulk_of_its_own_conversation_only() {
    let sandbox = start_sandbox(SLOW_TENANT).await;
    create_bulk_backlog(&sandbox, 36).await;
    assert_eq!(send_bulk_message(&sandbox, "customer", "offer").await.status_code, 202);
    assert_eq!(send_message(&sandbox, "customer", "reply").await.status_code, 202);
    sandbox.run_for(Duration::from_secs(45)).await;
    let mut texts = get_delivered_texts(&sandbox);
    texts.retain(|text| !text.starts_with("bulk"));
    assert_eq!(texts, ["offer", "reply"]);
}

#[tokio::test]
async fn expired_backlog_leaves_no_reserved_slots() {
    let sandbox = start_sandbox("tenant = { burst = 2, rate = '1/min' }").await;
    ::dispatch::pause_sending(sandbox.context(), support::create_test_deadline()).await.unwrap();
    for text in (0..20).map(|index| index.to_string()) {
        assert_eq!(send_message(&sandbox, &text, &text).await.status_code, 202);
    }
    ::dispatch::resume_sending(sandbox.context(), support::create_test_deadline()).await.unwrap();
    // The backlog expires after five minutes, and the bucket has refilled after seven.
    sandbox.run_for(Duration::from_mins(8)).await;
    assert!(count_outcomes(&sandbox).await["dropped"] >= 10);
    assert_eq!(send_bulk_message(&sandbox, "bulk", "bulk").await.status_code, 200);
    assert_eq!(send_message(&sandbox, "live", "live").await.status_code, 200);
}

#[tokio::test]
async fn live_message_that_would_expire_behind_its_conversation_is_rejected() {
    let sandbox = start_sandbox("tenant = { burst = 1, rate = '1/min' }").await;
    for index in 0..8 {
        send_bulk_message(&sandbox, "customer", &index.to_string()).await;
    }
    assert_eq!(send_message(&sandbox, "customer", "reply").await.get_outcome(), (410, "expired"));
    let body = json!({"threadId": "customer", "text": "late", "priority": "live", "expiresInSeconds": 900});
    let response = post_message(&sandbox, "late", body).await;
    let expected_at: Timestamp =
        response.json["data"]["expectedAt"].as_str().unwrap().parse().unwrap();
    assert!(expected_at > get_send_times(&sandbox)[0] + Duration::from_mins(7), "{expected_at}");
}
