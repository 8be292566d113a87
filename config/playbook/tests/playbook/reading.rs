//! Files as people save them, and as nobody should.

use apiary_playbook::{File, Loaded, load, schema};
use serde_json::{Value, json};

use crate::{Case, SIGNS};

fn read(text: impl Into<Vec<u8>>) -> Loaded {
    load(&File { name: "signs.playbook.json".into(), text: text.into() }, &Case::signs())
}

#[test]
fn marks_line_ends_key_order_comments_and_trailing_commas_make_no_difference() {
    let clean = read(SIGNS).playbook.unwrap();
    let mut sorted: Value = serde_json::from_str(SIGNS).unwrap();
    sorted.sort_all_objects();
    for text in [
        format!("\u{feff}{SIGNS}"),
        SIGNS.replace('\n', "\r\n"),
        sorted.to_string(),
        SIGNS.replace('\n', " // it's \"so\", é\r"),
        SIGNS.replace(" }", ", /* ] */ }").replace("\"]", "\",]"),
        SIGNS.replace("  ", "\t").replace('\n', "\n\n"),
    ] {
        assert_eq!(read(text).playbook.as_ref(), Some(&clean));
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let utf16 = format!("\u{feff}{SIGNS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(Vec<u8>, &str); 11] = [
        (utf16, "UTF-16"),
        (b"{\"name\": \"caf\xe9\"}".into(), "not UTF-8"),
        (" \n".into(), "empty"),
        (SIGNS.replace("\"root\": \"foreman\"", "\"name\": \"again\"").into(), ":5:3: duplicate key `name`"),
        (SIGNS.replace("\"signs\"", "“signs”").into(), "curly quote"),
        (SIGNS[..200].into(), "ends early"),
        (format!("{}{}", "[".repeat(50_000), "]".repeat(50_000)).into(), "32 levels"),
        (format!("{SIGNS}{}", " ".repeat(1 << 20)).into(), "1 MiB"),
        (json!(vec![0; 501]).to_string().into(), "500 members"),
        ("/* {}".into(), "never ends"),
        ("[]".into(), "an object"),
    ];
    for (text, cause) in cases {
        let errors = read(text).errors;
        assert!(errors[0].to_string().contains(cause), "{cause}: {errors:?}");
    }
}

#[test]
fn a_position_counts_characters_whatever_the_line_ends() {
    let text = SIGNS.replace("\"root\": \"foreman\"", "/* é */ \"root\": \"formen\"").replace('\n', "\r\n");
    let errors = read(format!("\u{feff}{text}")).errors;
    assert_eq!((errors[0].line, errors[0].column), (5, 19));
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let listed = value.as_array().into_iter().flatten().enumerate().map(|(index, it)| (index.to_string(), it));
    for (key, inner) in listed.chain(value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it))) {
        all.push(format!("{at}/{key}"));
        pointers(inner, &format!("{at}/{key}"), all);
    }
}

#[test]
fn any_part_in_any_place_gives_a_playbook_or_an_error() {
    let mut rng = fastrand::Rng::with_seed(6);
    for case in [Case::signs(), Case::cafe(), Case::landing()] {
        let mut all = Vec::new();
        pointers(&case.templates[0], "", &mut all);
        for _ in 0..80 {
            let (from, to) = (rng.choice(&all).unwrap(), rng.choice(&all).unwrap());
            let part = case.templates[0].pointer(from).filter(|_| rng.u8(..3) > 0).cloned().unwrap_or_default();
            let loaded = case.clone().template(to, part).load();
            assert_eq!(loaded.playbook.is_some(), loaded.errors.is_empty(), "{from} at {to}");
        }
    }
}

#[test]
fn the_schema_is_closed_and_knows_each_guards_arguments() {
    let schema = schema();
    assert_eq!(
        (&schema["required"], &schema["additionalProperties"]),
        (&json!(["$schema", "schema_version"]), &json!(false))
    );
    let guards = schema["$defs"]["guard"]["anyOf"].as_array().unwrap();
    let approvals = guards.iter().find(|it| it["properties"]["guard"]["const"] == "approvals").unwrap();
    assert_eq!(approvals["required"], json!(["guard", "role"]));
}
