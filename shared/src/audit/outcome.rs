//! Each job's outcomes. Their names are public: they appear in audit records, metrics and webhooks.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Job {
    Lookup,
    Dispatch,
    Fanout,
    Stats,
    Import,
    Forget,
}

impl Job {
    /// The jobs that Lambda functions run. Only these have metrics.
    pub const ALL: [Self; 4] = [Self::Lookup, Self::Dispatch, Self::Fanout, Self::Stats];
    /// The commands that write an audit record.
    pub const COMMANDS: [Self; 2] = [Self::Import, Self::Forget];

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

pub trait Outcome: Copy + PartialEq + FromStr + Into<&'static str> {
    const JOB: Job;

    /// Whether the outcome counts as a success in the job's success rate.
    fn is_success(self) -> bool;

    fn as_str(self) -> &'static str {
        self.into()
    }
}

macro_rules! define_outcome {
    ($name:ident, $job:ident, successes: [$($success:ident),+], failures: [$($failure:ident),+]) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name {
            $($success,)+
            $($failure,)+
        }

        impl Outcome for $name {
            const JOB: Job = Job::$job;

            fn is_success(self) -> bool {
                matches!(self, $(Self::$success)|+)
            }
        }
    };
}

define_outcome! {
    LookupOutcome, Lookup,
    successes: [Found, Partial, Ambiguous, NotFound, Withheld],
    failures: [Timeout, BadRequest, SourceFailed, TooLarge]
}

define_outcome! {
    MessageOutcome, Dispatch,
    successes: [Sent],
    failures: [Dropped, Unknown]
}

define_outcome! {
    ChainOutcome, Fanout,
    successes: [Success, Partial],
    failures: [StepFailed, TooLarge, Timeout, Internal]
}

define_outcome! {
    StatsOutcome, Stats,
    successes: [Success, Partial],
    failures: [Forbidden, Throttled, NoData, SourceFailed, Internal]
}

define_outcome! {
    ImportOutcome, Import,
    successes: [Imported, Replaced],
    failures: [Failed]
}

define_outcome! {
    ForgetOutcome, Forget,
    successes: [Erased, Undone],
    failures: [NotFound, Incomplete, Failed]
}
