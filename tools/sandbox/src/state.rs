//! The state that all components of a running sandbox share.

use std::{collections::BTreeMap, sync::Arc};

use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::Notify};

use crate::{
    aws::AwsEmulators,
    bounded_log::{BoundedLog, LogSink},
    call::ServiceCall,
    change_notifier::ChangeNotifier,
    clock::SimulatedClock,
    external::ExternalServices,
    fault_injector::FaultInjector,
    lambda::{Invocation, LambdaEmulator, instance::InstanceOptions},
    template::Template,
};

/// The placeholder for the external services' URL in configurations and secrets.
pub(crate) const EXTERNAL_URL_PLACEHOLDER: &str = "{sandbox}";

pub(crate) struct SandboxState {
    pub template: Template,
    pub api_url: String,
    pub external_url: String,
    pub env: BTreeMap<String, String>,
    pub config_name: String,
    /// The deployed configuration, which each new instance reads.
    pub config: Mutex<String>,
    /// Each caller's API key.
    pub api_keys: BTreeMap<String, String>,

    pub runtime: Handle,
    pub clock: Arc<SimulatedClock>,
    pub notifier: Arc<ChangeNotifier>,
    pub faults: FaultInjector,
    /// Signals the servers to close every open connection.
    pub disconnect_signal: Notify,
    pub aws: AwsEmulators,
    pub lambda: LambdaEmulator,
    pub external: ExternalServices,

    pub log: LogSink,
    pub logs: Arc<BoundedLog<String>>,
    pub calls: BoundedLog<ServiceCall>,
    pub invocations: BoundedLog<Invocation>,
}

impl SandboxState {
    pub fn set_config(&self, config: &str) {
        *self.config.lock() =
            add_default_tenant(config).0.replace(EXTERNAL_URL_PLACEHOLDER, &self.external_url);
    }

    pub fn build_instance_options(&self, skew: SignedDuration) -> InstanceOptions {
        InstanceOptions {
            env: self.env.clone(),
            config_name: self.config_name.clone(),
            config: self.config.lock().clone(),
            clock: self.clock.create_instance_clock(skew),
            log: self.log.clone(),
        }
    }
}

/// Adds a `[cxone]` section to `config` if it has none. If the configured tenant is the simulator,
/// also returns the name of its credentials secret. Invalid TOML is returned unchanged, so that the
/// product's parser reports the error.
pub(crate) fn add_default_tenant(config: &str) -> (String, Option<String>) {
    let Ok(document) = config.parse::<toml::Table>() else { return (config.to_owned(), None) };
    let Some(cxone) = document.get("cxone") else {
        let tenant = format!(
            "[cxone]\nissuer = \"{EXTERNAL_URL_PLACEHOLDER}\"\ndigital_url = \"{EXTERNAL_URL_PLACEHOLDER}\""
        );
        return (format!("{config}\n{tenant}\n"), Some("cxone".to_owned()));
    };
    let get_setting = |name: &str| cxone.get(name).and_then(toml::Value::as_str);
    let is_simulator_url =
        |name| get_setting(name).is_some_and(|url| url.starts_with(EXTERNAL_URL_PLACEHOLDER));
    // The default issuer is NICE's, and discovery queries it for every URL that is not set.
    let is_simulated = match get_setting("dialect") {
        Some(dialect) if dialect.eq_ignore_ascii_case("v2") => is_simulator_url("api_url"),
        _ => {
            is_simulator_url("issuer")
                || ["token_url", "api_url", "digital_url"].into_iter().all(is_simulator_url)
        }
    };
    (config.to_owned(), is_simulated.then(|| get_setting("secret").unwrap_or("cxone").to_owned()))
}
