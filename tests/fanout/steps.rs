//! Step scheduling, retries and failure isolation.

use super::{mock::Hold, *};

const ID: &str = "outputs.id = { path = '$.account.id', type = 'string', default = 'none' }";
const USES_ID: &str =
    "url = '{mock}/second/{id}'\noutputs.open = { type = 'integer', default = -1 }";

#[tokio::test]
async fn step_starts_as_soon_as_its_dependencies_succeed() {
    let mock = MockServer::start_server().await;
    mock.set_responses(
        "first",
        [MockResponse::from_body(json!({"account": {"id": "A/1"}}))
            .with_hold(Hold::UntilRequested("slow"))],
    );
    mock.set_responses("second", [MockResponse::from_body(json!({"open": "3"}))]);
    mock.set_responses(
        "slow",
        [MockResponse::from_status(200).with_hold(Hold::UntilRequested("third"))],
    );
    let steps = [("third", "after = ['second']"), ("second", USES_ID), ("first", ID), ("slow", "")];
    let sandbox = start_sandbox(&mock, &build_chain_config("", &steps)).await;

    let response = build_request(&sandbox, json!({"id": "the caller's"})).send_request().await;
    assert_eq!(
        (response.status_code, &response.json["status"]),
        (200, &json!("success")),
        "{}",
        response.text
    );
    let data = json!({"id": "A/1", "open": 3,
        "firstStatus": "ok", "secondStatus": "ok", "thirdStatus": "ok", "slowStatus": "ok"});
    assert_eq!(response.json["data"], data);
    assert_eq!(mock.get_requests("second")[0].uri, "/second/A%2F1");
    assert!(mock.get_requests("second")[0].received_at < mock.get_requests("third")[0].received_at);
}

#[tokio::test]
async fn invalid_response_fails_only_its_step_and_reports_the_cause() {
    let mock = MockServer::start_server().await;
    let cases = [
        ("hangs", MockResponse::create_stalled(), "timeout", "timed out waiting for the response"),
        (
            "endless",
            MockResponse::from_status(200).with_hold(Hold::EndlessBody),
            "timeout",
            "timed out waiting for the response",
        ),
        (
            "huge",
            MockResponse::from_body(json!({"v": "x".repeat(1 << 20)})),
            "failed",
            "limit of 1048576 bytes",
        ),
        ("deep", MockResponse::from_body("[".repeat(100_000)), "failed", "recursion limit"),
        ("html", MockResponse::from_body("<p>private</p>"), "failed", "not valid JSON"),
        ("missing", MockResponse::from_status(404), "failed", "HTTP 404"),
        (
            "moved",
            MockResponse::from_status(302).with_header("location", "/elsewhere"),
            "failed",
            "not followed",
        ),
        (
            "mistyped",
            MockResponse::from_body(json!({"v": "private"})),
            "failed",
            "not of type integer",
        ),
        (
            "errorMarker",
            MockResponse::from_body(json!({"v": 1, "status": "Failed"})),
            "failed",
            "$.status",
        ),
        ("valid", MockResponse::from_body("\u{feff}{\"v\": 7}"), "ok", ""),
    ];
    let settings = cases.each_ref().map(|(name, mock_response, status, _)| {
        mock.set_responses(name, [mock_response.clone()]);
        let timeout = if *status == "timeout" { "timeout = '500ms'" } else { "" };
        format!("outputs.{name} = {{ path = '$.v', type = 'integer', default = -1 }}\n{timeout}")
    });
    let steps = Vec::from_iter(
        cases.iter().zip(&settings).map(|(case, extra_settings)| (case.0, &**extra_settings)),
    );
    let sandbox = start_sandbox(&mock, &build_chain_config("", &steps)).await;

    let response = run_chain(&sandbox).await;
    assert_eq!((response.status_code, &response.json["status"]), (200, &json!("partial")));
    for (name, _, status, expected_error) in cases {
        assert_step(&response, name, status, 1, expected_error);
        assert_eq!(response.json["data"][name], if name == "valid" { 7 } else { -1 });
    }
    assert_eq!(response.json["metrics"]["success_yield"], 0.1);
    assert!(!response.text.contains("private") && mock.get_requests("elsewhere").is_empty());
}

#[tokio::test]
async fn output_default_is_returned_but_not_passed_to_dependants() {
    let mock = MockServer::start_server().await;
    mock.set_responses(
        "first",
        [MockResponse::from_body(json!({"account": null})), MockResponse::from_status(403)],
    );
    let default_input_action = "url = '{mock}/lenient/{id}'\ninputs.id = { default = 'guest' }";
    let steps = [("first", ID), ("second", USES_ID), ("lenient", default_input_action)];
    let sandbox = start_sandbox(&mock, &build_chain_config("", &steps)).await;

    let no_match_response = run_chain(&sandbox).await;
    assert_eq!(no_match_response.json["data"]["id"], "none");
    assert_eq!(find_step(&no_match_response, "first")["unmatched"], json!(["$.account.id"]));
    assert_step(&no_match_response, "second", "skipped", 0, "$.account.id matched nothing");
    assert_eq!(mock.get_requests("lenient")[0].uri, "/lenient/guest");

    assert_step(&run_chain(&sandbox).await, "second", "skipped", 0, "needs first");
    assert!(mock.get_requests("second").is_empty());
}

#[tokio::test]
async fn required_step_failure_cancels_all_but_in_flight_non_idempotent_steps() {
    let mock = MockServer::start_server().await;
    mock.set_responses(
        "first",
        [MockResponse::from_status(403).with_hold(Hold::UntilConcurrency(3))],
    );
    mock.set_responses("slow", [MockResponse::create_stalled()]);
    let write = "method = 'POST'\ntimeout = '2s'";
    let steps = [("first", ID), ("second", USES_ID), ("slow", ""), ("late", "after = ['write']")];
    let config =
        build_chain_config("required = ['second']", &[&steps[..], &[("write", write)]].concat());
    mock.set_responses("write", [MockResponse::create_stalled()]);
    let sandbox = start_sandbox(&mock, &config).await;

    let response = build_request(&sandbox, json!({})).with_request_id("r").send_request().await;
    assert_eq!(response.get_outcome(), (502, "step_failed"));
    let message = "the required step second did not succeed: first: the response was HTTP 403";
    assert_eq!(response.json["error"]["message"], message);
    assert_step(&response, "slow", "skipped", 1, "cancelled");
    assert_step(&response, "late", "skipped", 0, "cancelled");
    assert_step(&response, "write", "timeout", 1, "timed out waiting for the response");
    assert_eq!(response.json["data"]["open"], -1);
}

#[tokio::test]
async fn chain_timeout_ends_running_and_waiting_steps() {
    let mock = MockServer::start_server().await;
    mock.set_responses("slow", [MockResponse::create_stalled()]);
    let settings = "timeout = '1s'\nconcurrency = 1\nrequired = ['waits']";
    let sandbox =
        start_sandbox(&mock, &build_chain_config(settings, &[("slow", ""), ("waits", "")])).await;

    let response = run_chain(&sandbox).await;
    assert_eq!(response.get_outcome(), (504, "step_failed"));
    assert_step(&response, "slow", "timeout", 1, "timed out waiting for the response");
    assert_step(&response, "waits", "timeout", 0, "concurrency permit");
}

#[tokio::test]
async fn timed_out_step_is_retried_once_under_retry_timeout() {
    let mock = MockServer::start_server().await;
    mock.set_responses(
        "recovers",
        [MockResponse::create_stalled(), MockResponse::from_status(200)],
    );
    mock.set_responses("never", [MockResponse::create_stalled()]);
    let steps = [
        ("recovers", "timeout = '2s'\nretry_timeout = '20s'"),
        ("never", "timeout = '200ms'\nretry_timeout = '100ms'"),
    ];
    let response = run_chain(&start_sandbox(&mock, &build_chain_config("", &steps)).await).await;
    assert_step(&response, "recovers", "ok", 2, "");
    assert_step(&response, "never", "timeout", 2, "timed out waiting for the response");
}

#[tokio::test]
async fn only_an_idempotent_step_is_retried_after_a_server_error() {
    let mock = MockServer::start_server().await;
    let post = "method = 'post'";
    let cases = [
        ("read", "", 500, "ok", 2),
        ("search", "method = 'POST'\nsafe_to_repeat = true", 502, "ok", 2),
        ("write", post, 500, "failed", 1),
        ("proxied", post, 503, "failed", 1),
        ("throttled", post, 429, "ok", 2),
    ];
    for (name, _, first_response, ..) in cases {
        mock.set_responses(
            name,
            [MockResponse::from_status(first_response), MockResponse::from_status(200)],
        );
    }
    let sandbox =
        start_sandbox(&mock, &build_chain_config("", &cases.map(|case| (case.0, case.1)))).await;
    let response = build_request(&sandbox, json!({})).with_request_id("r").send_request().await;
    for (name, _, _, status, attempts) in cases {
        assert_step(&response, name, status, attempts, "");
        assert_eq!(mock.get_requests(name).len(), attempts as usize);
    }
}

#[tokio::test]
async fn oversized_response_is_an_error_with_default_data() {
    let mock = MockServer::start_server().await;
    mock.set_responses(
        "first",
        [MockResponse::from_body(json!({"account": {"id": "x".repeat(32_000)}}))],
    );
    let response =
        run_chain(&start_sandbox(&mock, &build_chain_config("", &[("first", ID)])).await).await;
    assert_eq!(response.get_outcome(), (413, "too_large"));
    assert_eq!(response.json["data"], json!({"id": "none", "firstStatus": "ok"}));
}

#[tokio::test]
async fn audit_record_webhook_and_logs_contain_metrics_but_no_unaudited_values() {
    let mock = MockServer::start_server().await;
    mock.set_responses(
        "first",
        [MockResponse::from_body(json!({"id": "looked-up", "tier": "gold"}))],
    );
    mock.set_responses("second", [MockResponse::from_status(404)]);
    let first_action = "url = '{mock}/first/{ani}'\noutputs.id = { type = 'string' }\n\
                 outputs.tier = { type = 'string', audit = true }";
    let config = build_chain_config("", &[("first", first_action), ("second", USES_ID)])
        + "[webhook.w]\nurl = '{sandbox}/hooks/w'\nevents = ['chain.completed']\nsecret = 'w'";
    let sandbox = create_builder(&mock, &config)
        .with_secret("w", crate::notify::SIGNING_KEY)
        .start_sandbox()
        .await
        .unwrap();

    let response = build_request(&sandbox, json!({"ani": "2025550143", "chainId": "c-7"}))
        .send_request()
        .await;
    sandbox.wait_until_idle().await;
    let (record, webhook) =
        (&get_audit_records(&sandbox)[0], sandbox.get_webhooks("w")[0].parse_json());
    assert_eq!(record["detail"]["steps"], response.json["steps"]);
    assert_eq!(record["detail"]["fields"], json!({"tier": "gold"}));
    assert_eq!(webhook["chain_id"], "c-7");
    assert_eq!(webhook["sync_type"], "parallel_chain_completion");
    assert_eq!(webhook["metrics"], response.json["metrics"]);
    assert_eq!(webhook["metrics"]["total_executions"], 2);
    let get_latency = |name| find_step(&response, name)["latencyMs"].as_f64().unwrap();
    let mean = webhook["metrics"]["avg_latency_ms"].as_f64().unwrap();
    assert!(
        mean > 0.0 && (mean - (get_latency("first") + get_latency("second")) / 2.0).abs() < 0.01
    );

    let logged_text = format!("{record} {}", sandbox.get_logs().join("\n"));
    assert!(logged_text.contains(r#""StepYield":0.5"#));
    assert!(!logged_text.contains("looked-up") && !logged_text.contains("2025550143"));
}
