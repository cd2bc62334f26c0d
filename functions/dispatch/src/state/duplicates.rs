//! A conversation's recent texts, which the `flood` rule counts.

use serde::{Deserialize, Serialize};
use shared::runtime::time::UnixMicros;

const MAX_RECENT_TEXTS: usize = 100;

/// Which earlier copies of a text count as duplicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DuplicateScope {
    /// The copies since the last different text, without those that were dropped.
    Consecutive,
    /// Every accepted copy.
    All,
}

/// The hash of an accepted text, and the time at which it stops counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecentText(pub u32, pub UnixMicros);

/// The recent texts, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RecentTexts(Vec<RecentText>);

impl RecentTexts {
    pub fn count_duplicates(
        &self,
        text_hash: u32,
        scope: DuplicateScope,
        now: UnixMicros,
    ) -> usize {
        let unexpired_texts =
            self.0.iter().rev().filter(|RecentText(_, expires_at)| now < *expires_at);
        let is_duplicate = |RecentText(hash, _): &&RecentText| *hash == text_hash;
        match scope {
            DuplicateScope::Consecutive => unexpired_texts.take_while(is_duplicate).count(),
            DuplicateScope::All => unexpired_texts.filter(is_duplicate).count(),
        }
    }

    pub fn get_last_expiry(&self) -> UnixMicros {
        self.0.iter().map(|RecentText(_, expires_at)| *expires_at).max().unwrap_or_default()
    }

    pub(super) fn record_text(&mut self, text: RecentText, now: UnixMicros) {
        self.0.push(text);
        self.0.retain(|RecentText(_, expires_at)| now < *expires_at);
        self.0.drain(..self.0.len().saturating_sub(MAX_RECENT_TEXTS));
    }

    pub(super) fn remove_text(&mut self, text: RecentText) {
        if let Some(index) = self.0.iter().position(|recent_text| *recent_text == text) {
            self.0.remove(index);
        }
    }
}
