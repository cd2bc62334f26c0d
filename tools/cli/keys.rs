//! `switchboard keys`: manages callers and their API keys.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use shared::{
    AppContext,
    api::keyring::{Caller, KEYRING_SECRET, Keyring, Scope},
    aws::secrets::Secret,
    config::Name,
    runtime::retry::Backoff,
};

use crate::{arguments::parse_name, table, target::StackArgs};

const KEYRING_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub enum KeysCommand {
    /// Add a caller and print its key, which cannot be shown again
    Create {
        #[command(flatten)]
        arguments: CallerArgs,
        /// Comma-separated scopes: any of lookup, messages, chains and read
        #[arg(long, required = true, value_delimiter = ',', value_parser = parse_scope)]
        scopes: Vec<Scope>,
    },
    /// List callers, their scopes and the creation time of each key
    List(StackArgs),
    /// Issue a second key for a caller. Both are valid until you revoke the old one
    Rotate(CallerArgs),
    /// Revoke a caller's key. Takes effect within a minute
    Revoke {
        #[command(flatten)]
        arguments: CallerArgs,
        /// Revoke only the older of two keys, which completes a rotation
        #[arg(long, conflicts_with = "all")]
        old: bool,
        /// Revoke both keys
        #[arg(long)]
        all: bool,
    },
}

#[derive(clap::Args)]
pub struct CallerArgs {
    /// The caller's name, which appears in the audit trail
    #[arg(value_parser = parse_name)]
    caller: Name,
    #[command(flatten)]
    stack: StackArgs,
}

fn parse_scope(text: &str) -> Result<Scope, &'static str> {
    let scope =
        Scope::ALL.into_iter().find(|scope| scope.as_str().eq_ignore_ascii_case(text.trim()));
    scope.ok_or("expected lookup, messages, chains or read")
}

impl KeysCommand {
    pub async fn run_command(self) -> anyhow::Result<()> {
        match self {
            Self::List(stack) => list_callers(&stack.connect_without_config().await?).await?,
            Self::Create { arguments, scopes } => {
                let create = |keyring: &mut Keyring, caller: &str| {
                    let has_caller = keyring.callers.contains_key(caller);
                    ensure!(
                        !has_caller,
                        "{caller} already has a key; run `switchboard keys rotate` to issue another"
                    );
                    issue_key(keyring, caller, &scopes)
                };
                println!("{}", arguments.update_keyring(create).await?);
            }
            Self::Rotate(arguments) => {
                let rotate = |keyring: &mut Keyring, caller: &str| {
                    let scopes = get_caller(keyring, caller)?.scopes.clone();
                    issue_key(keyring, caller, &scopes)
                };
                println!("{}", arguments.update_keyring(rotate).await?);
                eprintln!(
                    "When clients use the new key, run `switchboard keys revoke {} --old`.",
                    arguments.caller
                );
            }
            Self::Revoke { arguments, old, all } => {
                arguments
                    .update_keyring(|keyring, caller| revoke_key(keyring, caller, old, all))
                    .await?;
                println!("Revoked. The key is rejected within a minute.");
            }
        }
        Ok(())
    }
}

impl CallerArgs {
    /// Applies `modify` to the keyring with compare-and-swap, and retries on a conflict: a lost
    /// update could restore a revoked key.
    async fn update_keyring<T>(
        &self,
        modify: impl Fn(&mut Keyring, &str) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let context = self.stack.connect_without_config().await?;
        let AppContext { secrets, clock, .. } = &context;
        let deadline = clock.create_deadline(KEYRING_TIMEOUT);
        let mut backoff = Backoff::new(deadline);
        loop {
            let (mut keyring, previous_secret) = read_keyring(&context).await?;
            let result = modify(&mut keyring, &self.caller)?;
            let json = serde_json::to_string(&keyring)?;
            if secrets.compare_and_swap(KEYRING_SECRET, previous_secret, &json, deadline).await? {
                return Ok(result);
            }
            backoff
                .wait_for_retry()
                .await
                .context("the keyring update timed out on write conflicts")?;
        }
    }
}

/// Reads the keyring, bypassing the cache. Also returns its secret, if that exists.
pub async fn read_keyring(context: &AppContext) -> anyhow::Result<(Keyring, Option<Secret>)> {
    let secret = context
        .secrets
        .read_uncached(KEYRING_SECRET, context.clock.create_deadline(KEYRING_TIMEOUT))
        .await?;
    Ok((secret.as_ref().map(Keyring::from_secret).transpose()?.unwrap_or_default(), secret))
}

fn issue_key(keyring: &mut Keyring, caller: &str, scopes: &[Scope]) -> anyhow::Result<String> {
    keyring.issue_key(caller, scopes, Timestamp::now()).map_err(|error| anyhow!(error))
}

fn get_caller<'a>(keyring: &'a mut Keyring, caller: &str) -> anyhow::Result<&'a mut Caller> {
    let format_error = || format!("no caller is named {caller:?}; see `switchboard keys list`");
    keyring.callers.get_mut(caller).with_context(format_error)
}

fn revoke_key(
    keyring: &mut Keyring,
    caller: &str,
    is_old_only: bool,
    is_all: bool,
) -> anyhow::Result<()> {
    let keys = &mut get_caller(keyring, caller)?.keys;
    match (keys.len() > 1, is_old_only) {
        (true, true) => drop(keys.remove(0)),
        (false, true) => bail!("{caller} has only one key; omit --old to revoke it"),
        (true, false) if !is_all => bail!("{caller} has two keys; add --old or --all"),
        (_, false) => drop(keyring.callers.remove(caller)),
    }
    Ok(())
}

async fn list_callers(context: &AppContext) -> anyhow::Result<()> {
    let (keyring, _) = read_keyring(context).await?;
    let rows = keyring.callers.iter().flat_map(|(name, caller)| {
        let scopes = caller.scopes.iter().map(|scope| scope.as_str()).collect::<Vec<_>>().join(",");
        caller
            .keys
            .iter()
            .map(move |key| [name.clone(), scopes.clone(), format!("{:.0}", key.created)])
    });
    Ok(table::print_table(["caller", "scopes", "created"], rows)?)
}
