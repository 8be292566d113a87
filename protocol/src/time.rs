//! The wall clock, lengths of time, and pauses that are measured by it.

use std::time::Duration;

/// Milliseconds: a length of time, or a moment counted from the Unix epoch.
pub type Millis = u64;

pub const MINUTE: Millis = 60_000;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// The wall clock, which may jump either way. Rules take the time as an input; only the shells around them call this.
pub fn now() -> Millis {
    std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

/// How long to sleep before asking again whether this moment has come. A sleep is not cut short when the clock is set or
/// the machine wakes, so none is longer than a minute.
pub fn sleep_toward(at: Millis) -> Duration {
    Duration::from_millis(at.saturating_sub(now()).min(MINUTE))
}

/// How long work that keeps failing is left alone: for as long as it has been failing, within these bounds.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub least: Millis,
    pub most: Millis,
}

impl Patience {
    /// The end of a pause that begins `now`, for work that first failed at `since`.
    pub fn until(self, since: Millis, now: Millis) -> Millis {
        now + now.saturating_sub(since).clamp(self.least, self.most)
    }

    /// Whether a pause still holds. One that ends further ahead than any can was set before the clock went back.
    pub fn holds(self, until: Millis, now: Millis) -> bool {
        (now + 1..=now + self.most).contains(&until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Patience = Patience { least: 500, most: MINUTE };

    #[test]
    fn a_sleep_is_none_for_the_past_and_a_minute_at_most() {
        assert_eq!([0, Millis::MAX].map(sleep_toward), [Duration::ZERO, Duration::from_mins(1)]);
    }

    #[test]
    fn a_pause_is_as_long_as_the_trouble_has_lasted_within_its_bounds() {
        let pauses = [0, 4000, HOUR].map(|lasted| PATIENCE.until(DAY - lasted, DAY) - DAY);
        assert_eq!(pauses, [500, 4000, MINUTE]);
    }

    #[test]
    fn a_pause_holds_until_its_end_and_not_for_a_clock_that_went_back() {
        let until = PATIENCE.until(0, DAY);
        let holds = [DAY, until - 1, until, DAY - HOUR].map(|now| PATIENCE.holds(until, now));
        assert_eq!(holds, [true, true, false, false]);
    }
}
