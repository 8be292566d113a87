//! Choosing the profile and the network of a new session. Neither gives it more than its parent could.

use std::collections::BTreeSet;
use std::path::Path;

use apiary_config::network::Network;
use apiary_config::profile::{self, Folder, Profile, Server};
use apiary_protocol::actions::Terms;
use apiary_protocol::{Error, keys};
use apiary_session::{Body, Environment, Spec};

use super::Call;

pub(super) struct Context {
    pub profile: Profile,
    pub network: Option<Network>,
    /// The networks to ask of the parent's grant.
    pub networks: Option<BTreeSet<String>>,
}

pub(super) async fn choose(call: &Call<'_>, terms: &Terms, body: &Body, cwd: &Path) -> Result<Context, Error> {
    let profile = profile(call, terms.profile.as_deref(), body, cwd).await?;
    Ok(Context { profile, network: None, networks: None })
}

async fn profile(call: &Call<'_>, asked: Option<&str>, body: &Body, cwd: &Path) -> Result<Profile, Error> {
    let home = call.node.site.home.clone();
    let is_default = |name: &String| name.eq_ignore_ascii_case(profile::DEFAULT);
    let name = match asked {
        Some(name) => name.to_owned(),
        None if body.is_headless() && Folder::names(&home).map_err(Error::usage)?.iter().any(is_default) => {
            profile::DEFAULT.into()
        }
        None => return Ok(Profile::default()),
    };
    let cwd = cwd.to_owned();
    let loaded = tokio::task::spawn_blocking(move || apiary_skills::profile(&home, &name, &cwd)).await;
    let mut profile = loaded.map_err(Error::failed)?.map_err(Error::usage)?;

    // A hive's choice of profile is the operator's.
    let parent = call.caller.as_ref().filter(|_| call.assignment.is_none()).map(|parent| &parent.spec);
    let (environment, name) = (call.environment(&[])?, profile.name.clone().unwrap_or_default());
    let check = |server: &Server| may_give(parent, &environment, &name, server);
    if asked.is_none() && parent.is_some() {
        // The parent asked for none of these, and can do nothing about one that it cannot give.
        profile.servers.retain(|server| check(server).is_ok());
    }
    profile.servers.iter().try_for_each(check)?;
    Ok(profile)
}

/// Instructions and skills are text, which a parent could put into a goal. A server is a program and some secrets: the
/// secrets must be the asker's, and a session that may not start programs gives only the servers that it has itself.
fn may_give(parent: Option<&Spec>, environment: &Environment, profile: &str, server: &Server) -> Result<(), Error> {
    let what = format!("the MCP server {} of the profile {profile}", server.name);
    if let Some(parent) = parent
        && !parent.grant.opens(&[keys::WRITE])
        && !parent.grant.withheld().iter().any(|key| key == keys::WRITE)
        && !parent.profile.servers.contains(server)
    {
        return Err(Error::refused(format!(
            "{} has neither the key write nor {what}, so it cannot give that",
            parent.name
        ))
        .hint("choose a profile without servers"));
    }
    match (server.variables().iter().find(|name| !environment.has(name)), parent) {
        (None, _) => Ok(()),
        (Some(name), None) => Err(Error::usage(format!("{what} needs the variable {name}, which is not set"))
            .hint(format!("export {name}, then try again"))),
        (Some(name), Some(parent)) => {
            Err(Error::refused(format!("{what} needs the variable {name}, which {} was not given", parent.name))
                .hint(format!("the operator gives it by starting the session with `--env {name}`")))
        }
    }
}
