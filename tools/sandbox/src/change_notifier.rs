//! Change notifications, which let event source pollers wait without polling in a loop.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::{BusyGuard, SimulatedClock};

/// Wakes the pollers of a table or queue after a write to it.
pub(crate) struct ChangeNotifier {
    clock: Arc<SimulatedClock>,
    subscriptions: Mutex<Vec<Arc<Subscription>>>,
}

pub(crate) struct Subscription {
    resource: String,
    pending_change: Mutex<Option<BusyGuard>>,
    change_signal: Notify,
}

impl ChangeNotifier {
    pub fn new(clock: Arc<SimulatedClock>) -> Arc<Self> {
        Arc::new(Self { clock, subscriptions: Mutex::default() })
    }

    pub fn subscribe(&self, resource: &str) -> Arc<Subscription> {
        let (pending_change, change_signal) = Default::default();
        let subscription =
            Arc::new(Subscription { resource: resource.to_owned(), pending_change, change_signal });
        self.subscriptions.lock().push(subscription.clone());
        subscription
    }

    pub fn notify_resource(&self, resource: &str) {
        self.notify_matching(|subscription| subscription.resource == resource);
    }

    pub fn notify_all(&self) {
        self.notify_matching(|_| true);
    }

    fn notify_matching(&self, predicate: impl Fn(&Subscription) -> bool) {
        for subscription in
            self.subscriptions.lock().iter().filter(|subscription| predicate(subscription))
        {
            subscription.pending_change.lock().get_or_insert_with(|| self.clock.mark_busy());
            subscription.change_signal.notify_one();
        }
    }
}

impl Subscription {
    pub async fn wait_for_change(&self) -> BusyGuard {
        loop {
            if let Some(busy_guard) = self.pending_change.lock().take() {
                return busy_guard;
            }
            self.change_signal.notified().await;
        }
    }
}
