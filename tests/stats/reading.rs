//! Reading a snapshot, through the console or one queue at a time.

use shared::{api::keyring::Scope, stats::SnapshotStore};

use super::*;
use crate::support::create_test_deadline;

#[tokio::test]
async fn queues_are_sorted_worst_first_with_limit_and_search() {
    let build_waiting_skill =
        |id, seconds| Skill { longest_wait: Duration::from_secs(seconds), ..build_skill(id) };
    let skills = vec![
        Skill { waiting_count: 0, ..build_skill(1) },
        Skill { media_type: 1, ..build_waiting_skill(2, 9_000) },
        build_waiting_skill(3, 20),
        build_waiting_skill(4, 90),
        Skill { agent_count: 0, ..build_waiting_skill(5, 1) },
    ];
    let rule = "[stats.alert.unstaffed]\nfigure = 'agentCount'\nbelow = 1";
    let sandbox = start_with_skills(rule, Skills::Fixed(skills)).await;
    run_poll(&sandbox).await;
    for (query, expected_ids) in [
        ("", json!(["5", "4", "3", "2", "1"])),
        ("limit=2", json!(["5", "4"])),
        ("search=EMAIL", json!(["2"])),
        ("search=skill+3", json!(["3"])),
    ] {
        let data = &build_get(&sandbox, &format!("/api/v1/stats?{query}"))
            .send_request()
            .await
            .json["data"];
        assert_eq!(get_column(&data["queues"], "queueId"), expected_ids, "{query}");
        assert_eq!(data["total"]["handledCount"], 460);
    }
    for query in ["limit=-1", "limit=all", "history=maybe"] {
        let response = build_get(&sandbox, &format!("/api/v1/stats?{query}")).send_request().await;
        assert_eq!(response.get_outcome(), (400, "bad_request"), "{query}");
    }
}

#[tokio::test]
async fn page_is_public_and_stats_require_read_scope() {
    let sandbox =
        create_builder("").with_caller("studio", &[Scope::Lookup]).start_sandbox().await.unwrap();
    let send_with_key = async |path, key| {
        build_get(&sandbox, path).with_header("x-api-key", key).send_request().await
    };
    assert_eq!(send_with_key("/api/v1/stats", "").await.status_code, 401);
    assert_eq!(
        send_with_key("/api/v1/stats", sandbox.get_caller_key("studio").unwrap()).await.status_code,
        403
    );
    let page = send_with_key("/wallboard", "").await;
    assert_eq!(page.status_code, 200);
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
}

#[tokio::test]
async fn queue_read_takes_two_requests_and_evaluates_staleness_at_read_time() {
    let sandbox = start_with_skills("", build_skills(1..=600)).await;
    let store = SnapshotStore::new(sandbox.context());
    let read_queue = async |id| store.read_queue(id, create_test_deadline()).await.unwrap();
    assert!(read_queue("7").await.is_none());
    run_poll(&sandbox).await;
    sandbox.wait_until_idle().await;

    sandbox.take_calls();
    let snapshot = read_queue("7").await.unwrap();
    assert_eq!((snapshot.is_stale, &*snapshot.queue.unwrap().name), (false, "Skill 7"));
    assert_eq!(sandbox.take_calls().len(), 2);
    sandbox.advance_clock(4 * MINUTE).await;
    assert!(read_queue("7").await.unwrap().is_stale);
    assert!(!sandbox.take_calls().iter().any(|call| call.has_resource("audit")));

    assert!(read_queue("601").await.unwrap().queue.is_none());
    sandbox.advance_clock(3 * 24 * 60 * MINUTE).await;
    assert!(read_queue("7").await.is_none());
}

#[tokio::test]
async fn search_ignores_case_diacritics_spacing_and_word_order() {
    let skills = vec![
        Skill { name: "Facturaci\u{f3}n".into(), ..build_skill(1) },
        Skill { name: "R&D".into(), media_type: 6, ..build_skill(2) },
        Skill { name: "Site 4 - Billing".into(), ..build_skill(3) },
        Skill { name: "Site 5 - Billing".into(), ..build_skill(7) },
    ];
    let sandbox = start_with_skills("", Skills::Fixed(skills)).await;
    run_poll(&sandbox).await;
    for (search, expected_ids) in [
        ("facturacion", json!(["1"])),
        ("FACTURACI%C3%93N", json!(["1"])),
        ("work+item", json!(["2"])),
        ("%26", json!(["2"])),
        ("billing+4", json!(["3"])),
        ("billing+phone", json!(["3", "7"])),
        ("7", json!(["7"])),
        ("billing+email", json!([])),
    ] {
        let response = build_get(&sandbox, &format!("/api/v1/stats?search={search}"))
            .send_request()
            .await
            .json;
        assert_eq!(get_column(&response["data"]["queues"], "queueId"), expected_ids, "{search}");
    }
}

#[tokio::test]
async fn limit_keeps_the_worst_groups_and_alerts() {
    let build_queue = |id, campaign: &str, wait_seconds| Skill {
        campaign: campaign.into(),
        longest_wait: Duration::from_secs(wait_seconds),
        ..build_skill(id)
    };
    let skills = vec![
        Skill { media_type: 1, ..build_queue(1, "A", 9_000) },
        build_queue(2, "B", 20),
        build_queue(3, "C", 130),
        build_queue(4, "D", 600),
    ];
    let table = format!("group_by = ['campaign']\n{LONG_WAIT}only.mediaType = ['phone']");
    let sandbox = start_with_skills(&table, Skills::Fixed(skills)).await;
    run_poll(&sandbox).await;
    let data = &build_get(&sandbox, "/api/v1/stats?limit=3").send_request().await.json["data"];
    assert_eq!(get_column(&data["groups"], "name"), json!(["D", "C", "B"]));
    assert_eq!(get_column(&data["alerts"], "subject"), json!(["4", "3"]));
    assert_eq!([&data["counts"]["groups"], &data["staleAfterMs"]], [4, 180_000]);
}
