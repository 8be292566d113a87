//! Tiers and owners: who confirms them, what a quota holds back, and what an expulsion takes away.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;

use apiary_protocol::What;
use apiary_protocol::actions::{Fellowship, Invited, Peer, Reached, Receipt, SignedMail};
use apiary_rig::nats::{Nats, SERVERS};
use apiary_rig::{Rig, eventually, size};
use serde_json::Value;

use crate::crew::{Crew, InRepository, ORIGIN, PROJECT, has, rig};
use crate::forged::{post, signed};

pub(crate) fn project(rig: &Rig) -> Fellowship {
    rig.json::<Vec<Fellowship>>(&["peers"]).remove(0)
}

/// Each node as `name:tier:owner`, or by its name alone if it has no standing.
fn standings(rig: &Rig) -> String {
    let one =
        |peer: Peer| peer.standing.map_or(peer.node.clone(), |it| format!("{}:{}:{}", peer.node, it.tier, it.owner));
    Vec::from_iter(project(rig).peers.into_iter().map(one)).join(" ")
}

pub(crate) fn refusals(rig: &Rig) -> Vec<String> {
    let text = |what| if let What::Pool { text } = what { Some(text) } else { None };
    rig.events().into_iter().filter_map(|event| text(event.what)).filter(|text| text.starts_with("refused")).collect()
}

/// Waits for a refusal in the log that has all of these words.
#[track_caller]
pub(crate) fn logged(rig: &Rig, words: &[&str]) -> String {
    let is_it = |text: &String| words.iter().all(|word| text.contains(word));
    eventually(&format!("a refusal with {words:?}"), || refusals(rig).into_iter().find(is_it))
}

fn send(from: &Rig, to: &str, text: &str) -> String {
    from.json::<Receipt>(&["mail", "send", &format!("operator@{to}"), text]).id.to_string()
}

fn state(rig: &Rig, mail: &str) -> Reached {
    rig.json::<SignedMail>(&["mail", "show", mail]).passages[0].state
}

#[test]
fn an_owner_counts_only_where_it_is_confirmed_and_goes_whole_when_it_is_expelled() {
    let (crew, [bob, puppet, eve, imp]) = (Crew::new(), [(); 4].map(|()| rig()));
    let ann = &crew.origin;
    has(ann.fails(2, &["invite", "--as", "pool", "--via", &crew.via]), "cannot be the name of a node");
    has(ann.fails(2, &["invite", "--tier", "own", "--owner", "bob"]), "leave out --owner");
    crew.admit(&bob, "bob", &[]);
    crew.admit(&eve, "eve", &["--tier", "external"]);

    // One that has joined only to lend keeps its own sessions out of the project.
    bob.shell("private", &[]).fails(1, "keeper mail send operator@ann Hello");
    ann.fails(3, &["mail", "send", "--wait", "private@bob", "Hello"]);

    // A member makes up an owner, and then gives the same node the origin's.
    bob.admit(&["--owner", "carol"], &puppet, &["--as", "puppet"]);
    let first = ann.need("bob made puppet a team node of the owner carol");
    bob.ok(&["peers", "set", "puppet", "--owner", ORIGIN]);
    let second = ann.need("bob made puppet one of your own nodes");
    ann.fails(1, &["approve", &first.id]);
    ann.ok(&["reject", &second.id]);
    assert_eq!(standings(ann), "ann:own:ann bob:team:bob eve:external:unnamed puppet");
    has(ann.ok(&["peers"]), "Not confirmed here: puppet");
    post(&crew, [signed(&puppet, "puppet", ORIGIN, "node.lend.frames", Value::Null)]);
    logged(ann, &["refused puppet (no owner): no_authority"]);

    // A newcomer takes on trust no more than its inviter does.
    crew.admit(&imp, "imp", &["--tier", "external"]);
    assert_eq!(standings(&imp), "ann:team:ann bob:team:bob eve:external:unnamed imp:own:unnamed puppet");
    eve.fails(3, &["peers", "set", "eve", "--tier", "team"]);
    bob.ok(&["peers", "set", "eve", "--tier", "team", "--owner", "eve"]);
    let raised = ann.need("bob made eve a team node");
    has(standings(ann), "eve:external:unnamed");
    ann.ok(&["approve", &raised.id]);
    has(standings(ann), "eve:team:eve");
    bob.ok(&["peers", "set", "eve", "--tier", "external"]);
    eventually("what narrows to count", || standings(ann).contains("eve:external:eve").then_some(()));
    ann.ok(&["peers", "set", "eve", "--owner", "unnamed"]);

    // One mailbox that cannot be written holds up no other.
    imp.ok(&["down"]);
    let realm = Path::new(&crew.via).join(project(ann).realm);
    let _ = fs::remove_dir_all(realm.join("mail-mail-imp"));
    fs::write(realm.join("mail-mail-imp"), "").unwrap();
    let stuck = send(ann, "imp", "Are you there?");
    eventually("the trouble", || project(ann).trouble.filter(|trouble| trouble.contains("imp")));
    ann.ok(&["mail", "send", "--wait", "operator@bob", "Hello"]);
    assert_eq!(state(ann, &stuck), Reached::Queued);
    fs::remove_file(realm.join("mail-mail-imp")).unwrap();
    eventually("the mailbox to be tried again", || (state(ann, &stuck) == Reached::Sent).then_some(()));
    imp.ok(&["up"]);

    // Two nodes of one owner have one quota.
    send(&eve, ORIGIN, "Let me in");
    ann.need("Let me in");
    has(ann.ok(&["peers", "quota", "unnamed", "--messages", "0", "--jobs", "none"]), "unnamed");
    has(ann.fails(2, &["peers", "quota", "nobody"]), "no owner named");
    send(&imp, ORIGIN, "Over the rate");
    logged(ann, &["refused imp (unnamed): flood"]);
    let quota = |node| project(ann).peers.into_iter().find(|peer| peer.node == node).unwrap().quota.unwrap();
    assert_eq!((quota("eve").messages, quota("eve").jobs, quota("bob").jobs), (Some(0), None, Some(64)));
    assert!(ann.inbox().iter().all(|need| !need.text.contains("Over the rate")));

    // An expulsion needs no transport, and outlives the node.
    let roster = realm.join("log-roster");
    fs::rename(&roster, realm.join("away")).and_then(|()| fs::write(&roster, "")).unwrap();
    ann.fails(3, &["peers", "expel", ORIGIN]);
    assert_eq!(ann.json::<Vec<String>>(&["peers", "expel", "unnamed"]), ["eve", "imp"]);
    assert!(ann.inbox().iter().all(|need| !need.text.contains("Let me in")));
    ann.kill_node();
    assert_eq!(standings(ann), "ann:own:ann bob:team:bob puppet");
    fs::remove_file(&roster).and_then(|()| fs::rename(realm.join("away"), &roster)).unwrap();
    eventually("the others to follow", || (project(&bob).peers.len() == 3).then_some(()));
    eve.ok(&["peers", "remove", "eve"]);
    let again: Invited = ann.json(&["invite", "--tier", "external"]);
    has(eve.fails(3, &["join", &again.invitation]), "revoked");
    assert_eq!(ann.json::<Vec<String>>(&["peers", "expel", "bob"]), ["bob", "puppet"]);
}

/// Whether the server denies one command of the protocol to the user `eve`.
fn is_denied(server: &Nats, command: &str) -> bool {
    let mut socket = TcpStream::connect(server.address).unwrap();
    write!(socket, "CONNECT {{\"user\":\"eve\",\"pass\":\"secret\"}}\r\n{command}\r\nPING\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap).take_while(|line| line != "PONG");
    lines.any(|line| line.contains("Permissions Violation"))
}

#[test]
#[ignore = "needs nats-server: run tests/run"]
fn the_manuals_permissions_let_an_external_node_lend_and_read_nothing_else() {
    let manual = include_str!("../../docs/admission.md");
    let permissions = manual.split_once("```conf\n").unwrap().1.split_once("```").unwrap().0;
    for program in &SERVERS[..size(1, 2)] {
        let mut server = Nats::start(program);
        let (crew, mut eve) = (Crew::via(&server.url()), rig());
        crew.origin.ok(&["invite", "--as", ORIGIN, "--via", &crew.via, "--project", PROJECT]);
        let realm = project(&crew.origin).realm;
        let users = format!("{{ user: ann, password: own }}\n{}", permissions.replace("REALM", &realm));
        server.kill();
        let server =
            Nats::at(program, server.address, &format!("no_auth_user: ann\nauthorization {{ users: [{users}] }}"));
        // The server is new, and the origin puts the roster back.
        crew.origin.kill_node();
        let is_back = |info: &Value| info["state"]["messages"] == 1;
        crew.origin.ok(&["up"]);
        eventually("the roster", || {
            server.request(&format!("$JS.API.STREAM.INFO.apiary_{realm}_log-roster"), "").filter(is_back)
        });

        let model = crate::crew::cast::playing(|_| Vec::new());
        eve.minds(&model, &["ash"]);
        eve.configure("login", "eve:secret");
        let login = eve.home.join("login");
        crew.origin.admit(&["--tier", "external"], &eve, &["--as", "eve", "--login", login.to_str().unwrap()]);
        eve.ok(&["pool", "lend", "ash"]);
        crew.origin.ok(&["spawn", "ash@eve", "--goal", "Look around.", "--name", "wild", "--worktree"]);
        crew.origin.ok(&["session", "wait", "wild"]);
        crew.origin.ok(&["mail", "send", "--wait", "operator@eve", "Thank you"]);
        assert_eq!(project(&eve).trouble, None);
        assert!(!server.log().contains("Violation"), "{}", server.log());

        let publish = |subject: String| format!("PUB {subject} 0\r\n");
        assert!(!is_denied(&server, &publish(format!("$JS.API.STREAM.INFO.apiary_{realm}_log-roster"))));
        for command in [
            "SUB _INBOX.> 1".into(),
            "SUB apiary.> 1".into(),
            publish(format!("$JS.API.STREAM.MSG.GET.apiary_{realm}_mail-nodes-ann")),
            publish(format!("$JS.API.CONSUMER.CREATE.apiary_{realm}_mail-mail-ann")),
            publish(format!("$JS.API.STREAM.PURGE.apiary_{realm}_mail-nodes-ann")),
            publish(format!("$JS.API.STREAM.UPDATE.apiary_{realm}_mail-nodes-eve")),
            publish(format!("apiary.{realm}.log-roster.entry")),
        ] {
            assert!(is_denied(&server, &command), "{command}");
        }
    }
}
