//! A simulated clock that can run faster than real time and jump forward. It tracks pending timers
//! and running work, so that tests can wait until the sandbox is idle.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use shared::runtime::clock::Clock;
use tokio::{sync::Notify, time::Instant};

pub(crate) struct SimulatedClock {
    start_time: Timestamp,
    real_start: Instant,
    speed: u32,
    state: Mutex<ClockState>,
    jump_signal: Notify,
    idle_signal: Notify,
}

#[derive(Default)]
struct ClockState {
    offset: Duration,
    timers: BTreeSet<(Timestamp, u64)>,
    last_timer_id: u64,
    busy_count: usize,
}

/// Marks work as running. A task passes it to the work that it triggers, so that `wait_until_idle`
/// never observes a gap between the two.
pub(crate) struct BusyGuard(Arc<SimulatedClock>);

/// A pending timer. `run_for` stops the clock at each one.
pub(crate) struct Timer {
    clock: Arc<SimulatedClock>,
    key: (Timestamp, u64),
}

impl SimulatedClock {
    pub fn new(start_time: Timestamp, speed: u32) -> Arc<Self> {
        let (state, jump_signal, idle_signal) = Default::default();
        Arc::new(Self {
            start_time,
            real_start: Instant::now(),
            speed,
            state,
            jump_signal,
            idle_signal,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.start_time + (self.real_start.elapsed() * self.speed + self.state.lock().offset)
    }

    /// Converts a simulated `duration` to wall-clock time.
    pub fn to_real_duration(&self, duration: Duration) -> Duration {
        duration / self.speed
    }

    pub fn create_instance_clock(self: &Arc<Self>, skew: SignedDuration) -> Clock {
        let clock = self.clone();
        Clock::from_source(move || clock.now() + skew, self.speed)
    }

    pub fn jump_forward(&self, duration: Duration) {
        self.state.lock().offset += duration;
        self.jump_signal.notify_waiters();
    }

    pub fn mark_busy(self: &Arc<Self>) -> BusyGuard {
        self.state.lock().busy_count += 1;
        BusyGuard(self.clone())
    }

    pub fn create_timer(self: &Arc<Self>, expires_at: Timestamp) -> Timer {
        let mut state = self.state.lock();
        state.last_timer_id += 1;
        let key = (expires_at, state.last_timer_id);
        state.timers.insert(key);
        Timer { clock: self.clone(), key }
    }

    pub fn create_timer_after(self: &Arc<Self>, delay: Duration) -> Timer {
        self.create_timer(self.now() + delay)
    }

    fn get_duration_until(&self, expires_at: Timestamp) -> Duration {
        self.now().duration_until(expires_at).try_into().unwrap_or_default()
    }

    /// Waits until no work is running and no timer is due. Returns the next timer's expiry.
    pub async fn wait_until_idle(&self) -> Option<Timestamp> {
        loop {
            let idle_signal = self.idle_signal.notified();
            let (busy_count, next_expiry) = {
                let state = self.state.lock();
                (state.busy_count, state.timers.first().map(|(expires_at, _)| *expires_at))
            };
            if busy_count == 0 && next_expiry.is_none_or(|expires_at| expires_at > self.now()) {
                return next_expiry;
            }
            idle_signal.await;
        }
    }

    pub async fn run_for(&self, duration: Duration) {
        let end_time = self.now() + duration;
        while let Some(next_expiry) =
            self.wait_until_idle().await.filter(|next_expiry| *next_expiry < end_time)
        {
            self.jump_forward(self.get_duration_until(next_expiry));
        }
        self.jump_forward(self.get_duration_until(end_time));
        self.wait_until_idle().await;
    }
}

impl Timer {
    pub async fn wait_for_expiry(self) -> BusyGuard {
        loop {
            let jump_signal = self.clock.jump_signal.notified();
            let remaining_duration = self.clock.get_duration_until(self.key.0);
            if remaining_duration.is_zero() {
                return self.clock.mark_busy();
            }
            let _ =
                tokio::time::timeout(self.clock.to_real_duration(remaining_duration), jump_signal)
                    .await;
        }
    }
}

impl BusyGuard {
    /// Sleeps for `delay`, during which the work does not count as running.
    pub async fn sleep_idle(self, delay: Duration) -> Self {
        if delay.is_zero() {
            return self;
        }
        let timer = self.0.create_timer_after(delay);
        drop(self);
        timer.wait_for_expiry().await
    }
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        self.0.state.lock().busy_count -= 1;
        self.0.idle_signal.notify_waiters();
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.clock.state.lock().timers.remove(&self.key);
        self.clock.idle_signal.notify_waiters();
    }
}
