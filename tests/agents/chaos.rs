//! Many sessions at work while the node is killed, its actors are restarted and its executable is replaced.

use std::io::{Read, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, thread};

use apiary_custody::Role;
use apiary_protocol::{Mail, MailState, State};
use apiary_rig::{asker, eventually, size};
use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use super::*;

const COUNTER: &str = "n=0; while :; do n=$((n + 1)); echo $n; sleep 0.2; done";
const READER: &str = "while keeper --json mail read --wait >> $APIARY_SESSION.mail; do :; done";

/// Each prompt starts a turn of several requests, so that most rounds find the agents in the middle of one.
fn script(request: &Request) -> Reply {
    let is_prompt = |entry: &Entry| matches!(entry, Entry::User(text) if text.contains("<prompt "));
    let since_prompt = request.conversation.iter().rev().take_while(|entry| !is_prompt(entry));
    let calls = since_prompt.filter(|entry| matches!(entry, Entry::ToolResult { .. })).count();
    if calls < 3 && !request.brings(DOORBELL) && !request.brings("Call mail_read again") {
        Reply::shell("sleep 0.4")
    } else {
        by_default(request)
    }
}

/// A new file in the place of the old, as an installer makes it.
fn install(rig: &Rig) {
    // By another process: a descriptor open for writing here could leak into a fork, and make the file busy.
    let draft = rig.keeper.with_extension("new");
    assert!(std::process::Command::new("cp").arg(env!("CARGO_BIN_EXE_keeper")).arg(&draft).status().unwrap().success());
    fs::rename(draft, &rig.keeper).unwrap();
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn nothing_is_lost_or_doubled_and_no_program_or_viewer_notices() {
    let (count, rounds, agent_count) = (size(16, 100), size(12, 50), size(2, 6));
    let model = Model::start(script);
    let mut rig = rig(&model);
    rig.configure("keeper.toml", "sleep_after = '1h'");
    rig.keeper = rig.scratch().join("keeper");
    install(&rig);

    let agents: Vec<_> =
        (0..agent_count).map(|n| rig.spawn(["claude", "codex"][n % 2], &format!("agent{n}"), &[]).name).collect();
    let readers: Vec<_> = (0..3).map(|n| rig.sh(&format!("reader{n}"), &[], READER).name).collect();
    rig.sh("watched", &[], "stty -echo; echo ready; exec cat");
    rig.sh("nest", &[], &format!("keeper run --detach --name counter-below -- sh -c '{COUNTER}'; exec cat"));
    rig.log_with("nest", "counter-below");
    (rig.sessions().len()..count).for_each(|n| drop(rig.sh(&format!("counter{n}"), &[], COUNTER)));
    agents.iter().for_each(|name| drop(rig.wait(name, State::Idle)));
    let pids = |sessions: &[Session]| {
        sessions.iter().map(|one| (one.pid.unwrap(), one.holder_pid.unwrap(), one.restarts)).collect::<Vec<_>>()
    };
    let before = rig.sessions();
    assert_eq!(before.len(), count);

    let mut viewer = Viewer::attach(&rig, "watched");
    viewer.echo("before");
    let untouched = viewer.seen.lock().unwrap().len();

    let (over, recipients) = (AtomicBool::new(false), [&agents[..], &readers[..]].concat());
    let (mut typed, mut mid_turn) = (String::new(), 0);
    let sent = thread::scope(|scope| {
        let mailer = scope.spawn(|| {
            let numbers = (0..).take_while(|_| !over.load(SeqCst));
            let send = |n: usize| {
                recipients.iter().for_each(|to| drop(rig.ok(&["mail", "send", to, &format!("<mail {n}>")])));
            };
            numbers.map(send).count()
        });
        let _stop_mailer = Raise(&over);
        let mut rng = fastrand::Rng::with_seed(7);
        for round in 0..rounds {
            agents.iter().for_each(|name| drop(rig.ok(&["session", "send", name, &format!("<prompt {round}>")])));
            let asked = model.requests().len();
            eventually("the agents to get on", || (model.requests().len() >= asked + agents.len()).then_some(()));
            mid_turn += rig.sessions().iter().filter(|session| session.state == State::Working).count();

            rig.kill_node();
            viewer.echo(&format!("round {round}"));
            typed += &format!("round {round}\r\n");
            let mut paths = vec!["/", "/", "/store", "/post", "/api", "/sessions", "/sessions", "/sessions/nest"];
            paths.extend(before.iter().take(agent_count).map(|session| &*session.path));
            let flags = if rng.bool() { &["restart", "--kill"][..] } else { &["restart"] };
            rig.ok(&[flags, &[paths[rng.usize(..paths.len())]]].concat());
            if round % 4 == 1 {
                let heart = rig.process(Role::Heart);
                install(&rig);
                rig.ok(&["up"]);
                assert!(!heart.is_alive(), "`up` replaces an older node");
            }
        }
        over.store(true, SeqCst);
        mailer.join().unwrap()
    });
    assert!(mid_turn >= rounds, "agents were in a turn only {mid_turn} times");
    assert_eq!(
        String::from_utf8_lossy(&viewer.seen.lock().unwrap()[untouched..]),
        typed,
        "the viewer saw something else"
    );

    let numbered = |kind: &str, count: usize| (0..count).map(|n| format!("<{kind} {n}>")).collect::<Vec<_>>();
    for name in &recipients {
        let mail = eventually("all mail to be read", || {
            Some(rig.mail(name)).filter(|all| all.iter().all(|mail| mail.state == MailState::Read))
        });
        assert_eq!(
            mail.into_iter().map(|mail| mail.text).collect::<Vec<_>>(),
            numbered("mail", sent),
            "stored for {name}"
        );
    }
    for name in &readers {
        let got = || {
            let pages = fs::read_to_string(rig.work.join(format!("{name}.mail"))).unwrap();
            let pages = serde_json::Deserializer::from_str(&pages).into_iter::<Vec<Mail>>();
            pages
                .map(|page| Some(page.ok()?.into_iter().map(|mail| mail.text).collect()))
                .collect::<Option<Vec<Vec<_>>>>()
        };
        assert_eq!(eventually("the reader's last page", got).concat(), numbered("mail", sent), "read by {name}");
    }
    for name in &agents {
        rig.wait(name, State::Idle);
        let last = model.requests().into_iter().rfind(|request| asker(request) == name).unwrap();
        let marks = |kind: &str| {
            let all: String = last.conversation.iter().map(Entry::text).collect();
            all.split(&format!("<{kind} "))
                .skip(1)
                .map(|rest| format!("<{kind} {}>", rest.split('>').next().unwrap()))
                .collect::<Vec<_>>()
        };
        assert_eq!(marks("prompt"), numbered("prompt", rounds), "prompts of {name}");
        assert_eq!(marks("mail"), numbered("mail", sent), "mail that reached the model of {name}");
    }
    let after = rig.sessions();
    assert_eq!(pids(&after), pids(&before));
    assert_usage_is_what_the_model_reported(&after, &model);
    for counter in after.iter().filter(|session| session.name.starts_with("counter")) {
        let log = rig.log(&counter.name);
        let lines: Vec<usize> =
            log[..log.rfind('\n').unwrap()].lines().map(|line| line.trim().parse().unwrap()).collect();
        assert!(lines.len() > 1 && lines.iter().copied().eq(1..=lines.len()), "{} has a gap", counter.name);
    }
    println!(
        "{count} sessions, {rounds} rounds, {mid_turn} agent turns hit, {} mail, {} model requests",
        sent * recipients.len(),
        model.requests().len()
    );
}

/// Sets the flag however its scope ends.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// A person's terminal, attached to a session that repeats each line.
struct Viewer {
    keys: Box<dyn Write + Send>,
    seen: Arc<Mutex<Vec<u8>>>,
}

impl Viewer {
    fn attach(rig: &Rig, name: &str) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: 24, cols: 80, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(&rig.keeper);
        command.args(["session", "attach", name]);
        command.env_clear();
        command.env("APIARY_HOME", &rig.home);
        command.cwd(&rig.work);
        let mut child = pty.slave.spawn_command(command).unwrap();
        let (mut screen, seen) = (pty.master.try_clone_reader().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let viewer = Self { keys: pty.master.take_writer().unwrap(), seen: seen.clone() };
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut bytes) {
                seen.lock().unwrap().extend(&bytes[..count]);
            }
            child.wait()
        });
        viewer.wait_for("ready");
        viewer
    }

    fn wait_for(&self, text: &str) {
        eventually(text, || String::from_utf8_lossy(&self.seen.lock().unwrap()).contains(text).then_some(()));
    }

    fn echo(&mut self, line: &str) {
        self.keys.write_all(format!("{line}\r").as_bytes()).unwrap();
        self.wait_for(&format!("{line}\r\n"));
    }
}
