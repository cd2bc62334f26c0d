//! Connection reuse, timeouts, failures and credentials.

use std::time::Duration;

use futures::future::join_all;

use super::*;

test_on_all_servers!(
    concurrent_duplicates_run_one_query,
    locked_table_times_out_and_server_cancels_query,
    slow_query_is_not_sent_twice,
    stalled_server_times_out_and_next_lookup_reconnects,
    killed_session_fails_and_next_lookup_reconnects,
    rotated_password_is_reloaded,
    unverified_certificate_is_rejected,
);

async fn concurrent_duplicates_run_one_query(server: Server) {
    // Each query returns a random value, and each querying instance opens a connection.
    let random_expression = server.select_by_engine("random()", "rand()");
    let fixture = SqlFixture::new(
        server,
        &SELECT_BY_ID.replace("tier", &format!("{random_expression} AS tier")),
        "",
    )
    .await;
    let lock = fixture.lock_table().await;
    let send_duplicate = || {
        build_lookup(&fixture.sandbox, json!({"customerId": "A"}))
            .with_request_id("same")
            .send_request()
    };
    let release_lock = async {
        support::wait_until("20 instances request the idempotency lock", async || {
            let calls = fixture.sandbox.get_calls();
            let writes = calls.iter().filter(|call| call.operation == "PutItem");
            writes.filter(|call| call.body.contains("claim#")).count() >= 20
        })
        .await;
        drop(lock);
    };
    let (responses, ()) = tokio::join!(join_all((0..20).map(|_| send_duplicate())), release_lock);
    assert_eq!(responses[0].json["data"]["found"], true);
    assert!(responses.iter().all(|response| response.text == responses[0].text));
    assert_eq!(fixture.proxy.get_connection_count(), 1);

    fixture.sandbox.advance_clock(Duration::from_secs(11)).await;
    let later_response = send_duplicate().await;
    assert!(
        later_response.json["data"]["found"] == true && later_response.text != responses[0].text
    );
}

async fn locked_table_times_out_and_server_cancels_query(server: Server) {
    let mut fixture = SqlFixture::new(server, SELECT_BY_ID, "timeout = '3s'").await;
    assert_eq!(fixture.get_tier("A").await, "gold");
    let lock = fixture.lock_table().await;
    // The server must cancel the query itself: a frozen function cannot close its socket.
    let stall = async {
        fixture.wait_until_query_runs().await;
        fixture.proxy.stall_existing_connections();
    };
    assert_eq!(tokio::join!(fixture.get_tier("A"), stall).0, "timeout");
    fixture.wait_until_query_stops().await;
    assert_eq!(fixture.get_tier("A").await, "timeout");
    drop(lock);
    assert_eq!(fixture.get_tier("A").await, "gold");
}

async fn slow_query_is_not_sent_twice(server: Server) {
    // Exceeds the liveness timeout of a reused connection, which is a quarter of `timeout`.
    let sleep = server.select_by_engine("pg_sleep(1.5)", "sleep(1.5)");
    let query =
        SELECT_BY_ID.replace("tier", &format!("concat(tier, left(concat({sleep}), 0)) AS tier"));
    let fixture = SqlFixture::new(server, &query, "timeout = '5s'").await;
    assert_eq!(fixture.get_tier("nobody").await, "not found");
    assert_eq!(fixture.get_tier("A").await, "gold");
    assert_eq!(fixture.proxy.get_connection_count(), 1);
}

async fn stalled_server_times_out_and_next_lookup_reconnects(server: Server) {
    let fixture = SqlFixture::new(server, SELECT_BY_ID, "timeout = '3s'").await;
    assert_eq!(fixture.get_tier("A").await, "gold");
    fixture.proxy.stall_all_connections();
    assert_eq!(fixture.get_tier("A").await, "timeout");
    fixture.proxy.stall_existing_connections();
    assert_eq!(fixture.get_tier("A").await, "gold");
    // A connection lost while the instance was frozen must not fail the next lookup.
    fixture.proxy.stall_existing_connections();
    assert_eq!(fixture.get_tier("A").await, "gold");
}

async fn killed_session_fails_and_next_lookup_reconnects(server: Server) {
    let mut fixture = SqlFixture::new(server, SELECT_BY_ID, "").await;
    assert_eq!(fixture.get_tier("A").await, "gold");
    let lock = fixture.lock_table().await;
    let kill_session = async {
        let id = fixture.wait_until_query_runs().await;
        let statement = server
            .select_by_engine(format!("SELECT pg_terminate_backend({id})"), format!("KILL {id}"));
        server.connect_directly().await.execute_sql(statement).await;
    };
    assert_eq!(tokio::join!(fixture.get_tier("A"), kill_session).0, "source_failed");
    fixture.wait_until_query_stops().await;
    drop(lock);
    assert_eq!(fixture.get_tier("A").await, "gold");
}

async fn rotated_password_is_reloaded(server: Server) {
    let mut fixture = SqlFixture::new(server, SELECT_BY_ID, "").await;
    let user = fixture.table[..16].to_owned();
    let keyword = server.select_by_engine("PASSWORD", "IDENTIFIED BY");
    let create_user =
        format!("CREATE USER {user} {keyword} 'n@w:/?#'; GRANT SELECT ON {{table}} TO {user}");
    fixture.execute_sql(&create_user).await;
    let store_password = async |password: &str| {
        let mut secret = server.build_secret(fixture.proxy.port);
        (secret["username"], secret["password"]) = (user.as_str().into(), password.into());
        let secrets = &fixture.sandbox.context().secrets;
        secrets
            .put_secret("db", &secret.to_string(), support::create_test_deadline())
            .await
            .unwrap();
    };
    store_password("old").await;
    let expected = "database authentication failed; check the secret's username and password";
    assert_eq!(fixture.get_error_message("A").await, expected);
    store_password("n@w:/?#").await;
    fixture.sandbox.advance_clock(Duration::from_secs(3)).await;
    assert_eq!(fixture.get_tier("A").await, "gold");
}

async fn unverified_certificate_is_rejected(server: Server) {
    for (settings, expected) in
        [("# no ca_file", "UnknownIssuer"), ("host = '127.0.0.1'", "not valid for name")]
    {
        let error =
            SqlFixture::new(server, SELECT_BY_ID, settings).await.get_error_message("A").await;
        assert!(error.contains("TLS") && error.contains(expected), "{error}");
    }
}
