//! Secrets Manager, emulated by rustack.

use std::sync::Arc;

use rustack_secretsmanager_core::{
    config::SecretsManagerConfig, handler::RustackSecretsManagerHandler,
    provider::RustackSecretsManager,
};
use rustack_secretsmanager_http::{
    SecretsManagerHandler, response::error_to_response, router::resolve_operation,
};
use serde_json::{Value, json};

use crate::{
    aws::response::{AwsResponse, build_target_header},
    json::JsonExt,
    template::Template,
};

pub(crate) struct SecretsEmulator(RustackSecretsManagerHandler);

impl SecretsEmulator {
    pub async fn from_template(template: &Template) -> anyhow::Result<Self> {
        let emulator = RustackSecretsManager::new(SecretsManagerConfig::default());
        let secrets = Self(RustackSecretsManagerHandler::new(Arc::new(emulator)));
        for secret in template.iter_properties("AWS::SecretsManager::Secret") {
            let request = json!({ "Name": secret["Name"], "SecretString": secret["SecretString"] });
            secrets
                .call_operation("CreateSecret", &request)
                .await
                .require_success(secret["Name"].as_text())?;
        }
        Ok(secrets)
    }

    pub async fn put_secret(&self, name: &str, value: &str) -> anyhow::Result<()> {
        let request = json!({ "Name": name, "SecretId": name, "SecretString": value });
        if self.call_operation("PutSecretValue", &request).await.status != 200 {
            self.call_operation("CreateSecret", &request).await.require_success(name)?;
        }
        Ok(())
    }

    pub(super) async fn call_operation(&self, operation: &str, request: &Value) -> AwsResponse {
        let response = async {
            let operation =
                resolve_operation(&build_target_header(format!("secretsmanager.{operation}")))?;
            self.0.handle_operation(operation, request.to_string().into()).await
        };
        AwsResponse::from_http(
            response.await.unwrap_or_else(|error| error_to_response(&error, "sandbox")),
        )
        .await
    }
}
