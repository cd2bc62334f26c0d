//! A ring buffer that retains the newest `capacity` entries.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

pub(crate) struct BoundedLog<T> {
    capacity: usize,
    buffer: Mutex<LogBuffer<T>>,
}

struct LogBuffer<T> {
    entries: VecDeque<T>,
    total_count: usize,
}

impl<T: Clone> BoundedLog<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            buffer: Mutex::new(LogBuffer { entries: VecDeque::new(), total_count: 0 }),
        }
    }

    /// Appends `entry` and returns its sequence number.
    pub fn push(&self, entry: T) -> usize {
        let mut buffer = self.buffer.lock();
        buffer.entries.push_back(entry);
        if buffer.entries.len() > self.capacity {
            buffer.entries.pop_front();
        }
        buffer.total_count += 1;
        buffer.total_count - 1
    }

    /// Applies `update` to the entry with `sequence_number`, unless it has been evicted.
    pub fn update_entry(&self, sequence_number: usize, update: impl FnOnce(&mut T)) {
        let mut buffer = self.buffer.lock();
        if let Some(index) = sequence_number.checked_sub(buffer.total_count - buffer.entries.len())
        {
            update(&mut buffer.entries[index]);
        }
    }

    pub fn get_entries(&self) -> Vec<T> {
        self.buffer.lock().entries.iter().cloned().collect()
    }

    pub fn take_entries(&self) -> Vec<T> {
        self.buffer.lock().entries.drain(..).collect()
    }
}

/// Receives each log line.
pub(crate) type LogSink = Arc<dyn Fn(&str) + Send + Sync>;
