//! Profiles as files, and who may give one.

use std::fs;
use std::path::PathBuf;

use apiary_config::profile::{Profile, Transport};
use apiary_protocol::actions::{Check, Health, Plan};
use apiary_rig::Rig;
use serde_json::json;

use crate::{as_on_windows, assert_has, from_a_session, rig, skill, write};

const SERVERS: &str = "[servers.tickets]\ncommand = [\"tickets\", \"-v\"]\nenv = { LEVEL = \"warn\" }\npass = [\"TICKETS_TOKEN\"]\n\
                       [servers.wiki]\nurl = \"https://wiki.test/mcp\"\nbearer = \"WIKI_TOKEN\"\n";

fn folder(rig: &Rig, name: &str) -> PathBuf {
    rig.home.join("profiles").join(name)
}

fn show(rig: &Rig, name: &str) -> Profile {
    rig.json(&["profile", "show", name])
}

fn skills_of(rig: &Rig, name: &str) -> Vec<String> {
    show(rig, name).skills.into_iter().map(|skill| skill.name).collect()
}

fn with_a_runtime(rig: &Rig) {
    rig.configure("runtimes.toml", "[runtimes.any]\nsystem = \"claude\"\ncommand = [\"/bin/true\"]\n");
}

#[test]
fn a_new_profile_is_empty_says_where_things_go_and_its_examples_work() {
    let rig = rig();
    assert_has(&rig.ok(&["profile", "list"]), "profile new");
    assert_has(&rig.ok(&["profile", "new", "review"]), "profiles/review/AGENTS.md");
    assert_eq!(show(&rig, "Review"), Profile { name: Some("review".into()), ..Profile::default() });
    assert_has(&rig.fails(2, &["profile", "new", "REVIEW"]), "exists");
    assert_has(&rig.fails(2, &["profile", "new", "../up"]), "cannot be a profile's name");
    assert_has(&rig.fails(2, &["profile", "show", "reveiw"]), "did you mean `review`?");
    assert_has(&rig.fails(2, &["profile", "show", "../profiles/review"]), "there is no profile");

    let file = folder(&rig, "review").join("profile.toml");
    let skeleton = fs::read_to_string(&file).unwrap();
    let examples = skeleton.lines().filter_map(|line| line.strip_prefix("# "));
    let examples = examples.filter(|line| line.starts_with('[') || line.contains(" = ") && !line.starts_with("skills"));
    write(&file, Vec::from_iter(examples).join("\n"));
    assert_eq!(show(&rig, "review").servers.len(), 2);
}

#[test]
fn a_profile_reads_the_same_under_the_names_and_in_the_forms_that_people_save() {
    let rig = rig();
    let (clean, other) = (folder(&rig, "clean"), folder(&rig, "other"));
    write(clean.join("AGENTS.md"), "Be brief.\nBe kind.\n");
    write(clean.join("profile.toml"), SERVERS);
    skill(clean.join("skills/review"), "review", "Read it twice.");

    write(other.join("Instructions.MD"), as_on_windows("\nBe brief.\nBe kind.\n\n"));
    let servers = json!({ "mcpServers": {
        "Tickets": { "command": "tickets", "args": ["-v"], "env": { "LEVEL": "warn", "TICKETS_TOKEN": "${TICKETS_TOKEN}" } },
        "wiki": { "type": "http", "url": "https://wiki.test/mcp", "headers": { "Authorization": "Bearer ${WIKI_TOKEN}" } },
    } });
    write(other.join(".mcp.json"), as_on_windows(&format!("{servers:#}")));
    let text = fs::read_to_string(clean.join("skills/review/SKILL.md")).unwrap();
    write(other.join("Skills/any/skill.md"), as_on_windows(&format!("\n{text}")));
    write(other.join("Skills/any/.DS_Store"), "\0");

    let clean = show(&rig, "clean");
    assert_eq!(Profile { name: clean.name.clone(), ..show(&rig, "other") }, clean);
    assert_eq!((&*clean.instructions, &*clean.skills[0].description), ("Be brief.\nBe kind.", "About review"));
    assert!(matches!(&clean.servers[0].transport, Transport::Stdio { command, .. } if *command == ["tickets", "-v"]));
    assert_eq!(Vec::from_iter(clean.variables()), ["TICKETS_TOKEN", "WIKI_TOKEN"]);
}

#[test]
fn a_secret_in_a_profile_is_refused_and_never_repeated() {
    let rig = rig();
    for lines in [
        "command = [\"x\"]\nenv = { API_KEY = \"hunter2\" }",
        "command = [\"x\"]\nenv = { DATABASE = \"postgres://me:hunter2@db.test/x\" }",
        "command = [\"x\"]\nenv = { A = \"ghp_hunter2hunter2hunter2\" }",
        "command = [\"x\"]\npass = [\"ghp_hunter2hunter2hunter2\"]",
        "command = [\"x\"]\npass = [\"TOKEN=hunter2\"]",
        "command = [\"x\", \"--api-key\", \"hunter2\"]",
        "command = [\"x\", \"--token=hunter2\"]",
        "command = [\"x\", \"--header\", \"Authorization: Bearer hunter2\"]",
        "url = \"https://x.test/mcp?access_token=hunter2\"",
        "url = \"https://hunter2@x.test/mcp\"",
        "url = \"https://x.test\"\ntoken = \"hunter2\"",
        "url = \"https://x.test\"\nbearer = \"sk-hunter2\"",
        "url = \"https://x.test\"\nheaders = { Authorization = \"Bearer hunter2\" }",
    ] {
        write(folder(&rig, "p").join("profile.toml"), format!("[servers.x]\n{lines}\n"));
        let said = rig.fails(2, &["profile", "show", "p"]) + &rig.ok(&["--json", "profile", "list"]);
        assert!(said.contains("put the secret in a variable") && !said.contains("hunter2"), "{lines}: {said}");
    }
    let harmless =
        "[servers.x]\ncommand = [\"x\", \"--key-file\", \"/k\", \"--max-tokens=9\"]\nenv = { AUTH = \"false\" }";
    write(folder(&rig, "p").join("profile.toml"), harmless);
    assert_eq!(show(&rig, "p").servers.len(), 1);
}

#[test]
fn a_profile_has_the_skills_of_its_own_skillfile_and_only_those_of_others_that_it_names() {
    let rig = rig();
    let one = |name| json!({ "name": name, "from": "here", "directory": name });
    for (project, names) in
        [(folder(&rig, "p"), ["own", "too"]), (rig.home.clone(), ["a", "b"]), (rig.work.clone(), ["a", "c"])]
    {
        names.iter().for_each(|name| skill(project.join(name), name, &project.to_string_lossy()));
        let file = json!({ "schema_version": 2, "sources": { "here": { "path": "." } }, "skills": names.map(one) });
        write(project.join("Skillfile.json"), file.to_string());
    }
    assert_has(&rig.fails(2, &["profile", "show", "p"]), "its Skillfile is not installed");
    rig.ok(&["skills", "install", "--profile", "p"]);
    rig.ok(&["skills", "install"]);
    assert!(rig.command(&["skills", "install"]).current_dir(&rig.home).output().unwrap().status.success());
    assert_eq!(skills_of(&rig, "p"), ["own", "too"]);

    write(folder(&rig, "p").join("profile.toml"), "skills = [\"a\", \"c\"]");
    assert_eq!(skills_of(&rig, "p"), ["own", "too", "a", "c"]);
    let text = fs::read_to_string(show(&rig, "p").skills[2].dir.join("SKILL.md")).unwrap();
    assert_has(&text, &rig.home.to_string_lossy());
    write(folder(&rig, "p").join("profile.toml"), "skills = [\"d\"]");
    assert_has(&rig.fails(2, &["profile", "show", "p"]), "keeper skills install");
}

#[test]
fn a_spawned_agent_gets_the_default_profile_unless_another_is_named() {
    let rig = rig();
    with_a_runtime(&rig);
    write(folder(&rig, "default").join("AGENTS.md"), "words-of-default");
    write(folder(&rig, "other").join("AGENTS.md"), "words-of-other");
    let gets = |flags: &[&str]| {
        let plan: Plan = rig.json(&[&["spawn", "any", "--dry-run", "--goal", "g"], flags].concat());
        ["words-of-default", "words-of-other"].map(|words| format!("{plan:?}").contains(words))
    };
    assert_eq!((gets(&[]), gets(&["--profile", "other"])), ([true, false], [false, true]));
    assert_has(&rig.fails(2, &["spawn", "any", "--goal", "g", "--profile", "nope"]), "there is no profile");
}

#[test]
fn a_session_gives_a_server_only_with_the_secrets_and_the_right_to_start_it() {
    let mut rig = rig();
    with_a_runtime(&rig);
    write(folder(&rig, "default").join("profile.toml"), SERVERS);
    assert_has(&rig.fails(2, &["spawn", "any", "--goal", "g"]), "needs the variable TICKETS_TOKEN, which is not set");
    let named = "spawn any --dry-run --goal g --profile default";
    assert_has(&from_a_session(&rig, "poor", &[], named), "which poor was not given");
    let unasked = from_a_session(&rig, "modest", &[], "spawn any --dry-run --goal g");
    assert!(unasked.contains("/bin/true") && !unasked.contains("tickets"), "{unasked}");

    rig.env.extend(["TICKETS_TOKEN", "WIKI_TOKEN"].map(|name| (name.into(), "hunter2".into())));
    let secrets = ["--env", "TICKETS_TOKEN", "--env", "WIKI_TOKEN"];
    let scout = [&secrets[..], &["--keys", "read,spawn"]].concat();
    assert_has(&from_a_session(&rig, "scout", &scout, named), "neither the key write nor");
    let holder = [&scout[..], &["--profile", "default"]].concat();
    for (name, flags) in [("worker", &secrets[..]), ("holder", &holder)] {
        let plan = from_a_session(&rig, name, flags, named);
        assert!(plan.contains("/bin/true") && plan.contains("tickets") && !plan.contains("hunter2"), "{plan}");
    }
}

#[test]
fn what_lies_in_a_profile_and_reaches_no_agent_is_shown() {
    let rig = rig();
    let dir = folder(&rig, "p");
    for name in ["agents.md", ".gitignore", "README.md", "prompt.md", "skills/flat.md", ".claude/settings.json"] {
        write(dir.join(name), "text");
    }
    let shown: serde_json::Value = rig.json(&["profile", "show", "p"]);
    assert_eq!(shown["unread"], json!([".claude", "prompt.md", "skills/flat.md"]));
    assert_has(&rig.ok(&["profile", "show", "p"]), "prompt.md");
}

#[test]
fn a_variable_that_would_reach_a_server_unfilled_is_refused() {
    let rig = rig();
    let file = folder(&rig, "p").join("profile.toml");
    for server in ["command = ['x', '--token=${TOKEN}']", "url = 'https://wiki.test/${TEAM}'"] {
        write(&file, format!("[servers.x]\n{server}"));
        assert_has(&rig.fails(2, &["profile", "show", "p"]), "not filled in");
    }
    write(&file, "[servers.x]\ncommand = ['sh', '-c', 'exec x ${TOKEN}']\npass = ['TOKEN']");
    assert_eq!(show(&rig, "p").servers.len(), 1);
}

#[test]
fn doctor_names_a_fault_in_each_file_of_the_home_and_a_binding_of_no_profile() {
    let rig = rig();
    let files = ["models.toml", "engines.toml", "network.toml", "profiles/p/profile.toml"];
    rig.ok(&["profile", "new", "p"]);
    rig.configure("network.toml", "[networks.a]\nkind = 'direct'\n[bindings.profiles]\nP = 'a'\nq = 'a'\n");
    assert_has(&rig.ok(&["doctor"]), "binds \"q\"");
    files.iter().for_each(|file| rig.configure(file, "[unclosed"));
    let checks: Vec<Check> = serde_json::from_slice(&rig.output(&["--json", "doctor"]).stdout).unwrap();
    for file in files {
        assert!(checks.iter().any(|check| check.health == Health::Problem && check.detail.contains(file)), "{file}");
    }
}
