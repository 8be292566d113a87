//! Choosing the profile and the network of a new session.

use std::collections::BTreeSet;
use std::path::Path;

use apiary_config::network::Network;
use apiary_config::profile::Profile;
use apiary_protocol::Error;
use apiary_protocol::actions::Terms;
use apiary_session::Body;

use super::Call;

#[derive(Default)]
pub(super) struct Context {
    pub profile: Profile,
    pub network: Option<Network>,
    /// The networks to ask of the parent's grant.
    pub networks: Option<BTreeSet<String>>,
}

pub(super) async fn choose(_call: &Call<'_>, _terms: &Terms, _body: &Body, _cwd: &Path) -> Result<Context, Error> {
    Ok(Context::default())
}
