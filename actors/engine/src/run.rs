//! One start of a server, to its end. A run gives its [`Down`] only once the session has ended.
//!
//! The port is polled until the server is ready. After that it is asked only seldom, to notice a hang.

use std::io::Read;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;
use std::time::Duration;

use apiary_config::engines::{Engine, HOST};
use apiary_os::Process;
use apiary_protocol::{Error, State};
use apiary_runtime::Poster;
use apiary_session::{Entry, Order, View};
use tokio::io::Interest;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::Engines;
use crate::actor::{Message, awaitable, ended};
use crate::machine::{Down, Phase};

const PROBE_EVERY: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a ready server is asked within its `hang_timeout`.
const CHECKS: u32 = 10;
const RETRY: Duration = Duration::from_secs(1);
/// The most that is read of a list of models, and of output at one time.
const PAGE: usize = 1 << 20;
const LAST_LINES: usize = 8;

pub(crate) struct Run {
    pub engines: Engines,
    pub engine: Engine,
    pub actor: Poster<Message>,
}

fn fault(how: String) -> Down {
    Down { crashed: true, how }
}

fn stopped(how: &str) -> Down {
    Down { crashed: false, how: how.into() }
}

/// It keeps no connection open, since some servers have only one.
fn client() -> reqwest::Result<reqwest::Client> {
    // It fails only if the program has chosen a provider already.
    #[allow(deprecated, reason = "reqwest needs a provider, though it will use no TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    client.redirect(reqwest::redirect::Policy::none()).build()
}

impl Run {
    pub(crate) async fn follow(&self, from: Phase, stop: oneshot::Receiver<()>) -> Down {
        let session = match self.engines.session(&self.engine.name).filter(|_| from != Phase::Cold) {
            Some(session) => session,
            None => match self.launch().await {
                Ok(session) => session,
                Err(error) => return stopped(&format!("cannot be started: {error}")),
            },
        };
        let stop = async {
            // The sender is also dropped as the actor restarts, which must not end the server.
            if from != Phase::Draining && stop.await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        let mut down = tokio::select! {
            biased;
            () = stop => stopped("was stopped"),
            down = self.watch(&session, from) => down,
            words = self.fatal_output(&session) => fault(format!("printed {words:?}")),
        };
        self.tell(false).await;
        end(&session).await;
        if down.crashed {
            down.how += &self.last_words(&session).await;
        }
        down
    }

    async fn tell(&self, is_ready: bool) {
        // It fails only as this run is aborted.
        let _ = self.actor.post(Message::Readiness(self.engine.name.clone(), is_ready)).await;
    }

    fn port_is_taken(&self) -> String {
        format!(
            "something else holds its port, {}\nhint: end that, or give it a `port` in engines.toml",
            self.engine.port
        )
    }

    async fn launch(&self) -> Result<Arc<Entry>, Error> {
        let (engines, engine) = (&self.engines, &self.engine);
        if let Some(last) = engines.session(&engine.name) {
            end(&last).await;
            engines.host.remove(last).await?;
        }
        std::net::TcpListener::bind((HOST, engine.port)).map_err(|error| match error.kind() {
            std::io::ErrorKind::AddrInUse => Error::failed(self.port_is_taken()),
            _ => Error::failed(format!("cannot use its port, {}: {error}", engine.port)),
        })?;
        let folder = engines.folder();
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(Error::failed)?;
        engines.host.start(engine, crate::session_name(&engine.name), folder).await
    }

    /// How its program has ended, if it has and is not about to be started again by `keeper session restart`.
    fn ending(&self, view: &View) -> Option<Down> {
        let session = view.stored();
        if view.removed || view.gave_up.is_some() {
            return Some(stopped("lost its session"));
        }
        match session.state {
            _ if view.adopting || session.pid.is_some() => None,
            _ if self.engines.site.custody.latch().is_some() => Some(stopped("was ended by the emergency stop")),
            State::Failed => Some(fault(format!("failed: {}", session.reason.as_deref().unwrap_or_default()))),
            State::Exited => Some(match &session.reason {
                Some(reason) => stopped(&format!("was {reason}")),
                None => fault(format!("exited with status {}", session.exit_code.unwrap_or_default())),
            }),
            State::Parked => Some(stopped("was parked")),
            _ => view.held.then(|| stopped("went down with the machine")),
        }
    }

    async fn watch(&self, session: &Entry, from: Phase) -> Down {
        let client = match client() {
            Ok(client) => client,
            Err(error) => return stopped(&format!("cannot be asked for its models: {error}")),
        };
        let mut is_ready = matches!(from, Phase::Serving | Phase::Lingering { .. });
        loop {
            session.until(|view| !view.adopting && (view.stored().pid.is_some() || self.ending(view).is_some())).await;
            let (pid, ending) = (session.view().stored().pid, self.ending(&session.view()));
            if let Some(down) = ending {
                return down;
            }
            let changed = || session.until(|view| view.stored().pid != pid);
            if !is_ready {
                let patience = self.engine.startup_timeout;
                tokio::select! {
                    () = changed() => continue,
                    listed = timeout(patience, self.listed(session, &client)) => match listed {
                        Ok(Ok(())) => self.tell(true).await,
                        Ok(Err(down)) => return down,
                        Err(_) => return fault(format!("did not list {} within {patience:?}", self.engine.model_id)),
                    },
                }
            }
            tokio::select! {
                () = changed() => {}
                down = self.hang(session, &client) => return down,
            }
            is_ready = false;
            self.tell(false).await;
        }
    }

    /// Waits until the session's own server lists the model.
    async fn listed(&self, session: &Entry, client: &reqwest::Client) -> Result<(), Down> {
        let is_listed = || async { timeout(PROBE_TIMEOUT, self.probe(client)).await == Ok(Some(true)) };
        loop {
            while !is_listed().await {
                sleep(PROBE_EVERY).await;
            }
            let holder = session.view().stored().holder_pid.and_then(|pid| Process::of(pid).ok());
            if holder.is_some_and(|holder| holder.listens_on(self.engine.port)) {
                return Ok(());
            }
            // Or its own has died since it answered, which is a crash.
            if is_listed().await {
                return Err(stopped(&format!("cannot serve: {}", self.port_is_taken())));
            }
        }
    }

    /// Waits until a server that was ready has gone too long without listing the model.
    async fn hang(&self, session: &Entry, client: &reqwest::Client) -> Down {
        let Some(patience) = self.engine.supervision.hang_timeout else { return std::future::pending().await };
        loop {
            sleep(patience / CHECKS).await;
            // One request waits as long as it takes, so that none pile up before a server that is only busy.
            let answers = async {
                while self.probe(client).await != Some(true) {
                    sleep(patience / CHECKS).await;
                }
            };
            let is_frozen =
                || session.view().stored().state == State::Paused || self.engines.site.custody.latch().is_some();
            if timeout(patience, answers).await.is_err() && !is_frozen() {
                return fault(format!("hung: it did not list {} for {patience:?}", self.engine.model_id));
            }
        }
    }

    async fn probe(&self, client: &reqwest::Client) -> Option<bool> {
        let request = client.get(format!("{}/models", self.engine.endpoint()));
        let (mut response, mut body) = (request.send().await.ok()?.error_for_status().ok()?, Vec::new());
        while let Some(chunk) = response.chunk().await.ok()?.filter(|_| body.len() < PAGE) {
            body.extend_from_slice(&chunk);
        }
        let list: serde_json::Value = serde_json::from_slice(&body).ok()?;
        Some(list["data"].as_array()?.iter().any(|model| model["id"] == *self.engine.model_id))
    }

    /// Reads on from an offset, and moves it.
    fn output(&self, session: &Entry, from: &mut u64) -> Option<Vec<u8>> {
        let chunk =
            apiary_holder::read_spool(&self.engines.site.custody, &session.spec.id.to_string(), *from, PAGE).ok()?;
        *from = chunk.offset + chunk.bytes.len() as u64;
        Some(chunk.bytes).filter(|bytes| !bytes.is_empty())
    }

    /// Waits until the server prints one of the texts that mean its end.
    async fn fatal_output(&self, session: &Entry) -> &str {
        let fatal = &self.engine.supervision.fatal;
        let Some(longest) = fatal.iter().map(String::len).max() else { return std::future::pending().await };
        let spool = self.engines.site.custody.session_dir(&session.spec.id.to_string()).join("spool");
        let _ = std::fs::DirBuilder::new().mode(0o700).create(&spool);
        let writes = apiary_os::writes_in(&spool).and_then(awaitable);
        let (mut from, mut unread) = (0, Vec::new());
        loop {
            while let Some(bytes) = self.output(session, &mut from) {
                unread.extend(bytes);
                let text = String::from_utf8_lossy(&unread);
                if let Some(words) = fatal.iter().find(|words| text.contains(words.as_str())) {
                    return words;
                }
                unread.drain(..unread.len().saturating_sub(longest));
                tokio::task::yield_now().await;
            }
            match &writes {
                Ok(writes) => _ = writes.async_io(Interest::READABLE, |mut events| events.read(&mut [0; 4096])).await,
                // The user has no inotify instance left.
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// Each on a new line.
    async fn last_words(&self, session: &Entry) -> String {
        let (custody, id) = (&self.engines.site.custody, session.spec.id.to_string());
        if let Some(holder) = custody.holder(&id) {
            // It leaves the screen on disk as it ends.
            let _ = timeout(PROBE_TIMEOUT, ended(holder.process)).await;
        }
        let screen = apiary_holder::last_screen(custody, &id).unwrap_or_default();
        let lines: Vec<_> = screen.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].iter().flat_map(|line| ["\n", line]).collect()
    }
}

/// Ends the session for good, so that neither `keeper resume` nor `keeper up` starts it.
async fn end(session: &Entry) {
    let stop = || Order::Stop { by: "/engines".into(), tell_parent: false };
    let is_beyond_reach = || session.view().removed || session.view().gave_up.is_some();
    while !is_beyond_reach() && session.order(stop(), None).await.is_err() {
        sleep(RETRY).await;
    }
    session.until(|view| view.wanted || view.stored().state.is_final()).await;
}
