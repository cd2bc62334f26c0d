//! Token sharing between instances, token refresh, and cache outages.

use std::time::Duration;

use futures::future::join_all;
use sandbox::{Fault, FaultRule, Sandbox, Service, cxone::ClientAuth};
use shared::{
    AppContext, AppOptions,
    cxone::CxoneClient,
    http::{HttpRequest, Idempotency, Method},
    oauth::{RejectionOutcome, TokenRejection},
    runtime::telemetry::Logger,
};

use crate::support::{build_post, create_sandbox_builder, create_test_deadline, start_sandbox};

/// A CXone client that shares no in-memory state with other instances.
fn create_instance(sandbox: &Sandbox) -> CxoneClient {
    let AppContext { config, clock, .. } = sandbox.context().clone();
    let options = AppOptions {
        env: sandbox.get_env(),
        config: (*config).clone(),
        clock,
        log: Logger::new(|_| {}),
    };
    CxoneClient::new(&AppContext::new(options).unwrap()).unwrap()
}

fn create_fleet(sandbox: &Sandbox, size: usize) -> Vec<CxoneClient> {
    (0..size).map(|_| create_instance(sandbox)).collect()
}

async fn get_activity(cxone: &CxoneClient) -> Result<u16, String> {
    let build_request = |token: &_| {
        HttpRequest::new(Method::GET, cxone.build_acd_url(token, &["skills", "activity"]))
    };
    let response = cxone
        .tokens
        .send_request(build_request, Idempotency::Idempotent, create_test_deadline())
        .await;
    response.map(|response| response.status.as_u16()).map_err(|error| error.to_string())
}

async fn assert_all_succeed(fleet: &[CxoneClient]) {
    assert_eq!(join_all(fleet.iter().map(get_activity)).await, vec![Ok(200); fleet.len()]);
}

/// Counts token requests, and attempts to write a secret.
fn count_token_requests_and_writes(sandbox: &Sandbox) -> (usize, usize) {
    let writes = ["PutSecretValue", "CreateSecret"];
    let calls = sandbox.get_calls().into_iter().filter(|call| call.has_resource("/tokens/"));
    let writes = calls.filter(|call| writes.contains(&call.operation.as_str()));
    (sandbox.get_cxone().get_token_requests().len(), writes.count())
}

#[tokio::test]
async fn fifty_cold_instances_cause_one_token_request_and_one_secret_write() {
    let sandbox = start_sandbox("").await;
    // The delay makes all instances' requests concurrent.
    let delay = Fault::Delay(Duration::from_millis(500));
    sandbox.inject_fault(FaultRule::for_service(Service::Cxone).with_operation("SignIn"), delay);
    assert_all_succeed(&create_fleet(&sandbox, 50)).await;
    assert_eq!(count_token_requests_and_writes(&sandbox), (1, 1));

    sandbox.take_calls();
    assert_all_succeed(&create_fleet(&sandbox, 1)).await;
    let operations: Vec<_> = sandbox.get_calls().into_iter().map(|call| call.operation).collect();
    assert_eq!(operations, ["GetSecretValue", "GetSecretValue", "Activity"]);
}

#[tokio::test]
async fn token_is_renewed_once_before_it_expires() {
    let sandbox = start_sandbox("").await;
    let fleet = create_fleet(&sandbox, 8);
    assert_all_succeed(&fleet).await;
    sandbox.advance_clock(Duration::from_secs(3600 - 61)).await;
    assert_all_succeed(&fleet).await;
    assert_eq!(count_token_requests_and_writes(&sandbox), (2, 2));
}

#[tokio::test]
async fn revoked_token_causes_one_token_request_and_no_early_secret_write() {
    let sandbox = start_sandbox("").await;
    let warm_instances = create_fleet(&sandbox, 8);
    assert_all_succeed(&warm_instances).await;
    sandbox.get_cxone().revoke_tokens();
    assert_all_succeed(&warm_instances).await;
    assert_all_succeed(&create_fleet(&sandbox, 4)).await;
    assert_eq!(count_token_requests_and_writes(&sandbox), (2, 1));

    let tokens =
        sandbox.get_cxone().get_token_requests().into_iter().filter_map(|request| request.token);
    for token in tokens {
        let dynamodb_calls =
            sandbox.get_calls().into_iter().filter(|call| call.service == Service::DynamoDb);
        assert_eq!(dynamodb_calls.filter(|call| call.body.contains(&token)).count(), 0);
    }
}

#[tokio::test]
async fn server_that_rejects_every_token_causes_one_refresh() {
    let sandbox = start_sandbox("").await;
    let rejections = sandbox
        .inject_fault(FaultRule::for_any_service().with_operation("Activity"), Fault::Status(401));
    let cxone = create_instance(&sandbox);
    assert_eq!((get_activity(&cxone).await, rejections.hit_count()), (Ok(401), 2));
    for _ in 0..5 {
        assert!(get_activity(&cxone).await.unwrap_err().contains("401"));
    }
    assert_eq!(count_token_requests_and_writes(&sandbox).0, 2);
}

#[tokio::test]
async fn each_instance_fetches_one_token_while_the_shared_caches_are_unavailable() {
    for fault in [Fault::Status(500), Fault::Stall] {
        let sandbox = start_sandbox("").await;
        sandbox.inject_fault(FaultRule::for_service(Service::DynamoDb), fault.clone());
        sandbox.inject_fault(
            FaultRule::for_service(Service::SecretsManager).with_resource("/tokens/"),
            fault,
        );
        let fleet = create_fleet(&sandbox, 4);
        assert_all_succeed(&fleet).await;
        assert_all_succeed(&fleet).await;
        assert_eq!(count_token_requests_and_writes(&sandbox), (4, 0));
    }
}

#[tokio::test]
async fn credential_error_is_cached_until_the_secret_changes() {
    let sandbox = start_sandbox("").await;
    sandbox
        .get_cxone()
        .update_tenant(|tenant| tenant.credentials.access_key_secret = "changed+/=".into());
    let fleet = create_fleet(&sandbox, 8);
    for _ in 0..3 {
        for result in join_all(fleet.iter().map(get_activity)).await {
            assert!(result.unwrap_err().contains("check the credentials"));
        }
    }
    assert_eq!(count_token_requests_and_writes(&sandbox), (1, 0));

    let credentials = sandbox.get_cxone().get_credentials().to_json();
    sandbox
        .context()
        .secrets
        .put_secret("cxone", &credentials, create_test_deadline())
        .await
        .unwrap();
    sandbox.advance_clock(Duration::from_secs(31)).await;
    assert_all_succeed(&fleet).await;
    assert_eq!(count_token_requests_and_writes(&sandbox), (2, 1));
}

#[tokio::test]
async fn unexpired_token_is_used_while_the_token_endpoint_is_unavailable() {
    let sandbox = start_sandbox("").await;
    let fleet = create_fleet(&sandbox, 1);
    assert_all_succeed(&fleet).await;
    let outage = sandbox
        .inject_fault(FaultRule::for_any_service().with_operation("SignIn"), Fault::Status(500));
    sandbox.advance_clock(Duration::from_secs(3600 - 100)).await;
    assert_all_succeed(&fleet).await;
    assert_all_succeed(&[create_instance(&sandbox)]).await;
    assert!(outage.hit_count() > 0);
}

#[tokio::test]
async fn client_authenticates_with_the_configured_method() {
    let standard_settings = "issuer = '{sandbox}'\ndigital_url = '{sandbox}'";
    let v2 = "dialect = 'v2'\napi_url = '{sandbox}'\nscopes = ['conversations:send']";
    for (settings, setting, client_auth, grant) in [
        (standard_settings, "basic", ClientAuth::Basic, "password"),
        (standard_settings, "form", ClientAuth::Form, "password"),
        (v2, "basic", ClientAuth::Basic, "client_credentials"),
        (v2, "form", ClientAuth::Form, "client_credentials"),
        (v2, "json", ClientAuth::Json, "client_credentials"),
    ] {
        let builder =
            create_sandbox_builder(&format!("[cxone]\n{settings}\nclient_auth = '{setting}'"));
        let sandbox = builder
            .with_tenant(|tenant| tenant.client_auth = Some(client_auth))
            .start_sandbox()
            .await
            .unwrap();
        assert!(
            create_instance(&sandbox).tokens.get_token(None, create_test_deadline()).await.is_ok(),
            "{grant} by {setting}"
        );
        assert_eq!(sandbox.get_cxone().get_token_requests()[0].grant, grant);
    }
}

#[tokio::test]
async fn access_key_authenticates_without_client_credentials() {
    let config = "[cxone]\nissuer = '{sandbox}'\ndigital_url = '{sandbox}'\n\
                  token_url = '{sandbox}/authentication/v1/token/access-key'";
    let sandbox = start_sandbox(config).await;
    let credentials = sandbox.get_cxone().get_credentials();
    let key = serde_json::json!({
        "accessKeyId": credentials.access_key_id,
        "accessKeySecret": credentials.access_key_secret,
    });
    sandbox
        .context()
        .secrets
        .put_secret("cxone", &key.to_string(), create_test_deadline())
        .await
        .unwrap();
    assert_all_succeed(&create_fleet(&sandbox, 1)).await;
}

/// Makes one attempt of a queued request. Returns `None` if the server accepted the token.
async fn send_queued_request(
    sandbox: &Sandbox,
    cxone: &CxoneClient,
    previous_rejection: Option<&TokenRejection>,
) -> Option<RejectionOutcome> {
    let token = cxone.tokens.get_token(previous_rejection, create_test_deadline()).await.unwrap();
    let request =
        HttpRequest::new(Method::GET, cxone.build_acd_url(&token, &["skills", "activity"]));
    let http = &sandbox.context().http;
    let response = http
        .send_with_retry(
            &token.authorize_request(request),
            Idempotency::Idempotent,
            create_test_deadline(),
        )
        .await
        .unwrap();
    (response.status != 200).then(|| cxone.tokens.record_rejection(&token, previous_rejection))
}

/// Returns the rejection as another instance reads it from storage.
fn expect_retry(outcome: Option<RejectionOutcome>) -> TokenRejection {
    let Some(RejectionOutcome::Retry(rejection)) = outcome else { panic!("got {outcome:?}") };
    serde_json::from_str(&serde_json::to_string(&rejection).unwrap()).unwrap()
}

#[tokio::test]
async fn retry_on_another_instance_does_not_reuse_the_rejected_token() {
    let sandbox = start_sandbox("").await;
    let fleet = create_fleet(&sandbox, 2);
    assert_all_succeed(&fleet).await;
    sandbox.get_cxone().revoke_tokens();
    let rejection = expect_retry(send_queued_request(&sandbox, &fleet[0], None).await);
    assert_eq!(send_queued_request(&sandbox, &fleet[1], Some(&rejection)).await, None);
    // The instance that received the rejection invalidates the token for all its requests.
    assert_eq!(send_queued_request(&sandbox, &fleet[0], None).await, None);
    assert_eq!(count_token_requests_and_writes(&sandbox), (2, 1));
}

#[tokio::test]
async fn only_rejection_of_a_different_new_token_is_final() {
    let sandbox = start_sandbox("").await;
    let fleet = create_fleet(&sandbox, 2);
    assert_all_succeed(&fleet).await;
    let first_token = fleet[0].tokens.get_token(None, create_test_deadline()).await.unwrap();
    // Leaves the first token in instance 0, and a second, old token in the shared cache.
    sandbox.get_cxone().revoke_tokens();
    assert_all_succeed(&fleet[1..]).await;
    sandbox.advance_clock(Duration::from_secs(60)).await;

    sandbox
        .inject_fault(FaultRule::for_any_service().with_operation("Activity"), Fault::Status(401));
    let first_rejection = expect_retry(send_queued_request(&sandbox, &fleet[0], None).await);
    expect_retry(Some(fleet[0].tokens.record_rejection(&first_token, Some(&first_rejection))));
    let second_rejection =
        expect_retry(send_queued_request(&sandbox, &fleet[0], Some(&first_rejection)).await);
    let outcome = send_queued_request(&sandbox, &fleet[0], Some(&second_rejection)).await;
    assert_eq!(outcome, Some(RejectionOutcome::Final));
    assert_eq!(count_token_requests_and_writes(&sandbox).0, 3);
}

#[tokio::test]
async fn invalid_token_challenge_causes_one_refresh_and_one_retry() {
    let config = "[action.activity]\nurl = '{acd}/skills/activity'\n\
                  safe_to_repeat = false\n\
                  [chain.activity]\nsteps = ['activity']\ntimeout = '25s'";
    for (status, error, is_retried) in [
        (400, "invalid_token", true),
        (403, "invalid_token", true),
        (403, "insufficient_scope", false),
    ] {
        let headers = vec![("www-authenticate", format!(r#"Bearer realm="api", error="{error}""#))];
        let challenge = Fault::Response { status, headers, body: String::new() };
        for is_action in [false, true] {
            let sandbox = start_sandbox(config).await;
            sandbox.inject_fault(
                FaultRule::for_any_service().with_operation("Activity").only_once(),
                challenge.clone(),
            );
            let is_success = if is_action {
                let request = build_post(
                    &sandbox,
                    fanout::PATH,
                    serde_json::json!({"chain": "activity", "data": {}}),
                );
                request.with_request_id("r-1").send_request().await.json["status"] == "success"
            } else {
                get_activity(&create_instance(&sandbox)).await == Ok(200)
            };
            let requests =
                sandbox.get_calls().into_iter().filter(|call| call.operation == "Activity");
            let expected_count = 1 + usize::from(is_retried);
            assert_eq!(
                (is_success, requests.count(), sandbox.get_cxone().get_token_requests().len()),
                (is_retried, expected_count, expected_count),
                "HTTP {status} {error}, is_action = {is_action}"
            );
        }
    }
}

#[tokio::test]
async fn token_response_with_byte_order_mark_and_lone_surrogate_is_parsed() {
    let sandbox = start_sandbox("[cxone]\ndialect = 'v2'\napi_url = '{sandbox}'").await;
    let body = "\u{feff}{\"access_token\": \"abc\", \"name\": \"\\ud83d\"}".to_owned();
    let response = Fault::Response { status: 200, headers: Vec::new(), body };
    sandbox.inject_fault(FaultRule::for_any_service().with_operation("SignIn"), response);
    let token =
        create_instance(&sandbox).tokens.get_token(None, create_test_deadline()).await.unwrap();
    let request =
        token.authorize_request(HttpRequest::new(Method::GET, sandbox.api_url().parse().unwrap()));
    assert_eq!(request.headers["authorization"], "Bearer abc");
}
