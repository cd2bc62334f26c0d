//! Instance crashes and AWS failures at each step of the protocol.

use sandbox::{Fault, ServiceCall};

use super::*;

/// Whether `call` is a dispatch protocol step, excluding cold-start calls and token requests.
fn is_protocol_step(call: &ServiceCall) -> bool {
    let key_prefixes = ["conversation#", "message#", "tenant"];
    let keys = call.targets.iter().filter_map(|target| target.key.as_deref());
    call.instance.is_some()
        && (keys.clone().any(|key| key_prefixes.iter().any(|prefix| key.starts_with(prefix)))
            || (call.service == Service::Sqs && call.has_resource("drain"))
            || call.operation == "Outbound")
}

/// Injects `fault` at each step of an immediate and of a queued message, in a new conversation
/// each time. No request is retried. Only a fault at a step matching `is_risky` may cause `unknown`.
async fn inject_fault_at_each_step(
    fault: Fault,
    max_hits: usize,
    is_risky: fn(&ServiceCall) -> bool,
) {
    let sandbox = start_sandbox("conversation = { burst = 2, rate = '2/min' }").await;
    let mut acknowledged_texts = Vec::new();
    for step in 0.. {
        send_message(&sandbox, &step.to_string(), &format!("{step:02}")).await;
        let injection = sandbox.inject_fault(
            FaultRule::for_any_service()
                .with_condition(is_protocol_step)
                .skip_first(step)
                .with_max_hits(max_hits),
            fault.clone(),
        );
        for index in 0..2 {
            let text = format!("{step:02} {index}");
            if send_message(&sandbox, &step.to_string(), &text).await.json["data"]["state"]
                .is_string()
            {
                acknowledged_texts.push(text);
            }
        }
        sandbox.run_for(Duration::from_secs(180)).await;
        injection.disable_rule();
        if injection.hit_count() == 0 {
            assert!(step >= 15, "only {step} steps");
            break;
        }
    }

    let (records, webhooks, delivered_texts) = (
        read_audit_records(&sandbox).await,
        read_webhooks(&sandbox).await,
        get_delivered_texts(&sandbox),
    );
    assert!(
        delivered_texts.is_sorted_by(|previous_text, next_text| previous_text < next_text),
        "duplicated or reordered: {delivered_texts:?}"
    );
    let get_outcomes = |text: &String| -> Vec<_> {
        let records =
            records.iter().filter(|record| record.origin.request_id.as_ref() == Some(text));
        records.map(|record| record.outcome.as_str()).collect()
    };
    for text in acknowledged_texts.iter().chain(&delivered_texts) {
        let expected: &[_] =
            if delivered_texts.contains(text) { &["sent", "unknown"] } else { &["unknown"] };
        assert!(
            matches!(get_outcomes(text)[..], [outcome] if expected.contains(&outcome)),
            "{text}: {:?}",
            get_outcomes(text)
        );
    }
    let state = &sandbox.context().state_table;
    let waiting_scan = state.client.scan().table_name(&state.name).index_name("waiting");
    let waiting_items = waiting_scan.send().await.unwrap().items.unwrap();
    assert_eq!(waiting_items, []);
    let unknown_count = records.iter().filter(|record| record.outcome == "unknown").count();
    assert_eq!(
        (webhooks.len(), records.iter().filter(|record| !record.ok).count()),
        (unknown_count, unknown_count)
    );
    let risky_count =
        sandbox.get_calls().iter().filter(|call| call.fault.is_some() && is_risky(call)).count();
    assert!(
        (1..=risky_count).contains(&unknown_count),
        "{unknown_count} unknown from {risky_count} risky steps"
    );
}

fn is_send_request(call: &ServiceCall) -> bool {
    call.operation == "Outbound"
}

#[tokio::test]
async fn crash_at_any_step_finalizes_every_message_once() {
    let is_under_lease = |call: &ServiceCall| {
        is_send_request(call) || call.operation == "UpdateItem" || call.body.contains(r#""owner""#)
    };
    inject_fault_at_each_step(Fault::KillAfter, 1, is_under_lease).await;
}

#[tokio::test]
async fn lost_response_causes_unknown_only_for_send_request() {
    inject_fault_at_each_step(Fault::LoseResponse, 1, is_send_request).await;
}

#[tokio::test]
async fn errors_that_exhaust_sdk_retries_lose_no_message() {
    inject_fault_at_each_step(Fault::StatusAfterApply(500), 3, is_send_request).await;
}

#[tokio::test]
async fn conflicts_and_partial_batches_are_retried() {
    let sandbox = start_sandbox("").await;
    let steps = || FaultRule::for_service(Service::DynamoDb).with_condition(is_protocol_step);
    let conflicts = sandbox.inject_fault(steps().with_probability(0.4), Fault::Conflict);
    let partial_batches = sandbox.inject_fault(steps().with_probability(0.3), Fault::Unprocessed);
    let texts = ["1", "2", "3", "4", "5", "6"];
    for text in texts {
        while send_message(&sandbox, "thread", text).await.status_code >= 500 {}
    }
    sandbox.run_for(Duration::from_secs(200)).await;
    assert!(conflicts.hit_count() > 0 && partial_batches.hit_count() > 0);
    assert_eq!(get_delivered_texts(&sandbox), texts);
    assert_eq!(count_outcomes(&sandbox).await, [("sent".into(), 6)].into());
}

#[tokio::test]
async fn throttled_transaction_is_retried() {
    let sandbox = start_sandbox("").await;
    let transactions =
        FaultRule::for_any_service().with_function("dispatch").with_operation("TransactWriteItems");
    let throttle_fault = sandbox.inject_fault(transactions.with_max_hits(2), Fault::Throttle);
    assert_eq!(send_message(&sandbox, "thread", "1").await.get_outcome(), (200, ""));
    assert_eq!((throttle_fault.hit_count(), get_delivered_texts(&sandbox)), (2, vec!["1".into()]));
}

#[tokio::test]
async fn instance_frozen_past_its_lease_sends_nothing() {
    let sandbox = start_sandbox("").await;
    let lease_write = FaultRule::for_service(Service::DynamoDb)
        .with_operation("PutItem")
        .with_condition(is_protocol_step)
        .only_once();
    let freeze_fault =
        sandbox.inject_fault(lease_write, Fault::FreezeAfter(Duration::from_secs(100)));
    let concurrent_steps = async {
        support::wait_until("the freeze", async || freeze_fault.hit_count() == 1).await;
        assert_eq!(send_message(&sandbox, "thread", "2").await.status_code, 202);
        sandbox.jump_clock(Duration::from_secs(30));
        sandbox.fire_schedules("drain").await.unwrap();
        support::wait_until("the second message", async || get_delivered_texts(&sandbox) == ["2"])
            .await;
        sandbox.jump_clock(Duration::from_secs(100));
    };
    let (first_response, ()) =
        tokio::join!(send_message(&sandbox, "thread", "1"), concurrent_steps);
    assert_eq!(first_response.get_outcome(), (504, "outcome_unknown"));
    assert_eq!(get_delivered_texts(&sandbox), ["2"]);
}

#[tokio::test]
async fn lease_write_applied_after_its_timeout_loses_no_message() {
    let sandbox = create_sandbox_builder("").with_clock_speed(4).start_sandbox().await.unwrap();
    let lease_write = FaultRule::for_service(Service::DynamoDb)
        .with_condition(is_protocol_step)
        .with_body_text(r#""owner""#);
    let delay_rule = sandbox.inject_fault(lease_write, Fault::Delay(Duration::from_secs(15)));
    let response = send_message(&sandbox, "thread", "1").await;
    delay_rule.disable_rule();
    assert_eq!(response.status_code, 202);
    sandbox.run_for(Duration::from_secs(180)).await;
    assert_eq!(get_message_state(&sandbox, &response).await, "sent");
}

#[tokio::test]
async fn duplicate_wakeups_send_once_and_do_not_multiply() {
    let sandbox = start_sandbox("conversation = { burst = 2, rate = '6/min' }").await;
    sandbox.inject_fault(
        FaultRule::for_service(Service::QueueDelivery),
        Fault::Duplicate(Duration::ZERO),
    );
    let texts = ["1", "2", "3", "4", "5", "6", "7", "8"];
    for text in texts {
        send_message(&sandbox, "thread", text).await;
    }
    sandbox.run_for(Duration::from_secs(70)).await;
    assert_eq!(get_delivered_texts(&sandbox), texts);
    let wakeups = sandbox
        .get_calls()
        .into_iter()
        .filter(|call| call.service == Service::Sqs && is_protocol_step(call));
    assert!(wakeups.count() <= 12);
}

#[tokio::test]
async fn deleted_message_item_does_not_block_its_conversation() {
    let sandbox = start_sandbox("conversation = { burst = 2, rate = '6/min' }").await;
    for text in ["1", "2"] {
        send_message(&sandbox, "thread", text).await;
    }
    let body = json!({"threadId": "thread", "text": "3", "expiresInSeconds": 15});
    let response = post_message(&sandbox, "3", body).await;
    send_message(&sandbox, "thread", "4").await;
    let key = format!("message#{}", response.json["data"]["messageId"].as_str().unwrap());
    sandbox
        .context()
        .state_table
        .delete_item(&*key)
        .try_apply(support::create_test_deadline())
        .await
        .unwrap();
    sandbox.run_for(Duration::from_secs(30)).await;
    assert_eq!(get_delivered_texts(&sandbox), ["1", "2", "4"]);
}
