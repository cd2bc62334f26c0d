use std::time::Duration;

use futures::future::join_all;
use sandbox::{Fault, FaultRule, Sandbox, Service};

use crate::support::{CommandOutput, build_get, run_cli, start_sandbox};

async fn run_keys(sandbox: &Sandbox, arguments: &str) -> CommandOutput {
    run_cli(sandbox, &["keys"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>()).await
}

async fn get_status_codes<const N: usize>(
    sandbox: &Sandbox,
    keys: [&CommandOutput; N],
) -> Vec<u16> {
    sandbox.advance_clock(Duration::from_secs(59)).await;
    let send_with_key = |key: &CommandOutput| {
        build_get(sandbox, "/api/v1/metrics")
            .with_header("x-api-key", key.stdout.trim())
            .send_request()
    };
    join_all(keys.map(send_with_key)).await.iter().map(|response| response.status_code).collect()
}

#[tokio::test]
async fn key_is_valid_during_rotation_and_rejected_within_minute_of_revocation() {
    let sandbox = start_sandbox("").await;
    let old_key = run_keys(&sandbox, "create board --scopes read").await;
    let other_key = run_keys(&sandbox, "create studio --scopes lookup,chains").await;
    let new_key = run_keys(&sandbox, "rotate board").await;
    assert_eq!(get_status_codes(&sandbox, [&old_key, &new_key, &other_key]).await, [200, 200, 403]);
    let listing = run_keys(&sandbox, "list").await.stdout;
    assert!(listing.contains("lookup,chains") && !listing.contains("swb_"), "{listing}");

    assert!(run_keys(&sandbox, "revoke board").await.stderr.contains("--old or --all"));
    assert!(run_keys(&sandbox, "revoke board --old").await.is_success);
    assert!(run_keys(&sandbox, "revoke board --old").await.stderr.contains("only one key"));
    assert_eq!(get_status_codes(&sandbox, [&old_key, &new_key]).await, [401, 200]);
    assert!(run_keys(&sandbox, "revoke board").await.is_success);
    assert_eq!(get_status_codes(&sandbox, [&new_key]).await, [401]);

    assert!(run_keys(&sandbox, "create studio --scopes read").await.stderr.contains("keys rotate"));
    assert!(run_keys(&sandbox, "rotate nobody").await.stderr.contains("no caller"));
}

#[tokio::test]
async fn update_after_stale_read_does_not_restore_revoked_key() {
    let sandbox = start_sandbox("").await;
    let revoked_key = run_keys(&sandbox, "create leaked --scopes read").await;
    // The revocation's read is current; the next update's first read is stale.
    let rule = FaultRule::for_service(Service::SecretsManager)
        .with_resource("keys")
        .skip_first(1)
        .only_once();
    let stale_read = sandbox.inject_fault(rule, Fault::StaleRead);
    assert!(run_keys(&sandbox, "revoke leaked").await.is_success);
    let created_key = run_keys(&sandbox, "create board --scopes read").await;
    assert_eq!(stale_read.hit_count(), 1);
    assert_eq!(get_status_codes(&sandbox, [&revoked_key, &created_key]).await, [401, 200]);
}
