//! Mock back-office APIs for chains to call. Each response is a deterministic function of the id.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use axum::{Json, Router, extract::Path, routing::get};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::clock::SimulatedClock;

type ResponseGenerator = fn(&str, &mut Rng) -> Value;

/// Each API's route, minimum latency in milliseconds, and response generator.
const APIS: [(&str, u64, ResponseGenerator); 5] = [
    ("/crm/customers/{id}", 60, |id, rng| {
        let segment = rng.choice(["consumer", "business"]);
        json!({ "id": id, "account": { "id": format!("A-{}", rng.u32(10_000..99_999)) }, "segment": segment })
    }),
    ("/shop/accounts/{id}/orders", 90, |_, rng| json!({ "open": rng.u32(1..5) })),
    ("/billing/accounts/{id}/balance", 110, |_, rng| {
        let amount_due = f64::from(rng.u32(0..30_000)) / 100.0;
        json!({ "due": amount_due, "currency": "USD", "overdue": amount_due > 200.0 })
    }),
    (
        "/tickets/customers/{id}",
        180,
        |_, rng| json!({ "open": rng.u32(0..3), "lastTopic": rng.choice(["delivery", "billing", "returns"]) }),
    ),
    (
        "/loyalty/members/{id}",
        140,
        |_, rng| json!({ "points": rng.u32(0..20_000), "level": rng.choice(["bronze", "silver", "gold"]) }),
    ),
];
const JITTER_MS: u64 = 20;

pub(super) fn build_router(clock: Arc<SimulatedClock>) -> Router {
    APIS.into_iter().fold(Router::new(), |router, (path, min_latency_ms, generate_response)| {
        let clock = clock.clone();
        let handler = move |Path(id): Path<String>| async move {
            let delay = Duration::from_millis(min_latency_ms + fastrand::u64(..=JITTER_MS));
            tokio::time::sleep(clock.to_real_duration(delay)).await;
            let mut hasher = DefaultHasher::new();
            (path, &id).hash(&mut hasher);
            Json(generate_response(&id, &mut Rng::with_seed(hasher.finish())))
        };
        router.route(path, get(handler))
    })
}
