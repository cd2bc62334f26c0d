use futures::future::join_all;
use jiff::Timestamp;

use super::*;
use crate::{Fault, FaultHandle, FaultRule};

async fn wait_for_hits(rule: &FaultHandle, hit_count: usize) {
    while rule.hit_count() < hit_count {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn get_instance_ids(sandbox: &Sandbox) -> Vec<u32> {
    sandbox.get_invocations().iter().map(|invocation| invocation.instance).collect()
}

#[tokio::test]
async fn http_request_is_converted_to_a_gateway_event() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let build_post = |path| {
        HttpRequest::new(Method::POST, format!("{}{path}", sandbox.api_url()).parse().unwrap())
    };

    let response = parse_body(
        &send_request(&sandbox, build_post("/echo/a%20b?x=1&x=2").with_form([("a", "b")])).await,
    );
    let event = &response["event"];
    assert_eq!(event["routeKey"], "POST /echo/{name}");
    assert_eq!(event["pathParameters"], json!({ "name": "a b" }));
    assert_eq!(event["queryStringParameters"], json!({ "x": "1,2" }));
    assert_eq!((&event["body"], &event["isBase64Encoded"]), (&json!("YT1i"), &json!(true)));
    assert_eq!(send_request(&sandbox, build_post("/echo/a/b")).await.status, 404);
}

#[tokio::test]
async fn pool_grows_only_when_saturated_and_up_to_max_instances() {
    let sandbox = create_stub_builder().with_max_instances(3).start_sandbox().await.unwrap();
    invoke_stub(&sandbox, json!({})).await.unwrap();
    invoke_stub(&sandbox, json!({})).await.unwrap();
    assert_eq!(get_instance_ids(&sandbox), [1, 1]);

    let delay_rule = sandbox.inject_fault(
        FaultRule::for_service(Service::WebhookReceiver).with_max_hits(3),
        Fault::Delay(MINUTE),
    );
    let event = json!({ "call": format!("{}/hooks/a", sandbox.external_url()) });
    let release = async {
        wait_for_hits(&delay_rule, 3).await;
        sandbox.jump_clock(MINUTE);
    };
    tokio::join!(join_all((0..5).map(|_| invoke_stub(&sandbox, event.clone()))), release);
    assert_eq!(sandbox.get_webhooks("a").len(), 5);
    assert_eq!(get_instance_ids(&sandbox).into_iter().max(), Some(3));
}

#[tokio::test]
async fn instances_are_used_round_robin_with_independent_clock_skew() {
    let sandbox = create_stub_builder()
        .with_instance_count(2)
        .with_clock_skew(1_000_000 * MINUTE)
        .start_sandbox()
        .await
        .unwrap();
    let get_instance_time = async || -> Timestamp {
        invoke_stub(&sandbox, json!({})).await.unwrap()["now"].as_text().parse().unwrap()
    };
    let [first_time, second_time, third_time] =
        [get_instance_time().await, get_instance_time().await, get_instance_time().await];
    assert_eq!(get_instance_ids(&sandbox), [1, 2, 1]);
    assert!(first_time.duration_until(second_time).unsigned_abs() > MINUTE);
    assert!(first_time.duration_until(third_time).unsigned_abs() < MINUTE);
}

#[tokio::test]
async fn an_instance_is_killed_at_its_timeout() {
    let sandbox = create_stub_builder().with_clock_speed(200).start_sandbox().await.unwrap();
    for _ in 0..2 {
        assert_eq!(
            invoke_stub(&sandbox, json!({ "hang": true })).await,
            Err(InvocationError::TimedOut)
        );
    }
    assert_eq!(get_instance_ids(&sandbox), [1, 2]);
}

#[tokio::test]
async fn instance_can_be_killed_before_or_after_a_call() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let webhook_url = format!("{}/hooks/a", sandbox.external_url());
    for (service, fault, key, is_written, webhook_count) in [
        (Service::DynamoDb, Fault::KillBefore, "a", false, 0),
        (Service::DynamoDb, Fault::KillAfter, "b", true, 0),
        (Service::WebhookReceiver, Fault::KillAfter, "c", true, 1),
    ] {
        sandbox
            .inject_fault(FaultRule::for_service(service).with_function("stub").only_once(), fault);
        assert_eq!(
            invoke_stub(&sandbox, json!({ "put": key, "call": webhook_url })).await,
            Err(InvocationError::Crashed)
        );
        assert_eq!(
            (has_item(&sandbox, key, true).await, sandbox.get_webhooks("a").len()),
            (is_written, webhook_count)
        );
    }
}

#[tokio::test]
async fn frozen_instance_resumes_after_the_freeze_duration() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    let freeze_rule = sandbox.inject_fault(
        FaultRule::for_any_service().with_function("stub").only_once(),
        Fault::FreezeBefore(MINUTE),
    );
    let resume = async {
        wait_for_hits(&freeze_rule, 1).await;
        assert!(!has_item(&sandbox, "late", true).await);
        sandbox.jump_clock(MINUTE);
    };
    tokio::join!(invoke_stub(&sandbox, json!({ "put": "late" })), resume).0.unwrap();
    assert!(has_item(&sandbox, "late", true).await);
}

#[tokio::test]
async fn a_schedule_fires_at_the_start_and_at_each_tick() {
    let start_time = "2030-01-01T09:00:01Z".parse().unwrap();
    let sandbox = create_stub_builder()
        .with_schedules(true)
        .with_start_time(start_time)
        .start_sandbox()
        .await
        .unwrap();
    sandbox.run_for(2 * MINUTE).await;
    sandbox.advance_clock(10 * MINUTE).await;
    let ticks = ["00", "01", "02", "12"]
        .map(|minute| json!({ "time": format!("2030-01-01T09:{minute}:00Z") }));
    assert_eq!(get_delivered_events(&sandbox, Service::ScheduleDelivery), ticks);
}

#[tokio::test]
async fn a_stream_is_filtered_and_retried_in_order_from_the_record_that_failed() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    sandbox.set_triggers_enabled("stub", false).unwrap();
    for key in ["seen-1", "other", "seen-poison", "seen-2"] {
        put_item(sandbox.context(), key).await.unwrap();
    }
    sandbox.set_triggers_enabled("stub", true).unwrap();
    sandbox.run_for(MINUTE).await;

    let keys = |event: &Value| {
        let keys = event["Records"]
            .as_list()
            .iter()
            .map(|record| record["dynamodb"]["Keys"]["pk"]["S"].as_text());
        keys.collect::<Vec<_>>().join(" ")
    };
    let batches: Vec<_> =
        get_delivered_events(&sandbox, Service::StreamDelivery).iter().map(keys).collect();
    assert_eq!(batches, ["seen-1 seen-poison seen-2", "seen-poison seen-2", "seen-poison seen-2"]);
}

#[tokio::test]
async fn delivery_can_be_delayed_and_duplicated() {
    let sandbox = create_stub_builder().start_sandbox().await.unwrap();
    sandbox
        .inject_fault(FaultRule::for_service(Service::StreamDelivery), Fault::Delay(10 * MINUTE));
    sandbox.inject_fault(
        FaultRule::for_service(Service::StreamDelivery),
        Fault::Duplicate(10 * MINUTE),
    );
    put_item(sandbox.context(), "seen").await.unwrap();
    for (minutes, invocations) in [(5, 0), (10, 1), (10, 2)] {
        sandbox.run_for(minutes * MINUTE).await;
        assert_eq!(sandbox.get_invocations().len(), invocations);
    }
}

#[tokio::test]
async fn dropping_the_sandbox_stops_all_tasks_and_instances() {
    // Every task and instance holds the log sink, so the channel closes when the last one ends.
    let (sender, mut receiver) = tokio::sync::mpsc::channel::<()>(1);
    let sandbox = create_stub_builder()
        .with_schedules(true)
        .with_log_sink(move |_| _ = sender.is_closed())
        .start_sandbox()
        .await
        .unwrap();
    let freeze_rule = sandbox.inject_fault(
        FaultRule::for_any_service().with_function("stub").with_operation("PutItem"),
        Fault::FreezeAfter(60 * MINUTE),
    );
    tokio::select! {
        response = invoke_stub(&sandbox, json!({ "put": "a" })) => panic!("{response:?} from a frozen instance"),
        () = wait_for_hits(&freeze_rule, 1) => {}
    }
    invoke_stub(&sandbox, json!({})).await.unwrap();
    drop(sandbox);
    assert_eq!(tokio::time::timeout(MINUTE, receiver.recv()).await, Ok(None));
}
