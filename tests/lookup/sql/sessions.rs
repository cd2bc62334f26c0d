//! A query runs in its own read-only transaction, and leaves no session state.

use super::*;

test_on_all_servers!(
    query_cannot_write,
    query_runs_in_server_time_zone,
    whole_transaction_is_sent_in_one_round_trip,
);

async fn query_cannot_write(server: Server) {
    let fixture = SqlFixture::new(server, &format!("{SELECT_BY_ID} FOR UPDATE"), "").await;
    let error = fixture.get_error_message("A").await;
    assert!(error.contains("read-only") && error.contains("25006"), "{error}");
}

async fn query_runs_in_server_time_zone(server: Server) {
    // 2026-03-03T02:00:00Z, which is 2026-03-02 in America/Denver.
    let timestamp_expression =
        server.select_by_engine("to_timestamp(1772503200)", "from_unixtime(1772503200)");
    let query =
        SELECT_BY_ID.replace("tier", &format!("CAST({timestamp_expression} AS date) AS tier"));
    assert_eq!(SqlFixture::new(server, &query, "").await.get_tier("A").await, "2026-03-02");
}

async fn whole_transaction_is_sent_in_one_round_trip(server: Server) {
    let mut fixture = SqlFixture::new(server, SELECT_BY_ID, "").await;
    assert_eq!(fixture.get_tier("A").await, "gold");
    let lock = fixture.lock_table().await;
    fixture.proxy.set_responses_blocked(true);
    let observe_server = async {
        fixture.wait_until_query_runs().await;
        drop(lock);
        // The lock is granted only after the lookup's transaction has ended.
        drop(fixture.lock_table().await);
        fixture.proxy.set_responses_blocked(false);
    };
    assert_eq!(tokio::join!(fixture.get_tier("A"), observe_server).0, "gold");
    assert_eq!(fixture.proxy.get_connection_count(), 1);
    fixture.execute_sql("DROP TABLE {table}").await;
}

#[tokio::test]
#[ignore = "needs PgBouncer; run scripts/test"]
async fn pooled_session_is_unchanged_for_other_clients() {
    let get_session_state = "SELECT pg_backend_pid()::text \
        UNION ALL SELECT name || '=' || setting FROM pg_settings \
        UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT name FROM pg_cursors";
    let mut other_client = Server::PgBouncer.open_connection("single").await;
    let expected = other_client.execute_sql(get_session_state).await;
    // A driver prepares additional statements to resolve an enum type.
    let query = "SELECT tier::{table}_tier, set_config('work_mem', '1MB', false) AS setting \
                 FROM {table} WHERE id = {key} AND 12 / number = 1";
    for _ in 0..2 {
        let settings = "database = 'single'\nfields.setting = { type = 'string' }";
        let mut fixture = SqlFixture::new(Server::PgBouncer, query, settings).await;
        fixture.execute_sql("CREATE TYPE {table}_tier AS ENUM ('gold')").await;
        for (id, expected_tier) in
            [("A", "gold"), ("A\0", "not found"), ("B", "source_failed"), ("A", "gold")]
        {
            assert_eq!(fixture.get_tier(id).await, expected_tier, "{id:?}");
            assert_eq!(other_client.execute_sql(get_session_state).await, expected, "after {id:?}");
            other_client.execute_sql(format!("INSERT INTO {} VALUES ('new')", fixture.table)).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs a MariaDB server; run scripts/test"]
async fn mysql_session_keeps_server_defaults() {
    // A query would observe its per-statement limits, so the test reads statement counters.
    let mut admin = Server::Mysql.connect_directly().await;
    let is_mariadb = admin.execute_sql("SELECT VERSION()").await[0].contains("MariaDB");
    let counters = match is_mariadb {
        true => {
            "SELECT group_concat(variable_value ORDER BY variable_name) \
             FROM information_schema.session_status \
             WHERE variable_name IN ('COM_SET_OPTION', 'COM_STMT_PREPARE')"
        }
        false => {
            "SELECT group_concat(count_star ORDER BY event_name DESC) \
             FROM performance_schema.events_statements_summary_by_thread_by_event_name \
             WHERE thread_id = ps_current_thread_id() \
             AND event_name IN ('statement/sql/set_option', 'statement/com/Prepare')"
        }
    };
    let query = format!(
        "SELECT concat_ws(' ', ({counters}), @@time_zone = @@global.time_zone) AS tier \
         FROM {{table}} WHERE id = {{key}}"
    );
    let fixture = SqlFixture::new(Server::Mysql, &query, "").await;
    for _ in 0..3 {
        // One SET, which is SET NAMES, and no prepared statement.
        assert_eq!(fixture.get_tier("A").await, "1,0 1");
    }
    assert_eq!(fixture.proxy.get_connection_count(), 1);
}
