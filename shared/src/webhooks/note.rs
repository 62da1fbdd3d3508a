//! What an event's record says of how it was matched, so that one with no deliveries can say why.

use super::routes::Table;
use crate::id::Target;

pub(super) const NO_ENDPOINTS: &str = "no_endpoints";
pub(super) const NO_SUBSCRIBER: &str = "no_subscriber";
pub(super) const FANNED_OUT: &str = "fanned_out";
pub(super) const TEST: &str = "test";

pub(super) fn of_match(table: &Table, targets: &[Target]) -> &'static str {
    match targets {
        _ if table.is_empty() => NO_ENDPOINTS,
        [] => NO_SUBSCRIBER,
        _ => "",
    }
}
