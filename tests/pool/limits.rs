//! What may wait for one job on either side, and the size of a bundle: each at its edge, and one past it.

use std::fs;
use std::path::Path;

use apiary_custody::Role;
use apiary_harness::{Command, Event};
use apiary_os::{Process, Signal};
use apiary_pool::blob;
use apiary_pool::calls::News;
use apiary_pool::wire::{Blob, Order, Place, Report, Ticket, ToExecutor};
use apiary_protocol::actions::PoolStatus;
use apiary_protocol::{Id, State};
use apiary_rig::{Rig, eventually, quoted, write_script};
use apiary_transport::{ENTRY, Parcel};
use rusqlite::Connection;
use scripted_model::{Model, Reply};
use serde_json::json;

use crate::admission::logged;
use crate::crew::cast::{playing, sh};
use crate::crew::{Crew, ORIGIN, has, rig};
use crate::forged::{batch, fill, frames, post, post_to};

fn database(rig: &Rig) -> Connection {
    Connection::open(rig.home.join("state/apiary.db")).unwrap()
}

fn number(rig: &Rig, query: &str) -> usize {
    database(rig).query_row(&format!("SELECT {query}"), [], |row| row.get::<_, u32>(0)).unwrap() as usize
}

#[track_caller]
fn reaches(rig: &Rig, query: &str, wanted: usize) {
    eventually(&format!("{query} to be {wanted}"), || (number(rig, query) == wanted).then_some(()));
}

#[track_caller]
fn tells(rig: &Rig, words: &str) {
    eventually(words, || rig.events().iter().any(|event| event.what.to_string().contains(words)).then_some(()));
}

fn crew() -> Crew {
    let crew = Crew::new();
    crew.origin.configure("keeper.toml", "lease_time = '1h'\n");
    crew
}

fn idle_model() -> Model {
    Model::start(|_| Reply::tool("wait", json!({})))
}

/// Idle bees on an executor that is then killed, so that the test can speak for it.
fn stranded<const N: usize>(names: [&str; N]) -> (Crew, Rig, [Ticket; N]) {
    let (crew, model) = (crew(), idle_model());
    let (ann, bob) = (&crew.origin, crew.executor("bob", &model, &["ash"], &[]));
    let tickets = names.map(|name| Ticket { job: ann.spawn("ash@bob", name, &[]).id, term: 1 });
    names.iter().for_each(|name| drop(ann.wait(name, State::Idle)));
    [ann, &bob].into_iter().for_each(|rig| reaches(rig, "count(*) FROM pool_frames", 0));
    bob.kill_everything();
    (crew, bob, tickets)
}

fn is_held(origin: &Rig, name: &str) -> bool {
    origin.json::<PoolStatus>(&["pool"]).jobs.iter().any(|job| job.name == name && job.term == 1)
}

#[test]
fn a_job_is_lost_once_over_ten_thousand_reports_or_32_mib_wait_for_its_stand_in() {
    let (crew, bob, [many, long]) = stranded(["many", "long"]);
    let (ann, report) = (&crew.origin, || Report::Event(Event::TurnStarted));
    for session in ann.sessions() {
        let program = Process::of(session.pid.unwrap()).unwrap();
        program.descendants().iter().chain([&program]).for_each(|it| it.signal(Signal::STOP).unwrap());
    }
    let kept = |what: &str, ticket: Ticket| format!("{what} FROM pool_news WHERE job = '{}'", ticket.job);
    let (count, bytes) = (kept("count(*)", many), kept("sum(octet_length(news))", long));

    // So many bytes would take long to sign.
    let room = (32 << 20) - number(ann, &bytes) - json!(News::Report(report())).to_string().len();
    let filler = "INSERT INTO pool_news (job, news) VALUES (?, printf('%*s', ?, ''))";
    database(ann).execute(filler, (long.job.to_string(), room as u32)).unwrap();
    let reports = vec![report(); 10_000 - number(ann, &count)];
    post(&crew, reports.chunks(2500).map(|some| frames(&bob, "bob", many, some.to_vec())));
    post(&crew, [frames(&bob, "bob", long, [report()])]);

    for (name, ticket, query, limit) in [("many", many, count, 10_000), ("long", long, bytes, 32 << 20)] {
        reaches(ann, &query, limit);
        assert!(is_held(ann, name));
        post(&crew, [frames(&bob, "bob", ticket, [report()])]);
        logged(ann, &["refused bob", "flood", name]);
        assert!(!is_held(ann, name));
        assert_eq!(number(ann, &kept("count(*)", ticket)), 1, "only the news of its loss is left");
    }
}

#[test]
fn a_job_is_lost_once_over_a_thousand_orders_wait_for_its_executor() {
    let (crew, bob, [ticket]) = stranded(["bee"]);
    let (ann, orders) = (&crew.origin, format!("count(*) FROM pool_frames WHERE tag = '{} 1'", ticket.job));
    // The reply to each is an order.
    let call = |id: usize| Report::Call { id: id.to_string(), tool: "none".into(), args: json!({}) };
    post(&crew, [frames(&bob, "bob", ticket, (0..900).map(call))]);
    reaches(ann, &format!("{orders} AND frame GLOB '*\"Err\"*'"), 900);
    // The bee's own last call may have been answered too.
    post(&crew, [frames(&bob, "bob", ticket, (number(ann, &orders)..1000).map(call))]);
    reaches(ann, &orders, 1000);
    assert!(is_held(ann, "bee"));
    post(&crew, [frames(&bob, "bob", ticket, [call(1000)])]);
    tells(ann, "term 1 is lost: bob takes nothing that is sent to it");
    assert_eq!(number(ann, &orders), 1, "only the order to end is left");
}

#[test]
fn a_bundle_of_64_mib_is_fetched_and_one_of_a_byte_more_is_not() {
    let (crew, bob, [edge, past]) = stranded(["edge", "past"]);
    let (bytes, id) = (vec![b'\n'; 64 << 20], Id::fresh());
    let chunks = bytes.chunks(ENTRY).map(|chunk| Parcel { label: "entry".into(), bytes: chunk.into() });
    fill(&crew, &format!("blob-{}-1-{id}", edge.job), chunks.collect());
    let tree = Blob { digest: blob::digest(&bytes), size: 64 << 20, place: Place::Log(id) };
    let larger = Blob { size: tree.size + 1, ..tree.clone() };
    post(&crew, [(edge, tree), (past, larger)].map(|(ticket, it)| frames(&bob, "bob", ticket, [Report::Tree(it)])));
    crew.origin.log_with("past", "the bundle has 67108865 bytes, and at most 67108864 go to another machine");
    // It has come whole as far as git's reader.
    crew.origin.log_with("edge", "the bundle is refused: it is none of Apiary's");
    assert_eq!(crew.origin.git(&["status", "--porcelain"]).trim(), "");
}

#[test]
fn a_job_is_given_up_once_over_8_mib_of_orders_wait_for_it() {
    let (crew, model, mut bob) = (crew(), idle_model(), rig());
    bob.minds(&model, &["ash"]);
    // Its git waits, so the job's first order is not done with, and no later one is begun.
    let (git, go) = (bob.scratch().join("git"), bob.scratch().join("go"));
    let wait = format!("until [ -e {} ] || [ ! -e \"$0\" ]; do sleep 0.05; done", quoted(&go));
    write_script(&git, &format!("#!/bin/sh\n{wait}\nPATH=${{PATH#*:}} exec git \"$@\"\n"));
    let path = format!("{}:{}", bob.scratch().display(), bob.env["PATH"].to_str().unwrap());
    bob.env.insert("PATH".into(), path.into());
    let (ann, bob) = (&crew.origin, crew.enlist(bob, "bob", &[], &["ash"]));
    let ticket = Ticket { job: ann.spawn("ash@bob", "bee", &[]).id, term: 1 };
    reaches(&bob, "count(*) FROM lent_frames WHERE inbound", 1);

    let prompt = |bytes: usize| Order::Command(Command::Prompt { id: Id::fresh().0, text: "x".repeat(bytes) });
    let send = |order| post_to(&crew, "bob", [batch(ann, ORIGIN, "bob", [ToExecutor::Job(ticket, order)])]);
    let (waiting, around) =
        ("sum(octet_length(frame)) FROM lent_frames WHERE inbound", json!(prompt(0)).to_string().len());
    let mut bytes = number(&bob, waiting);
    while bytes < 8 << 20 {
        let more = ((8 << 20) - bytes).min(380 << 10);
        send(prompt(more - around));
        bytes += more;
        reaches(&bob, waiting, bytes);
    }
    assert_eq!(number(&bob, "count(*) FROM events WHERE what GLOB '*gave up*'"), 0);
    send(Order::Command(Command::Interrupt));
    tells(&bob, "over 8 MiB of orders waited for it");
    fs::write(go, "").unwrap();
    tells(ann, "over 8 MiB of orders waited for it");
    reaches(&bob, "count(*) FROM lent_frames", 0);
}

#[test]
fn a_job_may_have_256_calls_open_and_the_next_is_refused_while_those_go_on() {
    const CALLS: &str = r#"import os, select, socket, sys, time
open("waits", "w").close()
while not os.path.exists("go"): time.sleep(0.02)
def call():
    node = socket.socket(socket.AF_UNIX); node.connect(sys.argv[1]); lines = node.makefile(); lines.readline()
    node.sendall(b'{"protocol": 1, "action": "none", "args": {}}\n')
    return lines
def keep(name, text): open("draft", "w").write(text); os.rename("draft", name)
calls = [call() for _ in range(257)]
first = select.select(calls, [], [])[0][0]
keep("first", first.readline())
keep("rest", "".join(other.readline() for other in calls if other is not first))
"#;
    let (crew, model) = (crew(), playing(|turn| vec![sh(turn.goal)]));
    let (ann, bob) = (&crew.origin, crew.executor("bob", &model, &["ash"], &[]));
    ann.write("calls.py", CALLS);
    ann.spawn("ash@bob", "bee", &["--goal", &format!("python3 -I calls.py {}", quoted(bob.custody().socket()))]);
    let folder = eventually("the job", || {
        bob.sessions().into_iter().map(|job| job.cwd).find(|cwd| Path::new(cwd).join("waits").exists())
    });
    let (node, folder) = (ann.process(Role::Node), Path::new(&folder));
    let open = "count(*) FROM lent_calls WHERE reply IS NULL";
    reaches(&bob, open, 0);
    node.signal(Signal::STOP).unwrap();
    fs::write(folder.join("go"), "").unwrap();
    let first = eventually("a refusal", || fs::read_to_string(folder.join("first")).ok());
    has(&first, "256 calls wait for the job's origin, which is the limit");
    has(&first, "try again");
    assert_eq!(number(&bob, open), 256);
    assert!(!fs::read_to_string(bob.home.join("state/node.log")).unwrap().contains("a write failed"));

    node.signal(Signal::CONT).unwrap();
    ann.wait("bee", State::Exited);
    let rest = fs::read_to_string(ann.work.join("rest")).unwrap();
    let is_the_origins = |reply: &&str| reply.contains("has no tool") || reply.contains("64 calls are under way");
    assert_eq!(rest.lines().filter(is_the_origins).count(), 256, "{rest}");
}
