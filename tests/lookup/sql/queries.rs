//! Query validation and parameter binding of the key.

use shared::config::ConfigDocument;

use super::*;

test_on_all_servers!(key_is_never_parsed_as_sql, comments_and_quotes_contain_no_placeholder);

fn check_query(query: &str) -> Result<(), String> {
    let config =
        format!("[lookup.x]\nkey = 'id'\nsource = 'sql'\nsecret = 'db'\nquery = {query:?}");
    let config = ConfigDocument::from_text("switchboard.toml", &config).unwrap();
    ::lookup::validate_config(&config).map_err(|error| error.to_string())
}

#[test]
fn check_accepts_comments_and_quoted_text() {
    for query in [
        "-- the caller's tier\nSELECT tier FROM t WHERE id = $1",
        "/* the caller's /* nested $2 */ tier */ SELECT tier FROM t WHERE id = $1; -- it's done",
        r#"SELECT "it's", E'it\'s $2', $$it's $2$$, $a$ $$ $a$, '\', a$2 FROM t WHERE id = $1"#,
        "SELECT tier FROM t WHERE data ? 'id' AND data #>> '{id}' = $1",
        "# the caller's $2 fee\nSELECT tier FROM t WHERE id = ?",
        r#"SELECT `it's`, "it's $2", 'it\'s; $2' FROM t WHERE id = ? OR other_id = ?"#,
    ] {
        assert_eq!(check_query(query), Ok(()), "{query}");
    }
}

#[test]
fn check_names_each_error_in_a_query() {
    for (query, expected) in [
        ("SELECT tier FROM t WHERE id = $1 AND region = $2", "remove $2"),
        ("SELECT tier FROM t WHERE id = $10", "remove $10"),
        ("SELECT tier FROM t -- WHERE id = $1", "put $1"),
        ("SELECT tier FROM t /* which? */", "put $1"),
        ("SELECT tier FROM t WHERE id = \"?\"", "put $1"),
        ("SELECT tier FROM t WHERE id = ?; COMMIT", "only one statement"),
        ("SET ROLE other; SELECT tier FROM t WHERE id = $1", "only one statement"),
        ("SELECT tier FROM t WHERE id = $1 AND name = 'x", "open quote"),
        ("SELECT tier FROM t WHERE id = $1)", "parentheses"),
    ] {
        let error = check_query(query).unwrap_err();
        assert!(error.contains("lookup.x.query") && error.contains(expected), "{query}: {error}");
    }
}

#[test]
fn random_comments_and_strings_do_not_change_the_result() {
    let fragments = ["'", "\"", "`", "$2", "?", ";", "(", "\\", "é", " ", "$$", "-- "];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text: String = (0..rng.usize(..6)).map(|_| rng.choice(fragments).unwrap()).collect();
        let placeholder = rng.choice(["$1", "?"]).unwrap();
        let string = text.replace('\\', "\\\\").replace('\'', "''");
        let select_statement = format!("-- {text}\nSELECT '{string}' /* {text} */ FROM t");
        assert_eq!(
            check_query(&format!("{select_statement} WHERE id = {placeholder}")),
            Ok(()),
            "{select_statement}"
        );
        assert!(
            check_query(&select_statement).unwrap_err().contains("put $1"),
            "{select_statement}"
        );
    }
}

async fn key_is_never_parsed_as_sql(server: Server) {
    let mut fixture = SqlFixture::new(server, &format!("{SELECT_BY_ID}; "), "").await;
    fixture.execute_sql("INSERT INTO {table} (id, tier) VALUES ('o''é?😀', 'é😀')").await;
    for (id, expected) in [
        ("A", "gold"),
        ("B", "standard"),
        ("shared", "ambiguous"),
        ("o'é?😀", "é😀"),
        ("' OR ''='", "not found"),
        ("\\' OR 1 -- ", "not found"),
        ("A\0B", "not found"),
    ] {
        assert_eq!(fixture.get_tier(id).await, expected, "{id:?}");
    }
    assert_eq!(fixture.proxy.get_connection_count(), 1);

    // The error quotes the rest of the statement.
    let fixture =
        SqlFixture::new(server, "SELECT tier FROM {table} WHERE WHERE id = {key}", "").await;
    let error = fixture.get_error_message("zz").await;
    assert!(error.contains("WHERE") && !error.contains("zz") && !error.contains("7a7a"), "{error}");
}

async fn comments_and_quotes_contain_no_placeholder(server: Server) {
    let query = "-- the caller's tier?\n\
        WITH found AS (SELECT tier FROM {table} WHERE id = {key} OR concat(id, '') = {key}) \
        SELECT /*+ NO_ICP(found) */ concat(tier, '? $2;') AS tier FROM found; -- that's all";
    assert_eq!(SqlFixture::new(server, query, "").await.get_tier("A").await, "gold? $2;");
}

#[tokio::test]
#[ignore = "needs a MariaDB server; run scripts/test"]
async fn mysql_query_can_call_a_stored_procedure() {
    let mut fixture = SqlFixture::new(Server::Mysql, "CALL {table}_find({key})", "").await;
    let create_procedure =
        "CREATE PROCEDURE {table}_find(k text) SELECT tier FROM {table} WHERE id = k";
    fixture.execute_sql(create_procedure).await;
    for (id, expected) in [("A", "gold"), ("shared", "ambiguous"), ("C", "not found")] {
        assert_eq!(fixture.get_tier(id).await, expected, "{id}");
    }
}

#[tokio::test]
#[ignore = "needs a MariaDB server; run scripts/test"]
async fn mysql_procedure_error_has_its_number_and_no_stored_value() {
    let mut fixture = SqlFixture::new(Server::Mysql, "CALL {table}_find({key})", "").await;
    assert!(fixture.get_error_message("A").await.contains("_find does not exist"));
    let create_procedure = "CREATE PROCEDURE {table}_find(k int) BEGIN \
        SET @statement = (SELECT concat('SELECT ', tier) FROM {table} WHERE number = k); \
        PREPARE dynamic_query FROM @statement; END";
    fixture.execute_sql(create_procedure).await;
    for (id, expected) in [("12", "42S22, error 1054"), ("12ab", "01000, error 1265")] {
        let error = fixture.get_error_message(id).await;
        assert_eq!(error, format!("the database returned SQLSTATE {expected}"));
    }
}

#[tokio::test]
#[ignore = "needs a MariaDB server; run scripts/test"]
async fn mysql_key_truncated_inside_a_procedure_is_not_found() {
    let mut fixture = SqlFixture::new(Server::Mysql, "CALL {table}_find({key})", "").await;
    let create_procedure =
        "CREATE PROCEDURE {table}_find(k text) SELECT tier FROM {table} WHERE number = k";
    fixture.execute_sql(create_procedure).await;
    for (id, expected) in [("12", "gold"), ("12ab", "not found"), ("abc", "not found")] {
        assert_eq!(fixture.get_tier(id).await, expected, "{id}");
    }
}
