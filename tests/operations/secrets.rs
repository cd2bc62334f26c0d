use crate::support::{build_command, create_test_deadline, run_cli, run_command, start_sandbox};

#[tokio::test]
async fn set_reads_stdin_and_invalid_value_leaves_secret_unchanged() {
    let sandbox = start_sandbox("").await;
    let set_secret = async |name, input: &str| {
        run_command(build_command(&["secrets", "set", name]).envs(sandbox.get_env()), input).await
    };
    assert!(set_secret("crm", "first").await.is_success);
    assert!(set_secret("crm", "\u{feff}{\"token\": \"s3cret\"}\r\n").await.is_success);
    assert!(set_secret("hooks", switchboard::demo::WEBHOOK_SECRET).await.is_success);

    for (name, input, expected_error) in [
        ("hooks", "s3cret", "signs webhooks"),
        ("crm", "\n", "empty"),
        ("crm", "{\"token\": \"s3cret\",}", "not valid JSON"),
        ("crm", "whsec_s3cret!", "base64"),
        ("crm", &"x".repeat(70_000), "64 KB"),
        ("keys", "s3cret", "is reserved"),
        ("stack", "s3cret", "is reserved"),
    ] {
        let output = set_secret(name, input).await;
        assert!(
            !output.is_success
                && output.stderr.contains(expected_error)
                && !output.stderr.contains("s3cret"),
            "{output:?}"
        );
    }
    assert!(!run_cli(&sandbox, &["secrets", "set", "crm", "value"]).await.is_success);
    assert!(
        run_cli(&sandbox, &["secrets", "generate", "crm"])
            .await
            .stderr
            .contains("was not modified")
    );

    let stored_secret = sandbox
        .context()
        .secrets
        .read_uncached("crm", create_test_deadline())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(stored_secret.expose_secret(), r#"{"token": "s3cret"}"#);
}

#[tokio::test]
async fn setting_secret_in_its_recovery_window_names_restore_command() {
    let sandbox = start_sandbox("").await;
    let client = &sandbox.context().aws.secrets;
    client.delete_secret().secret_id("switchboard/cxone").send().await.unwrap();
    let mut command = build_command(&["secrets", "set", "cxone"]);
    let output = run_command(command.envs(sandbox.get_env()), "value").await;
    let expected_hint = "restore-secret --secret-id switchboard/cxone";
    assert!(!output.is_success && output.stderr.contains(expected_hint), "{output:?}");
}
