//! `models.toml`.

use std::fs;

use apiary_config::models::{Mode, Models, Pattern, RoleName, Window};
use apiary_config::{Billing, Home};

const FILE: &str = r#"[bindings]
"press/writer" = { run = ["codex/*", "pi/own/model-1.5"], effort = "high..max" }
"*/writer" = { run = "claude/large", profile = "prose" }
"@producer" = { run = "*/small", effort = "low" }
[allow]
models = ["codex/*", "*/small"]
billing = ["subscription", "local"]
[windows]
"pi/*" = "22:00-07:00"
[answers]
"*/editor" = { relax = ["publisher"], projects = ["shop"], until = 1970-01-02 }
[router]
mode = "select"
"#;

fn load(text: &str) -> Result<Models, String> {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("models.toml"), text).unwrap();
    Models::load(&Home::at(home.path())).map_err(|error| error.to_string())
}

fn role<'a>(playbook: &'a str, role: &'a str) -> RoleName<'a> {
    RoleName { playbook, role, capability: Some("producer") }
}

fn run(models: &Models, role: RoleName) -> Vec<String> {
    models.binding(role).into_iter().flat_map(|binding| &binding.run).map(Pattern::to_string).collect()
}

#[test]
fn the_most_specific_key_binds_a_role() {
    let models = load(FILE).unwrap();
    assert_eq!(run(&models, role("Press", "Writer")), ["codex/*", "pi/own/model-1.5"]);
    assert_eq!(run(&models, role("blog", "writer")), ["claude/large"]);
    assert_eq!(run(&models, role("press", "painter")), ["*/small"]);
    assert_eq!(models.binding(RoleName { capability: None, ..role("press", "painter") }), None);
    assert_eq!((models.mode, models.limits.billing), (Mode::Select, Some(vec![Billing::Subscription, Billing::Local])));
    assert_eq!(models.limits.windows[0].1, [Window(22 * 60, 7 * 60)]);
}

#[test]
fn the_dialect_of_one_table_for_each_role_reads_too() {
    let models = load("schema_version = 1\n[bindings.writer]\nrun = 'work'\nprofile = 'prose'").unwrap();
    let binding = models.binding(role("press", "writer")).unwrap();
    assert!(binding.run[0].bare && binding.profile.as_deref() == Some("prose"));
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let saved = format!("\u{feff}{FILE}").replace('\n', " \r\n\r\n").replace("high..max", "High .. MAX");
    let saved = saved.replace("\"local\"", "\" Local\"").replace("-07", " – 7").replace("1970-01-02", "'1970-01-02'");
    assert_eq!(load(&saved), load(FILE));
}

#[test]
fn a_standing_answer_holds_for_its_projects_through_its_last_day() {
    let (models, day) = (load(FILE).unwrap(), 86_400_000);
    assert_eq!(models.relaxed(role("press", "editor"), &["shop"], 2 * day - 1), ["publisher"]);
    assert!(models.relaxed(role("press", "editor"), &["shop"], 2 * day).is_empty());
    assert!(models.relaxed(role("press", "editor"), &["other"], 0).is_empty());
}

#[test]
fn a_mistake_names_its_line_and_the_way_out() {
    for (from, to, line, hint) in [
        ("[allow]", "[alow]", 5, "did you mean `allow`?"),
        ("high..max", "max..high", 2, "put the lower first"),
        ("\"low\"", "\"ultra\"", 4, "an effort is one of"),
        ("claude/large", "claude/la*", 3, "write \"runtime/model\""),
        ("claude/large", "claude/a, codex/b", 3, "several as a list"),
        ("\"@producer\"", "Writer", 4, "remove one of them"),
        ("\"@producer\"", "\"a/b/c\"", 4, "write \"playbook/role\""),
        ("\"local\"", "\"locl\"", 7, "did you mean `local`?"),
        ("22:00-07:00", "10pm-7am", 9, "on a clock of 24 hours"),
        ("1970-01-02", "'01/02/2030'", 11, "2030-01-31"),
        (", until = 1970-01-02", "", 11, "until = \"open\""),
    ] {
        let error = load(&FILE.replace(from, to)).unwrap_err();
        assert!(error.contains(&format!("models.toml:{line}: ")) && error.contains(hint), "{error}");
    }
}

#[test]
fn a_damaged_file_either_loads_or_names_itself() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let (mut text, at) = (FILE.to_owned(), random.usize(..FILE.len()));
        let with = random.choice(["", "[", "\"", "*", "/", ":", "é", "\n"]).unwrap();
        text.replace_range(at..text.len().min(at + random.usize(..9)), with);
        let error = load(&text).err();
        assert!(
            error.as_ref().is_none_or(|error| error.contains("models.toml:") && error.contains("\nhint: ")),
            "{error:?}"
        );
    }
}
