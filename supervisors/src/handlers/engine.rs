//! Engines, and the node as `/engines` sees it. A session leases its runtime's engine by running, and calls none of this.

use std::path::PathBuf;
use std::sync::Arc;

use apiary_config::engines;
use apiary_engine::{Host, Pending};
use apiary_os::Process;
use apiary_protocol::Error;
use apiary_protocol::actions::{
    Engine, EngineEnsure, EngineRelease, EngineState, EngineStatus, EngineStop, Run, Terms,
};
use apiary_protocol::wire::Origin;
use apiary_session::Entry;

use super::{Call, Handle, remove};
use crate::call::shortened;
use crate::host::ForHives;

/// The engine with this name, or else the only one.
fn one(call: &Call, name: Option<&str>) -> Result<Engine, Error> {
    let mut all = call.node.engines.status()?;
    let names = all.iter().map(|engine| engine.name.as_str()).collect::<Vec<_>>().join(", ");
    all.retain(|engine| name.is_none_or(|name| engine.name.eq_ignore_ascii_case(name)));
    let problem = match (all.pop(), name) {
        (Some(engine), _) if all.is_empty() => return Ok(engine),
        (Some(_), _) => "there are several engines".into(),
        (None, Some(name)) => format!("there is no engine {}", shortened(name)),
        (None, None) => "there is no engine".into(),
    };
    let hint = if names.is_empty() { "add one to engines.toml".into() } else { format!("name one of: {names}") };
    Err(Error::usage(problem).hint(hint))
}

/// Does something to one engine, by the name under which it runs, and gives its status after that.
async fn act<F>(call: &Call<'_>, name: Option<String>, change: impl FnOnce(String) -> F) -> Result<Engine, Error>
where
    F: Future<Output = Result<(), Error>>,
{
    let before = one(call, name.as_deref())?;
    let file = engines::Engines::load(&call.node.site.home).map_err(Error::usage)?;
    change(file.running_name(&before.name)).await?;
    // One that is no longer in the file is not listed once it is cold.
    let gone = Engine { state: EngineState::Cold, ready: false, ..before };
    Ok(one(call, Some(&gone.name)).unwrap_or(gone))
}

impl Handle for EngineStatus {
    async fn handle(self, call: &Call<'_>) -> Result<Vec<Engine>, Error> {
        match self.engine {
            Some(name) => Ok(vec![one(call, Some(&name))?]),
            None => call.node.engines.status(),
        }
    }
}

impl Handle for EngineEnsure {
    async fn handle(self, call: &Call<'_>) -> Result<Engine, Error> {
        call.may_start()?;
        let gone =
            || Error::usage(format!("there is no process {} to hold the lease", self.pid)).hint("give one with --pid");
        let holder = Process::of(self.pid).ok().filter(Process::is_alive).ok_or_else(gone)?;
        act(call, self.engine, |name| call.node.engines.ensure(name, holder)).await
    }
}

impl Handle for EngineRelease {
    async fn handle(self, call: &Call<'_>) -> Result<Engine, Error> {
        act(call, self.engine, |name| call.node.engines.release(name, self.pid)).await
    }
}

impl Handle for EngineStop {
    async fn handle(self, call: &Call<'_>) -> Result<Engine, Error> {
        act(call, self.engine, |name| call.node.engines.stop(name, self.force)).await
    }
}

impl Host for ForHives {
    fn start(&self, engine: &engines::Engine, name: String, cwd: PathBuf) -> Pending<Arc<Entry>> {
        // Many share it, so it gets nothing of whoever happened to ask first.
        let home = std::env::home_dir().map(|home| ("HOME".to_owned(), home.to_string_lossy().into_owned()));
        let origin =
            Origin { cwd: cwd.to_string_lossy().into(), env: home.into_iter().chain(engine.env.clone()).collect() };
        let terms = Terms { name: Some(name.clone()), keys: Some(Vec::new()), ..Terms::default() };
        let (node, run) = (self.node(), Run { runtime: None, argv: engine.argv.clone(), size: Some((200, 50)), terms });
        Box::pin(async move {
            let node = node?;
            let hands = node.post.hands();
            let call =
                Call { node: &node, caller: None, op: None, origin: Some(origin), hands: &hands, assignment: None };
            run.handle(&call).await?;
            call.named(&name)
        })
    }

    fn remove(&self, session: Arc<Entry>) -> Pending<()> {
        let node = self.node();
        Box::pin(async move { remove(&*node?, &session, None).await })
    }
}
