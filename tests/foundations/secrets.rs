use std::time::Duration;

use sandbox::{Fault, FaultRule, Service};
use serde_json::json;
use shared::aws::secrets::SecretError;

use crate::support::{create_sandbox_builder, create_test_deadline, wait_until};

#[tokio::test]
async fn secret_scheduled_for_deletion_is_missing() {
    let sandbox =
        create_sandbox_builder("").with_secret("crm", "token").start_sandbox().await.unwrap();
    let read_secret =
        async || sandbox.context().secrets.get_secret("crm", create_test_deadline()).await;
    assert!(read_secret().await.is_ok());

    let body = json!({"__type": "InvalidRequestException", "message": "marked for deletion"});
    let fault = Fault::Response { status: 400, headers: Vec::new(), body: body.to_string() };
    sandbox
        .inject_fault(FaultRule::for_service(Service::SecretsManager).with_resource("crm"), fault);
    // A refresh that times out returns the stale value, so repeat it.
    wait_until("the secret is missing", async || {
        sandbox.advance_clock(Duration::from_secs(31)).await;
        matches!(read_secret().await, Err(SecretError::Missing(_)))
    })
    .await;
}
