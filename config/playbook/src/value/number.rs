//! Numbers and money in the usual spellings of both sides of the Atlantic.
//!
//! A canonical number has at most 15 significant digits, so that its float prints as exactly the decimal that was meant.

use serde_json::{Number, Value};

use crate::FieldType;

/// A sign may stand for several currencies.
const SIGNS: [(&str, &[&str]); 14] = [
    ("€", &["EUR"]),
    ("EURO", &["EUR"]),
    ("EUROS", &["EUR"]),
    ("US$", &["USD"]),
    ("$", &["USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN", "ARS", "CLP", "COP"]),
    ("R$", &["BRL"]),
    ("£", &["GBP"]),
    ("¥", &["JPY", "CNY"]),
    ("₹", &["INR"]),
    ("₩", &["KRW"]),
    ("₽", &["RUB"]),
    ("₴", &["UAH"]),
    ("ZŁ", &["PLN"]),
    ("KR", &["SEK", "NOK", "DKK", "ISK"]),
];

pub(super) fn from_json(kind: &FieldType, number: &Number) -> Result<Value, String> {
    let value = number.as_f64().unwrap_or(f64::NAN);
    canonical(kind, &value.to_string(), &number.to_string())
}

pub(super) fn from_text(kind: &FieldType, typed: &str) -> Result<Value, String> {
    let text = typed.replace('−', "-");
    let (negative, text) = sign(&text);
    let (negative, text) = match kind {
        FieldType::Money { currency } => {
            let (inner, amount) = sign(without_currency(text, currency.as_deref())?);
            (negative || inner, amount)
        }
        _ => (negative, text),
    };
    let plain = match text.parse::<f64>() {
        Ok(value) if text.contains(['e', 'E']) && !matches!(kind, FieldType::Money { .. }) => value.to_string(),
        _ => plain(kind, text).map_err(|why| format!("`{typed}` {why}"))?,
    };
    canonical(kind, &format!("{}{plain}", if negative { "-" } else { "" }), typed)
}

fn sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text).trim_start())
}

fn without_currency<'a>(text: &'a str, currency: Option<&str>) -> Result<&'a str, String> {
    let in_amount = |c: char| c.is_ascii_digit() || matches!(c, '.' | ',' | '-');
    let (Some(start), Some(end)) = (text.find(in_amount), text.rfind(in_amount)) else { return Ok(text) };
    for mark in [&text[..start], &text[end + 1..]].map(str::trim).into_iter().filter(|mark| !mark.is_empty()) {
        let upper = mark.to_uppercase();
        match currency {
            Some(code) if upper == code || SIGNS.iter().any(|(sign, of)| *sign == upper && of.contains(&code)) => {}
            Some(code) => return Err(format!("it takes {code}, and `{mark}` is not that; give the amount in {code}")),
            None => return Err(format!("it declares no currency, so `{mark}` would be lost; give the amount alone")),
        }
    }
    Ok(text[start..=end].trim_end_matches(",-").trim_end_matches(".-"))
}

/// Digits, and perhaps a point and more digits.
fn plain(kind: &FieldType, text: &str) -> Result<String, String> {
    let unreadable = || "is not a number; write it like 1250 or 12.5".to_owned();
    let is_space = |c: char| c.is_whitespace() || matches!(c, '_' | '\'' | '’');
    let is_mark = |c: char| matches!(c, '.' | ',');
    let last = text.rfind(is_mark).filter(|&at| text.matches(&text[at..=at]).count() == 1);
    let (whole, fraction) = last.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    let groups: Vec<&str> = whole.split(|c| is_space(c) || is_mark(c)).collect();
    let leads = |group: &str| (1..=3).contains(&group.len()) && !group.starts_with('0');
    let digits = groups.concat();
    let grouped = groups.len() == 1 || leads(groups[0]) && groups[1..].iter().all(|group| group.len() == 3);
    let all = format!("{digits}{fraction}");
    if !grouped || all.is_empty() || !all.bytes().all(|b| b.is_ascii_digit()) {
        return Err(unreadable());
    }
    if groups.len() == 1 && leads(whole) && fraction.len() == 3 {
        let unmistakable = if fraction.ends_with('0') { fraction[..2].to_owned() } else { format!("{fraction}0") };
        let or_else = match canonical(kind, &format!("{whole}.{unmistakable}"), text) {
            Ok(_) if *kind != FieldType::Integer => format!(", or {whole}.{unmistakable} for the fraction"),
            _ => String::new(),
        };
        return Err(format!("is {all} to some and a fraction to others; write {all}{or_else}"));
    }
    Ok(format!("0{digits}.{fraction}"))
}

fn canonical(kind: &FieldType, plain: &str, typed: &str) -> Result<Value, String> {
    let (whole, fraction) =
        plain.trim_start_matches('-').split_once('.').unwrap_or((plain.trim_start_matches('-'), ""));
    let fraction = fraction.trim_end_matches('0');
    let places = match kind {
        FieldType::Integer => 0,
        FieldType::Money { currency } => match currency.as_deref() {
            Some("JPY" | "KRW" | "VND" | "CLP" | "ISK" | "PYG" | "UGX" | "XAF" | "XOF") => 0,
            Some("BHD" | "IQD" | "JOD" | "KWD" | "LYD" | "OMR" | "TND") => 3,
            Some("BTC") | None => 8,
            Some(_) => 2,
        },
        _ => usize::MAX,
    };
    if fraction.len() > places {
        return Err(format!("`{typed}` has decimals beyond the {places} of {}; round it yourself", kind.describe()));
    }
    let exact = format!("{whole}{fraction}").trim_start_matches('0').len() <= 15;
    let value = plain.parse::<f64>().ok().filter(|value| value.abs() < 1e15 && (exact || *kind == FieldType::Number));
    let value = value.ok_or_else(|| format!("`{typed}` has more than the limit of 15 digits"))?;
    let value = if exact { value } else { format!("{value:.14e}").parse().unwrap_or(value) };
    Ok(if value.fract() == 0.0 { Value::from(value as i64) } else { Value::from(value) })
}
