//! An action's request, authentication and response validation.

use std::time::Duration;

use sandbox::{Fault, FaultRule, Service};

use super::*;

#[tokio::test]
async fn bodies_and_headers_carry_values_in_their_declared_types() {
    let mock = MockServer::start_server().await;
    mock.set_responses("first", [MockResponse::from_body(json!({"vip": "true"}))]);
    let put = "method = 'PUT'\nheaders.Idempotency-Key = '{requestId}'\n\
               json = { id = '{id}', amount = '{amount}', vip = '{vip}', say = '{{{text}}}' }\n\
               inputs.amount = { type = 'number' }";
    let steps = [
        ("first", "outputs.vip = { type = 'boolean' }"),
        ("put", put),
        ("form", "method = 'POST'\nform = { say = '{text}' }"),
    ];
    let sandbox = start_sandbox(&mock, &build_chain_config("", &steps)).await;
    let fields = json!({"id": 7, "amount": "2.5", "text": "é \"a\"&b=c"});
    assert_eq!(
        build_request(&sandbox, fields).with_request_id("r-9").send_request().await.json["status"],
        "success"
    );

    let (put, form) = (&mock.get_requests("put")[0], &mock.get_requests("form")[0]);
    let body = json!({"id": "7", "amount": 2.5, "vip": true, "say": "{é \"a\"&b=c}"});
    assert_eq!(serde_json::from_slice::<Value>(&put.body).unwrap(), body);
    assert_eq!(put.headers["idempotency-key"], "r-9");
    assert_eq!(form.body, "say=%C3%A9+%22a%22%26b%3Dc");
    assert_eq!(form.headers["content-type"], "application/x-www-form-urlencoded");
}

#[tokio::test]
async fn response_must_satisfy_expect_or_the_default_checks() {
    let mock = MockServer::start_server().await;
    let expect_setting = "expect = [{ path = '$.id' }, { path = '$.state', one_of = ['done', 1] }]";
    let list = "outputs.n = { path = '$.all[*]', type = 'integer' }";
    let cases = [
        ("good", expect_setting, json!({"id": 0, "state": "DONE"}), "ok", ""),
        ("bare", expect_setting, json!({"state": "done"}), "failed", "$.id matched nothing"),
        (
            "other",
            expect_setting,
            json!({"id": 1, "state": "late"}),
            "failed",
            "$.state in the response is not",
        ),
        ("errorMarker", "", json!({"success": false}), "failed", "$.success in the response"),
        ("unchecked", "expect = []", json!({"status": "failed"}), "ok", ""),
        ("reads", "outputs.status = { type = 'string' }", json!({"status": "failed"}), "ok", ""),
        ("several", list, json!({"all": [1, 2]}), "failed", "$.all[*] matched 2 values"),
    ];
    cases.iter().for_each(|(name, _, mock_response, ..)| {
        mock.set_responses(name, [MockResponse::from_body(mock_response)])
    });
    let config = build_chain_config("", &cases.each_ref().map(|case| (case.0, case.1)));
    let response = run_chain(&start_sandbox(&mock, &config).await).await;
    for (name, _, _, status, expected_error) in cases {
        assert_step(&response, name, status, 1, expected_error);
    }
}

#[tokio::test]
async fn credentials_come_from_secrets_and_appear_nowhere_else() {
    let mock = MockServer::start_server().await;
    mock.set_responses("refused", [MockResponse::from_status(401)]);
    let steps = [
        ("header", "auth = { type = 'header', name = 'X-Api-Key', secret = 'key' }"),
        ("refused", "auth = { type = 'bearer', secret = 'key' }"),
        ("basic", "auth = { type = 'basic', secret = 'login' }"),
        ("malformed", "auth = { type = 'basic', secret = 'key' }"),
        ("unset", "auth = { type = 'bearer', secret = 'absent' }"),
    ];
    let builder =
        create_builder(&mock, &build_chain_config("", &steps)).with_secret("key", "hush-hush\n");
    let builder = builder.with_secret("login", r#"{"username": "u", "password": "p"}"#);
    let sandbox = builder.start_sandbox().await.unwrap();

    let response = run_chain(&sandbox).await;
    assert_eq!(mock.get_requests("header")[0].headers["x-api-key"], "hush-hush");
    assert_eq!(mock.get_requests("refused")[0].headers["authorization"], "Bearer hush-hush");
    assert_eq!(mock.get_requests("basic")[0].headers["authorization"], "Basic dTpw");
    assert_step(&response, "refused", "failed", 1, "HTTP 401");
    assert_step(&response, "malformed", "failed", 0, "must hold JSON with username and password");
    assert_step(&response, "unset", "failed", 0, "switchboard secrets set absent");
    assert!(!format!("{} {:?}", response.text, sandbox.get_logs()).contains("hush"));

    sandbox
        .context()
        .secrets
        .put_secret("key", "rotated", support::create_test_deadline())
        .await
        .unwrap();
    sandbox.advance_clock(Duration::from_secs(3)).await;
    mock.set_responses("refused", [MockResponse::from_status(401), MockResponse::from_status(200)]);
    run_chain(&sandbox).await;
    assert_eq!(
        mock.get_requests("refused").last().unwrap().headers["authorization"],
        "Bearer rotated"
    );
}

#[tokio::test]
async fn oauth_steps_share_one_token_and_one_refresh() {
    let mock = MockServer::start_server().await;
    let build_token =
        |text| MockResponse::from_body(json!({"access_token": text, "expires_in": 3600}));
    mock.set_responses("token", [build_token("one"), build_token("two")]);
    let auth =
        "auth = { type = 'oauth', secret = 'app', token_url = '{mock}/token', scopes = ['a'] }";
    let builder =
        create_builder(&mock, &build_chain_config("", &[("a", auth), ("b", auth), ("c", auth)]));
    let sandbox = builder.with_secret("app", r#"{"clientId": "i", "clientSecret": "s"}"#);
    let sandbox = sandbox.start_sandbox().await.unwrap();

    assert_eq!(run_chain(&sandbox).await.json["status"], "success");
    sandbox.stop_idle_instances();
    assert_eq!(run_chain(&sandbox).await.json["status"], "success");
    assert_eq!(mock.get_requests("token").len(), 1);
    assert_eq!(mock.get_requests("token")[0].body, "grant_type=client_credentials&scope=a");

    mock.set_responses("a", [MockResponse::from_status(401), MockResponse::from_status(200)]);
    mock.set_responses("b", [MockResponse::from_status(401)]);
    let response = run_chain(&sandbox).await;
    assert_step(&response, "a", "ok", 2, "");
    assert_step(&response, "b", "failed", 2, "HTTP 401");
    assert_eq!(mock.get_requests("a").last().unwrap().headers["authorization"], "Bearer two");
    assert_eq!(mock.get_requests("token").len(), 2);
}

#[tokio::test]
async fn documented_cxone_actions_authenticate_as_the_tenant() {
    let blocks = include_str!("../../docs/chains.md").split("```");
    let example = blocks.filter_map(|block| block.strip_prefix("toml"));
    let example = example.into_iter().find(|block| block.contains("[action.signal]")).unwrap();
    let sandbox =
        support::start_sandbox(&example.replace("[chain.callBack]", "[chain.c]\ntimeout = '25s'"))
            .await;
    let fields = json!({"contactId": 412_345_678_901_u64, "skillId": "501"});

    let response =
        build_request(&sandbox, fields.clone()).with_request_id("r-1").send_request().await;
    assert_eq!(response.json["status"], "success", "{}", response.text);
    let get_query =
        |name| sandbox.get_calls().into_iter().find(|call| call.operation == name).unwrap().query;
    assert_eq!(get_query("StartScript"), "skillId=501&scriptPath=Callbacks%5CStart");
    assert_eq!(
        get_query("Signal"),
        format!("p1={}", response.json["data"]["newContactId"].as_str().unwrap())
    );

    let headers = vec![("icStatusDescription", "InvalidContactId".into())];
    let fault = Fault::Response { status: 404, headers, body: String::new() };
    sandbox.inject_fault(FaultRule::for_service(Service::Cxone).with_operation("Signal"), fault);
    let response = build_request(&sandbox, fields).with_request_id("r-2").send_request().await;
    assert_step(&response, "signal", "failed", 1, "HTTP 404 (InvalidContactId)");
}

#[tokio::test]
async fn stalled_token_request_times_out_only_its_step() {
    let mock = MockServer::start_server().await;
    mock.set_responses("token", [MockResponse::create_stalled()]);
    let auth = "auth = { type = 'oauth', secret = 'app', token_url = '{mock}/token' }";
    let builder = create_builder(
        &mock,
        &build_chain_config("timeout = '3s'", &[("signed", auth), ("open", "")]),
    );
    let builder = builder.with_secret("app", r#"{"clientId": "i", "clientSecret": "s"}"#);
    let response = run_chain(&builder.start_sandbox().await.unwrap()).await;
    assert_step(&response, "signed", "timeout", 0, "during authentication");
    assert_step(&response, "open", "ok", 1, "");
}
