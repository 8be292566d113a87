//! The shell around the rules: it takes messages, stores what the rules decide, and then acts on it.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::time::Duration;

use apiary_config::engines::{self, Engine};
use apiary_os::Process;
use apiary_protocol::{Error, Id};
use apiary_runtime::{Actor, Context, Fault, Reply, Task};
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;

use crate::machine::{Down, Effect, Holder, Machine, Phase};
use crate::run::Run;
use crate::{Engines, status};

type Answer = Reply<Result<(), Error>>;
type Ctx = Context<Message>;

pub(crate) enum Message {
    Ensure {
        engine: String,
        holder: Process,
        reply: Answer,
    },
    Release {
        engine: String,
        pid: u32,
        reply: Answer,
    },
    Stop {
        engine: String,
        force: bool,
        reply: Answer,
    },
    Readiness(String, bool),
    Down(String, Down),
    Ended(Process),
    /// A claim has changed, or a deadline has come.
    Look,
}

pub(crate) struct Manager {
    engines: Engines,
    machine: Machine,
    stored: Machine,
    effects: Vec<Effect>,
    waiting: Vec<(String, Holder, Answer)>,
    /// The way to stop each server that runs.
    runs: HashMap<String, oneshot::Sender<()>>,
    watched: HashMap<Process, Task>,
    timer: Option<Task>,
    /// As the file had it for the last asker. To read it again might fail, which must not lift it.
    memory_limit: Option<u64>,
}

impl Manager {
    pub(crate) fn new(engines: Engines) -> Self {
        let (machine, stored, effects, waiting, runs, watched, timer, memory_limit) = Default::default();
        Self { engines, machine, stored, effects, waiting, runs, watched, timer, memory_limit }
    }

    fn ask(&mut self, name: &str, holder: Holder, expected: Option<&str>) -> Result<(), Error> {
        let file = engines::Engines::load(&self.engines.site.home).map_err(Error::usage)?;
        let engine = file.get(name).map_err(Error::usage)?;
        self.memory_limit = file.memory_limit;
        if let Some(expected) = expected.filter(|expected| *expected != engine.endpoint()) {
            return Err(Error::failed(format!("the engine {name} is no longer at {expected}"))
                .hint("give it that `port` in engines.toml, or spawn a new session"));
        }
        self.machine.ask(engine, holder, apiary_protocol::now(), &mut self.effects)
    }

    /// Makes the sessions' leases match their claims.
    fn follow_claims(&mut self) {
        let site = self.engines.site.clone();
        let claims = site.claims.watch().borrow().clone();
        self.machine.release(|_, holder| matches!(holder, Holder::Session(id) if !claims.contains_key(id)));
        let unanswered = claims.iter().filter(|(_, answer)| answer.is_none());
        for session in unanswered.filter_map(|(id, _)| site.directory.get(*id)) {
            let holder = Holder::Session(session.spec.id);
            let waits = self.machine.leases().any(|lease| lease.holder == holder && lease.granted_at.is_none());
            if let Some((name, endpoint)) = session.spec.engine().filter(|_| !waits)
                && let Err(error) = self.ask(name, holder, Some(endpoint))
            {
                self.answer_session(session.spec.id, Err(error));
            }
        }
    }

    fn answer_session(&self, session: Id, answer: Result<(), Error>) {
        self.engines.site.answer_claim(session, answer.map_err(|error| error.to_string()));
    }

    async fn finish(&mut self, ctx: &mut Ctx) {
        self.machine.advance(apiary_protocol::now(), || status::memory(self.memory_limit), &mut self.effects);
        if self.machine != self.stored {
            let record = serde_json::to_string(&self.machine).expect("the machine is plain data");
            // On a full disk engines must still drain. The next change stores this one too.
            match self.engines.site.store.write(move |tx| tx.set_engines(&record)).await {
                Ok(()) => self.stored = self.machine.clone(),
                Err(error) => tracing::warn!("cannot store the engines' leases: {}", error.message),
            }
        }
        self.engines.machine.send_replace(self.machine.clone());
        for effect in std::mem::take(&mut self.effects) {
            match effect {
                Effect::Start(engine) => self.run(engine, Phase::Cold, ctx),
                Effect::Stop(engine) => _ = self.runs.remove(&engine).map(|stop| stop.send(())),
                Effect::Answer { holder: Holder::Session(id), answer, .. } => self.answer_session(id, answer),
                Effect::Answer { engine, holder, answer } => {
                    let askers =
                        self.waiting.extract_if(.., |(name, asker, _)| (&*name, &*asker) == (&engine, &holder));
                    askers.for_each(|(.., reply)| reply.send(answer.clone()));
                }
            }
        }
        self.follow_processes(ctx);
        self.timer.take().inspect(|timer| timer.abort());
        self.timer = self.machine.deadline().map(|at| {
            ctx.spawn(async move {
                tokio::time::sleep(apiary_protocol::sleep_toward(at)).await;
                Message::Look
            })
        });
    }

    /// Watches each process that has a lease, and tells an asker whose lease was ended as it waited.
    fn follow_processes(&mut self, ctx: &mut Ctx) {
        let Self { machine, waiting, watched, .. } = self;
        let has_none = |(name, holder, _): &mut (String, Holder, Answer)| {
            machine.slots.get(name).is_none_or(|slot| slot.leases.iter().all(|lease| lease.holder != *holder))
        };
        for (name, _, reply) in waiting.extract_if(.., has_none) {
            reply.send(Err(Error::failed(format!("the lease ended before the engine {name} was ready"))));
        }
        let holds = |process: &Process| machine.leases().any(|lease| lease.holder == Holder::Process(process.clone()));
        watched.extract_if(|process, _| !holds(process)).for_each(|(_, task)| task.abort());
        for lease in machine.leases() {
            if let Holder::Process(process) = &lease.holder {
                watched.entry(process.clone()).or_insert_with(|| ctx.spawn(ended(process.clone())));
            }
        }
    }

    /// Follows a server from this phase on. A cold one is started first.
    fn run(&mut self, engine: Engine, from: Phase, ctx: &mut Ctx) {
        let (stop, stopped) = oneshot::channel();
        self.runs.insert(engine.name.clone(), stop);
        let run = Run { engines: self.engines.clone(), engine, actor: ctx.poster() };
        ctx.spawn(async move { Message::Down(run.engine.name.clone(), run.follow(from, stopped).await) });
    }
}

#[allow(deprecated, reason = "it is unsound only for a descriptor that is not owned, and its successor is unsafe")]
pub fn awaitable(descriptor: OwnedFd) -> std::io::Result<AsyncFd<File>> {
    AsyncFd::with_interest(descriptor.into(), tokio::io::Interest::READABLE)
}

pub(crate) async fn ended(process: Process) -> Message {
    loop {
        if let Ok(ended) = process.watch().and_then(awaitable)
            && ended.readable().await.is_ok()
        {
            return Message::Ended(process);
        }
        // The node is out of descriptors, which must not end a lease.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Actor for Manager {
    type Message = Message;

    async fn started(&mut self, ctx: &mut Ctx) -> Result<(), Fault> {
        let site = self.engines.site.clone();
        if let Some(record) = site.store.read(|tx| tx.engines()).await? {
            self.machine = serde_json::from_str(&record)?;
        }
        self.machine.restore(apiary_os::boot_id());
        self.stored = self.machine.clone();
        self.machine.release(|_, holder| matches!(holder, Holder::Process(process) if !process.is_alive()));
        let running: Vec<_> = self.machine.running().map(|(engine, phase)| (engine.clone(), phase)).collect();
        for (engine, phase) in running {
            if self.engines.session(&engine.name).is_some_and(|session| !session.view().stored().state.is_final()) {
                self.run(engine, phase, ctx);
            } else {
                // The node went down as this started or ended.
                let down = Down { crashed: true, how: "was cut short by a restart of the node".into() };
                self.machine.on_down(&engine.name, down, apiary_protocol::now(), &mut self.effects);
            }
        }
        let (mut claims, actor) = (site.claims.watch(), ctx.poster());
        ctx.spawn(async move {
            while claims.changed().await.is_ok() && actor.post(Message::Look).await.is_ok() {}
            Message::Look
        });
        self.handle(Message::Look, ctx).await
    }

    async fn handle(&mut self, message: Message, ctx: &mut Ctx) -> Result<(), Fault> {
        // First, so that no lease is overlooked, and none counts whose session has let go.
        self.follow_claims();
        let mut done = None;
        match message {
            Message::Ensure { engine, holder, reply } => {
                let holder = Holder::Process(holder);
                match self.ask(&engine, holder.clone(), None) {
                    Ok(()) => self.waiting.push((engine, holder, reply)),
                    Err(error) => reply.send(Err(error)),
                }
            }
            Message::Release { engine, pid, reply } => {
                self.machine
                    .release(|name, holder| name == engine && matches!(holder, Holder::Process(it) if it.pid == pid));
                done = Some((reply, Ok(())));
            }
            Message::Stop { engine, force, reply } => {
                done = Some((reply, self.machine.stop(&engine, force, &mut self.effects)));
            }
            Message::Readiness(engine, is_ready) => self.machine.on_readiness(&engine, is_ready),
            Message::Down(engine, down) => {
                self.runs.remove(&engine);
                self.machine.on_down(&engine, down, apiary_protocol::now(), &mut self.effects);
            }
            Message::Ended(process) => self.machine.release(|_, holder| *holder == Holder::Process(process.clone())),
            Message::Look => {}
        }
        self.finish(ctx).await;
        done.into_iter().for_each(|(reply, outcome)| reply.send(outcome));
        Ok(())
    }
}
