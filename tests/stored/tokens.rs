//! Token secrets, token leases, and the lock on writing a token secret.

use base64::prelude::*;
use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    digest,
};
use sandbox::{Fault, FaultRule, Service};

use super::*;

/// Reimplements the digest of release 0.2.0, so that changing the production digest fails tests.
fn compute_digest(parts: [&str; 2]) -> digest::Digest {
    let mut context = digest::Context::new(&digest::SHA256);
    for part in parts.into_iter().filter(|part| !part.is_empty()) {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part.as_bytes());
    }
    context.finish()
}

fn derive_id(parts: [&str; 2], byte_count: usize) -> String {
    compute_digest(parts).as_ref()[..byte_count].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Loads a token scenario. Names and fingerprints are hashes of the server's URL and of the version
/// id of the credentials. Both differ in each sandbox, so they are derived again as 0.2.0 did.
pub async fn start_with_token(mut scenario: Scenario, extra_config: &str) -> (Sandbox, Scenario) {
    let observations = scenario.observations.clone();
    let get_text = |field: &str| observations[field].as_str().unwrap();
    let (name, credentials) = (get_text("secretName"), get_text("secretValue"));
    let builder = scenario.create_builder(extra_config).with_secret(name, credentials);
    let sandbox = builder.start_sandbox().await.unwrap();
    let secret = sandbox
        .context()
        .secrets
        .read_uncached(name, support::create_test_deadline())
        .await
        .unwrap()
        .unwrap();

    let derive_values = |url: &str, version_id: &str| {
        let identity = get_text("identity").replace("{sandbox}", url);
        [derive_id([&identity, version_id], 16), derive_id([&identity, ""], 4), url.to_owned()]
    };
    let old_values = derive_values(get_text("url"), get_text("secretVersionId"));
    let new_values = derive_values(sandbox.external_url(), &secret.version);
    let replace_values = |text: String| {
        let pairs = old_values.iter().zip(&new_values);
        pairs.fold(text, |text, (old_value, new_value)| text.replace(old_value, new_value))
    };
    for entry in &mut scenario.entries {
        entry.value = serde_json::from_str(&replace_values(entry.value.to_string())).unwrap();
        let Some(sealed) = entry.value["sealed"]["S"].as_str() else { continue };
        let key = compute_digest([entry.value["owner"]["S"].as_str().unwrap(), credentials]);
        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key.as_ref()).unwrap());
        let create_nonce = || Nonce::assume_unique_for_key([0; 12]);
        let mut bytes = BASE64_STANDARD.decode(sealed).unwrap();
        let token = key.open_in_place(create_nonce(), Aad::empty(), &mut bytes).unwrap();
        let mut bytes = replace_values(String::from_utf8(token.to_vec()).unwrap()).into_bytes();
        key.seal_in_place_append_tag(create_nonce(), Aad::empty(), &mut bytes).unwrap();
        entry.value["sealed"]["S"] = BASE64_STANDARD.encode(bytes).into();
    }
    scenario.load_entries(&sandbox).await;
    (sandbox, scenario)
}

#[tokio::test]
async fn stored_token_is_used_without_authentication() {
    let message = json!({"channelId": "c", "threadId": "t", "text": "1"});
    let v2_message = json!({"fromId": "c", "toId": "t", "text": "1"});
    let chain = json!({"chain": "authorized", "data": {"customerId": "007"}});
    let v2_config = "[cxone]\ndialect = 'v2'\napi_url = '{sandbox}'";
    for (name, extra_config, path, body) in [
        ("tokens/cxone", "", "/api/v1/messages", &message),
        ("tokens/cxone_v2", v2_config, "/api/v1/messages", &v2_message),
        ("tokens/action", "", "/api/v1/chains", &chain),
    ] {
        // The secret and the lease each hold the token, and each is sufficient.
        for omitted_format in ["token_lease.v1", "token.v1"] {
            let scenario = Scenario::from_fixtures(name);
            let token = parse_json_text(&scenario.get_values("token.v1")[0]["value"]);
            let expected = format!("Bearer {}", token["access"].as_str().unwrap());
            let scenario = scenario.without_format(omitted_format);
            let (sandbox, _) = start_with_token(scenario, extra_config).await;
            // This simulator did not issue the token, so a fault rule returns status 200 for it.
            let has_token = FaultRule::for_any_service().with_condition(move |call| {
                call.headers.get("authorization").is_some_and(|header| *header == expected)
            });
            let success_response =
                Fault::Response { status: 200, headers: Vec::new(), body: "{}".into() };
            let acceptance_rule = sandbox.inject_fault(has_token, success_response);

            let response =
                build_post(&sandbox, path, body.clone()).with_request_id("1").send_request().await;
            let actual = (
                response.status_code,
                acceptance_rule.hit_count(),
                get_calls(&sandbox, "SignIn").len(),
            );
            assert_eq!(actual, (200, 1, 0), "{name} without {omitted_format}");
        }
    }
}

#[tokio::test]
async fn rejected_stored_token_is_replaced_without_early_secret_write() {
    let (sandbox, _) = start_with_token(Scenario::from_fixtures("tokens/cxone"), "").await;
    sandbox.take_calls();
    assert_eq!(send_message(&sandbox, "thread", "1").await.status_code, 200);
    let count_calls = |operation| get_calls(&sandbox, operation).len();
    assert_eq!(["Outbound", "SignIn", "PutSecretValue"].map(count_calls), [2, 1, 0]);
}

#[tokio::test]
async fn stored_rejection_delays_authentication_until_cooldown_ends() {
    let (sandbox, scenario) =
        start_with_token(Scenario::from_fixtures("tokens/rejected"), "").await;
    assert_eq!(send_message(&sandbox, "thread", "1").await.status_code, 202);
    sandbox.run_for(Duration::from_secs(150)).await;
    let [token_request] = get_calls(&sandbox, "SignIn").try_into().unwrap();
    let cooldown_end = parse_json_text(&scenario.get_values("token_lease.v1")[0]["until"]["N"]);
    assert!(token_request.arrived_at.as_millisecond() >= cooldown_end.as_i64().unwrap());
    assert_eq!(sandbox.get_cxone().get_messages().len(), 1);
}

#[tokio::test]
async fn expired_token_lease_is_taken_over_and_shared() {
    for name in ["tokens/locked", "tokens/unavailable"] {
        let (sandbox, _) = start_with_token(Scenario::from_fixtures(name), "").await;
        // With no token secret, a second instance can get the token only from the lease.
        sandbox.inject_fault(
            FaultRule::for_service(Service::SecretsManager).with_resource("/tokens/"),
            Fault::Status(500),
        );
        sandbox.advance_clock(Duration::from_secs(15)).await;
        for text in ["1", "2"] {
            assert_eq!(send_message(&sandbox, "thread", text).await.status_code, 200, "{name}");
            sandbox.wait_until_idle().await;
            sandbox.stop_idle_instances();
        }
        assert_eq!(get_calls(&sandbox, "SignIn").len(), 1, "{name}");
    }
}

#[tokio::test]
async fn replacement_token_in_lease_supersedes_rejected_token_in_secret() {
    let (sandbox, _) = start_with_token(Scenario::from_fixtures("tokens/replaced"), "").await;
    let success_response = Fault::Response { status: 200, headers: Vec::new(), body: "{}".into() };
    sandbox.inject_fault(
        FaultRule::for_service(Service::Cxone).with_operation("Outbound").skip_first(1),
        success_response,
    );
    assert_eq!(send_message(&sandbox, "thread", "1").await.status_code, 200);
    let [rejected, accepted] = get_calls(&sandbox, "Outbound").try_into().unwrap();
    assert_ne!(rejected.headers["authorization"], accepted.headers["authorization"]);
    assert_eq!(get_calls(&sandbox, "SignIn").len(), 0);
}
