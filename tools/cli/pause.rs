//! `switchboard pause` and `switchboard resume`.

use std::time::Duration;

use dispatch::{pause_sending, resume_sending};

use crate::target::StackArgs;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run_pause(stack: &StackArgs) -> anyhow::Result<()> {
    let context = stack.connect_without_config().await?;
    pause_sending(&context, context.clock.create_deadline(WRITE_TIMEOUT)).await?;
    println!("Paused. Messages are queued until `switchboard resume`, and may expire.");
    Ok(())
}

pub async fn run_resume(stack: &StackArgs) -> anyhow::Result<()> {
    let context = stack.connect_without_config().await?;
    resume_sending(&context, context.clock.create_deadline(WRITE_TIMEOUT)).await?;
    println!("Resumed. Sending of queued messages restarts within 20 seconds.");
    Ok(())
}
