//! How a processor's jobs are run and retried.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    error::{Error, Result},
    time::{Span, YEAR},
};

pub(super) const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(30));

/// How one processor's jobs are run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProcessorSettings {
    /// How many run at once, across all workers: 1 to 1,000.
    pub concurrency: u32,
    /// How many start in a second, across all workers. With none, there is no limit.
    #[serde(default)]
    pub rate_limit: Option<f64>,
    /// For one attempt. At most half of `BULLHOOK_SHIFT`.
    pub timeout: Span,
    /// Attempts in all, for a job that does not say.
    pub retry: u32,
    /// For a job that does not say.
    pub backoff: Backoff,
    /// How many completed jobs stay readable. With none, all do, for `BULLHOOK_RETENTION`.
    pub keep_completed: Option<usize>,
    /// How many dead letters are kept. With none, all are.
    pub keep_failed: Option<usize>,
}

impl Default for ProcessorSettings {
    fn default() -> Self {
        let backoff = Backoff::exponential(Duration::from_secs(2));
        Self {
            concurrency: 10,
            rate_limit: None,
            timeout: DEFAULT_TIMEOUT,
            retry: 5,
            backoff,
            keep_completed: None,
            keep_failed: None,
        }
    }
}

/// The wait between a job's attempts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backoff {
    /// How it changes from one attempt to the next.
    #[serde(rename = "type")]
    pub growth: Growth,
    /// The first wait.
    pub delay: Span,
}

/// How a [`Backoff`] grows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    /// Not at all.
    Fixed,
    /// It doubles each time.
    Exponential,
}

impl Backoff {
    /// `delay`, every time.
    pub fn fixed(delay: Duration) -> Self {
        Self { growth: Growth::Fixed, delay: Span(delay) }
    }

    /// `delay`, then twice as long each time.
    pub fn exponential(delay: Duration) -> Self {
        Self { growth: Growth::Exponential, delay: Span(delay) }
    }

    /// The wait after this many failed attempts.
    ///
    /// ```
    /// let backoff = bullhook::jobs::ProcessorSettings::default().backoff;
    /// assert_eq!([1, 2, 3, 4].map(|attempts| backoff.wait_after(attempts).as_secs()), [2, 4, 8, 16]);
    /// ```
    pub fn wait_after(self, attempts: u32) -> Duration {
        match self.growth {
            Growth::Fixed => self.delay.0,
            Growth::Exponential => self.delay.0.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1))),
        }
    }

    pub(crate) fn check(self, attempts: u32) -> Result<()> {
        if !(1..=1000).contains(&attempts) {
            return Err(Error::invalid("retry", "it counts attempts in all, so expected 1 to 1,000"));
        }
        if self.wait_after(attempts - 1) > YEAR || (attempts > 32 && self.growth == Growth::Exponential) {
            return Err(Error::invalid(
                "backoff",
                "with so many attempts it would double past a year: use fewer, or a fixed backoff",
            ));
        }
        Ok(())
    }
}
