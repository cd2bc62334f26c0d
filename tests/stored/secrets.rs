//! The secrets that `switchboard keys` and `switchboard secrets` write.

use super::{webhooks::assert_signed_with, *};

async fn get_status_codes(sandbox: &Sandbox, key: &str) -> [u16; 2] {
    let chain = json!({"chain": "read", "data": {"customerId": "007"}});
    let chain = build_post(sandbox, "/api/v1/chains", chain).with_header("x-api-key", key);
    let metrics = build_get(sandbox, "/api/v1/metrics").with_header("x-api-key", key);
    [chain.send_request().await.status_code, metrics.send_request().await.status_code]
}

#[tokio::test]
async fn stored_api_keys_keep_their_scopes_and_rotation_order() {
    let scenario = Scenario::from_fixtures("keys/rotating");
    let sandbox = scenario.start_sandbox().await;
    let get_key = |name: &str| scenario.observations[name].as_str().unwrap();
    for (name, expected) in [
        ("studioOld", [200, 403]),
        ("studioNew", [200, 403]),
        ("wallboard", [403, 200]),
        ("revoked", [401, 401]),
    ] {
        assert_eq!(get_status_codes(&sandbox, get_key(name)).await, expected, "{name}");
    }
    assert!(run_command(&sandbox, &["keys", "list"]).await.contains("lookup,messages,chains"));

    run_command(&sandbox, &["keys", "revoke", "studio", "--old"]).await;
    sandbox.advance_clock(Duration::from_secs(60)).await;
    assert_eq!(get_status_codes(&sandbox, get_key("studioOld")).await, [401, 401]);
    assert_eq!(get_status_codes(&sandbox, get_key("studioNew")).await, [200, 403]);
}

#[tokio::test]
async fn every_stored_signing_key_signs_webhooks() {
    for (name, key_count) in [("secrets/two_signing_keys", 2), ("secrets/one_signing_key", 1)] {
        let scenario = Scenario::from_fixtures(name);
        let sandbox = scenario.start_sandbox().await;
        assert_eq!(send_message(&sandbox, "thread", "refund").await.status_code, 422);
        sandbox.wait_until_idle().await;
        let keys = scenario.get_values("signing_keys.v1")[0]["value"].as_str().unwrap();
        assert_eq!(keys.split(' ').count(), key_count);
        for key in keys.split(' ') {
            assert_signed_with(&sandbox.get_webhooks("operations")[0], key);
        }
    }
}

#[tokio::test]
async fn stored_credentials_authenticate() {
    let scenario = Scenario::from_fixtures("secrets/credentials");
    let sandbox =
        scenario.create_builder("").with_secret("cxone", "{}").start_sandbox().await.unwrap();
    scenario.load_entries(&sandbox).await;
    assert_eq!(send_message(&sandbox, "thread", "1").await.status_code, 200);
    let chain = json!({"chain": "authorized", "data": {"customerId": "007"}});
    let response = build_post(&sandbox, "/api/v1/chains", chain).send_request().await;
    assert_eq!(response.json["data"]["partnerStatus"], "ok", "{}", response.text);
}
