//! The sends, faults and deployments that can explain a message's final state.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use sandbox::{Fault, Service, ServiceCall};
use serde_json::Value;

use super::history::{get_text, parse_request_id};

/// A drain invocation processes several conversations concurrently, each under a lease of at most this duration.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);

/// A send that reached CXone, regardless of its result.
#[derive(Clone)]
pub struct SendAttempt {
    pub timestamp: Timestamp,
    /// The time that counts towards the rate limits. `None` if the limits allow the send to be late.
    pub started_at: Option<Timestamp>,
    pub thread: String,
    pub id: String,
    pub token: String,
    pub instance: Option<u32>,
    pub fault: Option<Fault>,
    pub delay: Duration,
}

/// A fault on any other call of, or delivery to, the dispatch and drain functions.
#[derive(Clone)]
pub struct DispatchFault {
    pub timestamp: Timestamp,
    pub service: Service,
    /// Whether the fault killed or froze the instance.
    pub is_crash: bool,
}

/// The first write of a send lease, regardless of its result.
#[derive(Clone)]
pub struct LeaseWrite {
    pub timestamp: Timestamp,
    pub instance: u32,
    owner: String,
}

#[derive(Clone, Default)]
pub struct InstanceLog {
    /// When a fault killed or froze the instance.
    pub crashes: Vec<Timestamp>,
    pub last_tenant_update_at: Timestamp,
    is_last_tenant_update_faulted: bool,
}

#[derive(Clone, Copy)]
pub struct Deployment {
    pub timestamp: Timestamp,
    pub tenant_rate: u32,
    /// Instances up to this number have an earlier configuration.
    pub last_old_instance: u32,
}

#[derive(Clone, Default)]
pub struct DispatchLog {
    pub attempts: Vec<SendAttempt>,
    /// Keyed by the hash of each conversation that the fault could affect.
    pub faults: HashMap<String, Vec<DispatchFault>>,
    pub token_request_faults: Vec<Timestamp>,
    /// Each revoked token, and when it was revoked.
    pub revocations: HashMap<String, Timestamp>,
    pub connection_resets: Vec<Timestamp>,
    pub deployments: Vec<Deployment>,
    /// Keyed by message id.
    pub leases: HashMap<String, Vec<LeaseWrite>>,
    pub instances: HashMap<u32, InstanceLog>,
    /// The time of the last lease write, keyed by conversation hash and instance.
    last_leases: HashMap<(String, u32), Timestamp>,
    /// The conversations that each instance is processing, with their last access times.
    active_conversations: HashMap<u32, HashMap<String, Timestamp>>,
}

/// The hash under which the state table stores a thread's conversation.
pub fn hash_conversation(thread: &str) -> String {
    shared::ids::derive_from(&["chat", thread])
}

impl DispatchLog {
    pub fn record_call(&mut self, call: &ServiceCall) {
        if !matches!(call.function.as_deref(), Some("dispatch" | "drain")) {
            return;
        }
        let mut conversations = list_conversations(call);
        let is_crash = matches!(
            call.fault,
            Some(
                Fault::KillBefore
                    | Fault::KillAfter
                    | Fault::FreezeBefore(_)
                    | Fault::FreezeAfter(_)
            )
        );
        let is_faulted = call.fault.is_some() || !call.delay.is_zero();
        if let Some(instance) = call.instance {
            let instance_log = self.instances.entry(instance).or_default();
            instance_log.crashes.extend(is_crash.then_some(call.arrived_at));
            let key = call.targets.first().and_then(|target| target.key.as_deref());
            if call.operation == "UpdateItem" && key == Some("tenant") {
                instance_log.last_tenant_update_at = call.arrived_at;
                instance_log.is_last_tenant_update_faulted = is_faulted;
            } else if let ("PutItem", [hash]) = (call.operation.as_str(), &conversations[..]) {
                self.record_lease(call, hash, instance);
            }
            let access_times = self.active_conversations.entry(instance).or_default();
            // An API invocation handles one conversation, so a new one ends the previous one.
            let is_replaced =
                call.function.as_deref() == Some("dispatch") && !conversations.is_empty();
            access_times.retain(|_, accessed_at| {
                !is_replaced && call.arrived_at < *accessed_at + LEASE_DURATION
            });
            access_times.extend(conversations.iter().map(|hash| (hash.clone(), call.arrived_at)));
            if is_crash || conversations.is_empty() {
                conversations = access_times.keys().cloned().collect();
            }
        }

        if call.operation == "Outbound" {
            let attempt = parse_attempt(call);
            let started_at = self.get_start_time(call, &attempt.thread);
            self.attempts.push(SendAttempt { started_at, ..attempt });
        } else if call.service == Service::Cxone && is_faulted {
            self.token_request_faults.push(call.arrived_at);
        }
        if is_crash || (is_faulted && call.service != Service::Cxone) {
            let fault =
                DispatchFault { timestamp: call.arrived_at, service: call.service, is_crash };
            for hash in conversations {
                self.faults.entry(hash).or_default().push(fault.clone());
            }
        }
    }

    fn record_lease(&mut self, call: &ServiceCall, hash: &str, instance: u32) {
        let body: Value = serde_json::from_str(&call.body).unwrap_or_default();
        let conversation = &body["Item"]["conversation"]["M"];
        let Some(owner) = conversation["turn"]["M"]["owner"]["S"].as_str() else { return };
        let message_id = get_text(&conversation["waiting"]["L"][0]["M"]["id"]["S"]);
        let leases = self.leases.entry(message_id.to_owned()).or_default();
        if leases.iter().all(|lease| lease.owner != owner) {
            leases.push(LeaseWrite {
                timestamp: call.arrived_at,
                instance,
                owner: owner.to_owned(),
            });
            self.last_leases.insert((hash.to_owned(), instance), call.arrived_at);
        }
    }

    /// When the send `call` started. The time from its token to its arrival depends on the machine's
    /// load, so it counts from its instance's last tenant update, which is no earlier than the token.
    /// After a fault on that update it counts from its arrival, as a slow token must be discarded.
    fn get_start_time(&self, call: &ServiceCall, thread: &str) -> Option<Timestamp> {
        let lease = call.instance.and_then(|instance| {
            let leased_at = *self.last_leases.get(&(hash_conversation(thread), instance))?;
            Some((leased_at..call.arrived_at, &self.instances[&instance]))
        });
        let Some((lease, instance)) = lease else { return Some(call.arrived_at) };
        // A fault on another conversation's call can freeze a drain after its token check.
        let is_frozen = instance.crashes.iter().any(|crashed_at| lease.contains(crashed_at));
        if is_frozen && call.function.as_deref() == Some("drain") {
            return None;
        }
        let updated_at = instance.last_tenant_update_at;
        let is_prompt = lease.contains(&updated_at) && !instance.is_last_tenant_update_faulted;
        Some(if is_prompt { updated_at } else { call.arrived_at })
    }

    pub fn get_faults(&self, thread: &str) -> &[DispatchFault] {
        self.faults.get(&hash_conversation(thread)).map_or(&[], Vec::as_slice)
    }

    pub fn is_revoked_at(&self, token: &str, time: Timestamp) -> bool {
        self.revocations.get(token).is_some_and(|revoked_at| *revoked_at <= time)
    }
}

/// The hashes of the conversations whose item or wake-up `call` carries.
fn list_conversations(call: &ServiceCall) -> Vec<String> {
    if call.service == Service::DynamoDb {
        let keys = call.targets.iter().filter_map(|target| target.key.as_deref());
        return keys
            .filter_map(|key| key.strip_prefix("conversation#"))
            .map(str::to_owned)
            .collect();
    }
    let is_wakeup = matches!(call.service, Service::Sqs | Service::QueueDelivery);
    let hex_strings = call.body.split(|character: char| !character.is_ascii_hexdigit());
    hex_strings.filter(|word| is_wakeup && word.len() == 32).map(str::to_owned).collect()
}

fn parse_attempt(call: &ServiceCall) -> SendAttempt {
    let body: Value = serde_json::from_str(&call.body).unwrap_or_default();
    let authorization = call.headers.get("authorization").and_then(|value| value.to_str().ok());
    SendAttempt {
        timestamp: call.arrived_at,
        started_at: None,
        thread: get_text(&body["thread"]["idOnExternalPlatform"]).to_owned(),
        id: parse_request_id(get_text(&body["messageContent"]["payload"]["text"])).to_owned(),
        token: authorization.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
        instance: call.instance,
        fault: call.fault.clone(),
        delay: call.delay,
    }
}
