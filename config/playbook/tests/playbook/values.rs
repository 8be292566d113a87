//! Field values as people type them.

use apiary_playbook::{FieldType, Scale, When};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

#[track_caller]
fn reads(kind: &FieldType, typed: &[&str], canonical: Value) {
    for text in typed {
        assert_eq!(kind.parse(&json!(text)).as_ref(), Ok(&canonical), "{text}");
    }
    assert_eq!(kind.parse(&canonical), Ok(canonical));
}

#[track_caller]
fn refuses(kind: &FieldType, cases: &[(&str, &str)]) {
    for (text, why) in cases {
        let result = kind.parse(&json!(text));
        assert!(result.as_ref().is_err_and(|error| error.contains(why)), "{text}: {result:?}");
    }
}

fn euros() -> FieldType {
    FieldType::Money { currency: Some("EUR".into()) }
}

#[test]
fn money_reads_in_either_style_and_only_in_its_currency() {
    reads(&euros(), &["€12,50", "12.5 EUR", "eur 12.50", " 12,5\u{a0}€ ", "+12.50"], json!(12.5));
    reads(&euros(), &["1.234,50", "1,234.50", "1 234,5", "1'234.50"], json!(1234.5));
    reads(&euros(), &["-€3", "€-3,00"], json!(-3));
    refuses(&euros(), &[("$5", "takes EUR"), ("5 usd", "takes EUR"), ("1,250", "to others"), ("0.125", "decimals")]);
    refuses(&euros(), &[("12,34,5", "not a number"), ("free", "not a number"), ("12345678901234567", "15 digits")]);
}

#[test]
fn every_amount_prints_as_it_was_typed() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let digits = rng.u32(1..14);
        let typed = format!("{}.{}{}", rng.u64(..10u64.pow(digits)), rng.u8(0..10), rng.u8(1..10));
        assert_eq!(euros().parse(&json!(typed)).unwrap().to_string(), typed);
    }
}

#[test]
fn numbers_and_booleans_read_in_their_usual_spellings() {
    reads(&FieldType::Integer, &["1000000", "1,000,000", "1_000_000", "1e6", "1000000.0"], json!(1_000_000));
    reads(&FieldType::Number, &["0,125", ".125"], json!(0.125));
    refuses(&FieldType::Integer, &[("1.5", "decimals"), ("NaN", "not a number"), ("1e999", "15 digits")]);
    reads(&FieldType::Boolean, &["Yes", "TRUE", "on", "1"], json!(true));
}

#[test]
fn a_date_reads_unless_it_could_be_two() {
    let typed = ["2027/3/14", "14.3.2027", "14/03/2027", "03/14/2027", "14 Mar 2027", "March 14th, 2027", "20270314"];
    reads(&FieldType::Date, &typed, json!("2027-03-14"));
    reads(&FieldType::Date, &["Sun 14 Mar 2027", "Sunday, March 14, 2027", "2027-03-14T00:00:00"], json!("2027-03-14"));
    refuses(&FieldType::Date, &[("Mon 14 Mar 2027", "is a Sunday"), ("2027-03-14 15:30", "a date alone")]);
    refuses(&FieldType::Datetime, &[("2027-03-14 15:30 CET", "time zone")]);
    refuses(&FieldType::Date, &[("03/04/2027", "day or the month"), ("2027-02-30", "calendar"), ("1/2/27", "year")]);
}

#[test]
fn a_time_reads_with_its_zone_unless_the_clocks_change() {
    let typed = [
        "2027-03-14T15:30+01:00",
        "2027-03-14 14:30 UTC",
        "14 March 2027 3:30 pm Europe/Berlin",
        "2027-03-14 15:30 +01:00",
    ];
    reads(&FieldType::Datetime, &typed, json!("2027-03-14T14:30:00Z"));
    refuses(&FieldType::Datetime, &[("2027-10-31 02:30 Europe/Berlin", "twice or never"), ("2027-03-14", "a time")]);
}

#[test]
fn durations_enums_lists_and_estimates_read_as_typed() {
    reads(&FieldType::Duration, &["pt1h30m", "1h 30m", "1.5 hours"], json!("PT1H30M"));
    refuses(&FieldType::Duration, &[("1:30", "two durations"), ("90", "not a duration"), ("-1h", "negative")]);
    let stages = FieldType::Enum { values: vec!["needs-input".into()] };
    reads(&stages, &["NEEDS-INPUT", "Needs input"], json!("needs-input"));
    let words = FieldType::List { of: FieldType::String.into() };
    reads(
        &words,
        &["milk, oat flour", "milk,oat flour,", "[\"milk\", \"oat flour\"]", "milk\r\noat flour"],
        json!(["milk", "oat flour"]),
    );
    refuses(&words, &[("\"a, b\", c", "quotes")]);
    refuses(&FieldType::List { of: euros().into() }, &[("12,50", "comma between digits")]);
    assert_eq!(Scale::Hours.parse(&json!("2,5 h")), Ok(json!(2.5)));
    assert!(Scale::Fibonacci.parse(&json!(4)).is_err());
}

#[test]
fn a_daily_schedule_fires_once_on_the_days_when_the_clocks_change() {
    let (zone, daily) = (TimeZone::get("Europe/Berlin").unwrap(), When::Cron("30 2 * * *".into()));
    for start in ["2027-03-26T12:00:00Z", "2027-10-29T12:00:00Z"] {
        let mut at = start.parse::<jiff::Timestamp>().unwrap().as_millisecond() as u64;
        at = daily.next(at, &zone).unwrap();
        for _ in 0..3 {
            let next = daily.next(at, &zone).unwrap();
            assert!((23..=25).contains(&((next - at) / 3_600_000)), "{start}");
            at = next;
        }
    }
}
