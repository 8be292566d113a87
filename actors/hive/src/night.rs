//! The nightly pass: at the time that the settings name, each hive that has had runs learns from them.

use std::time::Duration;

use apiary_protocol::Millis;
use apiary_runtime::{Actor, Child, Context, Fault};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::Hives;

/// A sleep is not cut short when the machine wakes, and a hive that was held may have been resumed. Each waking asks
/// every hive for new runs, so it comes more rarely than with `sleep_toward`.
const LONGEST_SLEEP: Millis = 600_000;

impl Hives {
    /// `minute` is of the local day. A night that was missed is made up once.
    pub fn nights(&self, minute: u16) -> Child {
        let hives = self.clone();
        Child::worker("memory", move || Night { hives: hives.clone(), minute }).0
    }
}

struct Night {
    hives: Hives,
    minute: u16,
}

/// The last such minute up to `now`, and the first after it.
fn around(now: Millis, minute: u16, zone: &TimeZone) -> Option<(Millis, Millis)> {
    let time = Time::midnight().wrapping_add(SignedDuration::from_mins(minute.into()));
    let today = zone.to_datetime(Timestamp::from_millisecond(now.try_into().ok()?).ok()?).date();
    let days = [today.yesterday().ok()?, today, today.tomorrow().ok()?];
    let slots = days.map(|day| Some(zone.to_timestamp(day.to_datetime(time)).ok()?.as_millisecond().unsigned_abs()));
    let slots = || slots.into_iter().flatten();
    slots().rfind(|slot| *slot <= now).zip(slots().find(|slot| *slot > now))
}

impl Actor for Night {
    type Message = ();

    async fn started(&mut self, ctx: &mut Context<()>) -> Result<(), Fault> {
        ctx.post(());
        Ok(())
    }

    async fn handle(&mut self, (): (), ctx: &mut Context<()>) -> Result<(), Fault> {
        let (hives, now) = (self.hives.all(), apiary_protocol::now());
        let (last, next) = around(now, self.minute, &TimeZone::system()).unwrap_or((0, Millis::MAX));
        ctx.spawn(async move {
            // One at a time, since no one waits for them.
            for hive in hives.iter().filter(|hive| hive.must_be_running().is_ok()) {
                if let Err(error) = hive.learn(last).await {
                    tracing::warn!(hive = hive.name, "its nightly pass failed: {}", error.message);
                }
            }
            tokio::time::sleep(Duration::from_millis(next.saturating_sub(apiary_protocol::now()).min(LONGEST_SLEEP)))
                .await;
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_one_night_a_day_also_when_the_clocks_change() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let at = |time: &str| time.parse::<Timestamp>().unwrap().as_millisecond().unsigned_abs();
        // 02:30 does not exist on 28 March, and comes twice on 31 October.
        let spring = around(at("2027-03-28T12:00Z"), 150, &zone);
        assert_eq!(spring, Some((at("2027-03-28T01:30Z"), at("2027-03-29T00:30Z"))));
        let autumn = around(at("2027-10-31T01:45Z"), 150, &zone);
        assert_eq!(autumn, Some((at("2027-10-31T00:30Z"), at("2027-11-01T01:30Z"))));
    }
}
