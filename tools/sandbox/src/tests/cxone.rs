use shared::http::header;

use super::*;
use crate::cxone::{ClientAuth, Skill, Skills, SummaryEncoding};

const ACD_BASE_PATH: &str = "/inContactAPI/services/v30.0";

fn build_request(sandbox: &Sandbox, method: Method, path: &str) -> HttpRequest {
    HttpRequest::new(method, format!("{}{path}", sandbox.external_url()).parse().unwrap())
}

async fn request_token(sandbox: &Sandbox) -> HttpResponse {
    let credentials = sandbox.get_cxone().get_credentials();
    let form = [
        ("grant_type", "password"),
        ("username", &credentials.access_key_id),
        ("password", &credentials.access_key_secret),
    ];
    let request = build_request(sandbox, Method::POST, "/auth/token").with_form(form);
    send_request(
        sandbox,
        request.with_basic_auth(&credentials.client_id, &credentials.client_secret),
    )
    .await
}

fn add_bearer_token(request: HttpRequest, token_response: &HttpResponse) -> HttpRequest {
    let value = format!("Bearer {}", parse_body(token_response)["access_token"].as_text());
    request.with_header(header::AUTHORIZATION, value.parse().unwrap())
}

async fn send_get(sandbox: &Sandbox, token_response: &HttpResponse, path: &str) -> HttpResponse {
    send_request(
        sandbox,
        add_bearer_token(build_request(sandbox, Method::GET, path), token_response),
    )
    .await
}

#[tokio::test]
async fn token_is_valid_until_expiry_or_revocation() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let activity = format!("{ACD_BASE_PATH}/skills/activity");
    let token_response = request_token(&sandbox).await;
    assert_eq!(send_get(&sandbox, &token_response, &activity).await.status, 200);
    sandbox.advance_clock(60 * MINUTE).await;
    assert_eq!(send_get(&sandbox, &token_response, &activity).await.status, 401);

    let token_response = request_token(&sandbox).await;
    sandbox.get_cxone().revoke_tokens();
    assert_eq!(send_get(&sandbox, &token_response, &activity).await.status, 401);

    sandbox.get_cxone().update_tenant(|tenant| tenant.client_auth = Some(ClientAuth::Form));
    assert_eq!(parse_body(&request_token(&sandbox).await)["error"], "invalid_client");
}

#[tokio::test]
async fn request_without_json_accept_header_gets_plain_text() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let mut discovery = build_request(&sandbox, Method::GET, "/.well-known/openid-configuration");
    assert!(
        parse_body(&send_request(&sandbox, discovery.clone()).await)["token_endpoint"].is_string()
    );
    discovery.headers.clear();
    assert_eq!(send_request(&sandbox, discovery).await.body, "200 OK");
}

#[tokio::test]
async fn activity_report_is_paginated() {
    let sandbox = create_stub_builder()
        .with_tenant(|tenant| tenant.page_size = 5)
        .start_sandbox()
        .await
        .unwrap();
    let token_response = request_token(&sandbox).await;
    let (mut next_path, mut ids) = (Some(format!("{ACD_BASE_PATH}/skills/activity")), Vec::new());
    while let Some(path) = next_path {
        let page = parse_body(&send_get(&sandbox, &token_response, &path).await);
        assert!(page["skillActivity"].as_list().len() <= 5);
        ids.extend(
            page["skillActivity"].as_list().iter().filter_map(|row| row["skillId"].as_u64()),
        );
        next_path =
            page["_links"]["next"].as_str().map(|url| url.replace(sandbox.external_url(), ""));
    }
    assert_eq!(ids, (501..=512).collect::<Vec<_>>());
}

#[tokio::test]
async fn summary_report_supports_three_encodings() {
    let skill =
        Skill { handled_count: 92, handle_time: Duration::from_secs(234), ..Skill::default() };
    let sandbox = create_stub_builder()
        .with_tenant(|tenant| tenant.skills = Skills::Fixed(vec![skill]))
        .start_sandbox()
        .await
        .unwrap();
    let token_response = request_token(&sandbox).await;
    let path = format!(
        "{ACD_BASE_PATH}/skills/summary?startDate=2020-01-01T00:00:00Z&endDate=2020-01-02T00:00:00Z\
         &fields=contactsHandled,averageHandleTime"
    );
    for (encoding, expected) in [
        (
            SummaryEncoding::Iso,
            r#"{"skillSummaries":[{"contactsHandled":92,"averageHandleTime":"PT3M54S"}]}"#,
        ),
        (
            SummaryEncoding::Pascal,
            r#"{"SkillSummaries":[{"ContactsHandled":92.0,"AverageHandleTime":234.0}]}"#,
        ),
        (
            SummaryEncoding::Strings,
            r#"{"skillSummaries":[{"contactsHandled":"92","averageHandleTime":"234.0"}]}"#,
        ),
    ] {
        sandbox.get_cxone().update_tenant(|tenant| tenant.encoding = encoding);
        assert_eq!(send_get(&sandbox, &token_response, &path).await.body, expected);
    }
}

#[tokio::test]
async fn daily_totals_are_monotonic() {
    let sandbox = create_stub_builder()
        .with_start_time("2030-01-01T00:00:00Z".parse().unwrap())
        .start_sandbox()
        .await
        .unwrap();
    let mut previous_skills = sandbox.get_cxone().get_skills();
    for _ in 0..1_000 {
        sandbox.advance_clock(MINUTE).await;
        let current_skills = sandbox.get_cxone().get_skills();
        assert!(previous_skills.iter().zip(&current_skills).all(
            |(previous_skill, current_skill)| previous_skill.handled_count
                <= current_skill.handled_count
                && previous_skill.queued_count <= current_skill.queued_count
        ));
        previous_skills = current_skills;
    }
    assert!(previous_skills.iter().all(|skill| skill.handled_count > 100));
}

#[tokio::test]
async fn rate_limited_message_gets_429_with_retry_after() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    sandbox.get_cxone().update_tenant(|tenant| {
        (tenant.limits.conversation_burst, tenant.limits.conversation_per_minute) = (2, 1)
    });
    let message = json!({
        "messageContent": { "type": "TEXT", "payload": { "text": "Hello" } },
        "thread": { "idOnExternalPlatform": "t" },
        "recipients": [],
    });
    let request =
        build_request(&sandbox, Method::POST, "/dfo/3.0/channels/c/outbound").with_json(&message);
    let request = add_bearer_token(request, &request_token(&sandbox).await);
    for _ in 0..2 {
        assert_eq!(send_request(&sandbox, request.clone()).await.status, 200);
    }
    let response = send_request(&sandbox, request.clone()).await;
    assert_eq!(response.status, 429);
    sandbox
        .advance_clock(Duration::from_secs(
            response.get_header("retry-after").unwrap().parse().unwrap(),
        ))
        .await;
    assert_eq!(send_request(&sandbox, request).await.status, 200);
    assert_eq!(sandbox.get_cxone().get_messages().len(), 3);
}

#[tokio::test]
async fn v2_token_is_limited_to_requested_scopes() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let credentials = sandbox.get_cxone().get_credentials();
    for (scope, status) in [("interactions:queue:view", 200), ("conversations:send", 403)] {
        let request = json!({
            "grant_type": "client_credentials",
            "client_id": credentials.client_id,
            "client_secret": credentials.client_secret,
            "scope": scope,
        });
        let token_response = send_request(
            &sandbox,
            build_request(&sandbox, Method::POST, "/oauth/token").with_json(&request),
        )
        .await;
        assert_eq!(
            send_get(&sandbox, &token_response, "/api/v2/interactions/queues/501/stats")
                .await
                .status,
            status
        );
    }
}

#[tokio::test]
async fn credentials_are_stored_only_if_the_tenant_is_the_simulator() {
    for (config, is_stored) in [
        ("", true),
        ("[cxone]\nissuer = '{sandbox}'", true),
        ("[cxone]\napi_url = '{sandbox}'", false),
        ("[cxone]\nissuer = 'https://tenant.invalid'", false),
    ] {
        let sandbox = create_stub_builder().with_config(config).start_sandbox().await.unwrap();
        let secret = sandbox
            .context()
            .secrets
            .read_uncached("cxone", create_test_deadline(&sandbox))
            .await
            .unwrap();
        assert_eq!(secret.is_some(), is_stored, "{config}");
    }
}
