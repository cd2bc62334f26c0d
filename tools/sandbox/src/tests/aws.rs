use aws_sdk_dynamodb::types::{Put, PutRequest, TransactWriteItem, WriteRequest};

use super::*;
use crate::{Fault, FaultRule};

#[tokio::test]
async fn resources_and_variables_come_from_the_template() {
    assert_eq!(
        create_stub_builder().start_sandbox().await.unwrap().get_env().get("GREETING"),
        None
    );
    let sandbox =
        create_stub_builder().with_parameter("Greeting", "hello").start_sandbox().await.unwrap();
    assert_eq!(sandbox.get_env()["GREETING"], "hello switchboard-Work");
    let secret = sandbox
        .context()
        .secrets
        .get_secret("example", create_test_deadline(&sandbox))
        .await
        .unwrap();
    assert_eq!(secret.expose_secret(), "example-value");
}

#[tokio::test]
async fn template_variables_cannot_override_sandbox_endpoints() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    assert_eq!(sandbox.get_env().get("SSL_CERT_FILE"), None);
    invoke_stub(&sandbox, json!({ "put": "a" })).await.unwrap();
    assert!(has_item(&sandbox, "a", true).await);
}

#[tokio::test]
async fn messages_are_delayed_retried_and_redriven_on_the_sandbox_clock() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let (sqs, env) = (sandbox.context().aws.create_sqs_client(), sandbox.get_env());
    let build_send = |body, delay| {
        sqs.send_message().queue_url(&env["WORK"]).message_body(body).delay_seconds(delay)
    };
    assert!(build_send("too late", 901).send().await.is_err());
    assert!(build_send("bell \u{7}", 0).send().await.is_err());
    build_send("valid", 900).message_group_id("fair").send().await.unwrap();
    build_send("poison", 900).send().await.unwrap();
    let count_receives = |body: &str| {
        let events = get_delivered_events(&sandbox, Service::QueueDelivery);
        events
            .iter()
            .flat_map(|event| event["Records"].as_list())
            .filter(|record| record["body"] == body)
            .count()
    };

    for (minutes, valid_count, poison_count) in
        [(10, 0, 0), (10, 1, 1), (60, 1, 2), (24 * 60, 1, 3)]
    {
        sandbox.run_for(minutes * MINUTE).await;
        assert_eq!(
            (count_receives("valid"), count_receives("poison")),
            (valid_count, poison_count)
        );
    }
    let dead_letters =
        sqs.receive_message().queue_url(&env["DEAD"]).wait_time_seconds(1).send().await.unwrap();
    assert_eq!(
        dead_letters.messages().iter().map(|message| message.body()).collect::<Vec<_>>(),
        [Some("poison")]
    );
}

#[tokio::test]
async fn call_log_records_caller_and_targets() {
    let sandbox = create_stub_builder().with_call_log_capacity(2).start_sandbox().await.unwrap();
    put_item(sandbox.context(), "evicted").await.unwrap();
    invoke_stub(&sandbox, json!({ "put": "a" })).await.unwrap();
    let query = sandbox.context().aws.dynamodb.query().table_name(TABLE).index_name("kinds");
    let query = query
        .key_condition_expression("kind = :k")
        .expression_attribute_values(":k", to_string_attribute("b"));
    query.send().await.unwrap();

    let calls = sandbox.get_calls();
    let actual = calls.iter().map(|call| {
        let target = &call.targets[0];
        (call.function.as_deref(), target.index.as_deref(), target.key.as_deref(), call.status)
    });
    let expected =
        [(Some("stub"), None, Some("a"), Some(200)), (None, Some("kinds"), Some("b"), Some(200))];
    assert_eq!(actual.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn failed_write_is_applied_only_if_the_fault_follows_it() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    for (fault, is_applied) in [
        (Fault::Throttle, false),
        (Fault::Conflict, false),
        (Fault::Status(500), false),
        (Fault::Reset, false),
        (Fault::LoseResponse, true),
        (Fault::StatusAfterApply(500), true),
    ] {
        let key = format!("{fault:?}");
        let rule = sandbox.inject_fault(FaultRule::for_service(Service::DynamoDb), fault);
        assert!(put_item(sandbox.context(), &key).await.is_err(), "{key}");
        rule.disable_rule();
        assert_eq!(has_item(&sandbox, &key, true).await, is_applied, "{key}");
    }
}

#[tokio::test]
async fn sdk_parses_injected_conflicts_and_unprocessed_items() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let dynamodb = &sandbox.context().aws.dynamodb;
    sandbox.inject_fault(FaultRule::for_any_service(), Fault::Conflict);
    sandbox.inject_fault(FaultRule::for_any_service(), Fault::Unprocessed);

    let item =
        Put::builder().table_name(TABLE).item("pk", to_string_attribute("a")).build().unwrap();
    let write = dynamodb
        .transact_write_items()
        .transact_items(TransactWriteItem::builder().put(item).build());
    let error = write.send().await.unwrap_err().into_service_error();
    assert!(error.is_transaction_canceled_exception());

    let batch = ["a", "b"].map(|key| {
        let put = PutRequest::builder().item("pk", to_string_attribute(key)).build().unwrap();
        WriteRequest::builder().put_request(put).build()
    });
    let response =
        dynamodb.batch_write_item().request_items(TABLE, batch.to_vec()).send().await.unwrap();
    assert_eq!(response.unprocessed_items.unwrap()[TABLE], batch[1..]);
    assert!(has_item(&sandbox, "a", true).await && !has_item(&sandbox, "b", true).await);
}

#[tokio::test]
async fn stale_read_affects_only_inconsistent_reads_within_the_window() {
    let sandbox = create_stub_builder().with_secret("word", "old").start_sandbox().await.unwrap();
    let secrets = &sandbox.context().secrets;
    sandbox.inject_fault(FaultRule::for_any_service(), Fault::StaleRead);
    put_item(sandbox.context(), "a").await.unwrap();
    secrets.put_secret("word", "new", create_test_deadline(&sandbox)).await.unwrap();
    assert!(!has_item(&sandbox, "a", false).await && has_item(&sandbox, "a", true).await);
    assert_eq!(
        secrets
            .read_uncached("word", create_test_deadline(&sandbox))
            .await
            .unwrap()
            .unwrap()
            .expose_secret(),
        "old"
    );
    sandbox.advance_clock(MINUTE).await;
    assert!(has_item(&sandbox, "a", false).await);
}

#[tokio::test]
async fn fault_rule_applies_skip_count_max_hits_and_seeded_probability() {
    let collect_statuses = async |seed, rule: FaultRule| {
        let sandbox = create_stub_builder().with_seed(seed).start_sandbox().await.unwrap();
        sandbox.inject_fault(rule, Fault::Status(500));
        let mut statuses = String::new();
        for _ in 0..20 {
            let url = format!("{}/hooks/a", sandbox.external_url()).parse().unwrap();
            statuses +=
                &send_request(&sandbox, HttpRequest::new(Method::POST, url)).await.status.as_str()
                    [..1];
        }
        statuses
    };
    assert_eq!(
        collect_statuses(0, FaultRule::for_any_service().skip_first(1).with_max_hits(2)).await,
        format!("255{}", "2".repeat(17))
    );
    let build_random_rule = || FaultRule::for_any_service().with_probability(0.5);
    assert_eq!(
        collect_statuses(1, build_random_rule()).await,
        collect_statuses(1, build_random_rule()).await
    );
    assert_ne!(
        collect_statuses(1, build_random_rule()).await,
        collect_statuses(2, build_random_rule()).await
    );
}

#[tokio::test]
async fn invalid_batch_entry_fails_without_affecting_other_entries() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let (sqs, url) = (sandbox.context().aws.create_sqs_client(), &sandbox.get_env()["DEAD"]);
    let entries = [("a", 0), ("b", 901)].map(|(id, delay)| {
        let entry = aws_sdk_sqs::types::SendMessageBatchRequestEntry::builder().id(id);
        entry.message_body(id).delay_seconds(delay).build().unwrap()
    });
    let batch = sqs.send_message_batch().queue_url(url).set_entries(Some(entries.to_vec()));
    let send_output = batch.send().await.unwrap();
    assert_eq!((send_output.successful[0].id(), send_output.failed[0].id()), ("a", "b"));
    let receive_request = sqs.receive_message().queue_url(url).max_number_of_messages(10);
    let receive_output = receive_request.send().await.unwrap();
    assert_eq!(
        receive_output.messages().iter().map(|message| message.body()).collect::<Vec<_>>(),
        [Some("a")]
    );
}
