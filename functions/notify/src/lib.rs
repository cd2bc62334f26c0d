//! The consumers of the transactional outbox. The relay writes the audit trail and the metric
//! counters, and enqueues webhooks; `deliver` signs and sends them.

pub mod audit;
mod relay;
pub mod settings;
pub mod webhooks;

use shared::{
    AppContext,
    config::{ConfigDocument, ConfigError},
    runtime::handler::{Handler, InitFuture},
};

pub fn initialize_relay(context: AppContext) -> InitFuture {
    Box::pin(async move { Ok(Handler::new(&context, relay::Relay::new(&context)?)) })
}

pub fn initialize_deliver(context: AppContext) -> InitFuture {
    Box::pin(async move { Ok(Handler::new(&context, webhooks::DeliveryHandler::new(&context)?)) })
}

pub fn validate_config(config: &ConfigDocument) -> Result<(), ConfigError> {
    settings::NotifyConfig::from_document(config).map(drop)
}
