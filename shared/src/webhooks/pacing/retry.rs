//! What a request's result makes of its delivery.

use super::{Failed, health::GONE};
use crate::{
    store::{Outcome, State},
    time::Span,
};

/// `tries` counts this run's earlier attempts. Jitter, from 0 to 1, adds up to a tenth to a wait. `log` is called if an
/// attempt is spent, which a failed probe never does.
pub(crate) fn outcome_of(
    failed: Option<&Failed>,
    schedule: &[Span],
    tries: u32,
    jitter: f64,
    log: impl FnOnce() -> Vec<u8>,
) -> Outcome {
    let cause = failed.map(|failed| failed.code.clone());
    let outcome = match (failed, schedule.get(tries as usize)) {
        (None, _) => Outcome::plain(State::Completed),
        (Some(failed), _) if failed.code == GONE => Outcome::plain(State::Dead),
        (Some(failed), _) if failed.is_probe => return Outcome { cause, ..Outcome::GIVEN_BACK },
        (Some(_), Some(Span(wait))) => Outcome::again_in(*wait + wait.mul_f64(jitter / 10.0)),
        (Some(_), None) => Outcome::plain(State::Dead),
    };
    Outcome { cause, sealed_attempt: Some(log()), ..outcome }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(code: &'static str, is_probe: bool, tries: u32, jitter: f64) -> (State, Option<u64>, bool) {
        let schedule = ["30s", "2m", "10m"].map(|wait| wait.parse().unwrap());
        let failed = Failed { code: code.into(), retry_after: None, is_probe };
        let outcome = outcome_of(Some(&failed), &schedule, tries, jitter, Vec::new);
        (outcome.state, outcome.retry_in.map(|wait| wait.as_secs()), outcome.sealed_attempt.is_some())
    }

    #[test]
    fn jitter_adds_up_to_a_tenth_and_never_subtracts() {
        let waits = |jitter| [0, 1, 2, 3].map(|tries| after("timeout", false, tries, jitter).1);
        assert_eq!(waits(0.0), [Some(30), Some(120), Some(600), None]);
        assert_eq!(waits(1.0), [Some(33), Some(132), Some(660), None]);
    }

    #[test]
    fn a_failed_probe_spends_no_attempt_unless_the_endpoint_is_gone() {
        assert_eq!(after("timeout", true, 3, 0.0), (State::Waiting, None, false));
        assert_eq!(after("http_410", true, 0, 0.0), (State::Dead, None, true));
    }
}
