//! What holds of every policy.

use std::path::{Path, PathBuf};

use apiary_config::project::Allowed;

use crate::{Access, Facts, policy};

#[rustfmt::skip]
const PLACES: [&str; 12] = [
    "/", "/u", "/u/p", "/u/p/sub", "/u/.ssh", "/u/.cache", "/u/p/h", "/u/p/h/state", "/tmp", "/tmp/p", "/run/user/1", "/opt",
];

#[test]
fn no_directory_or_allowance_opens_the_home_and_a_scout_can_write_nothing() {
    let (mut random, mut made) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let mut place = || PathBuf::from(PLACES[random.usize(..PLACES.len())]);
        let (cwd, allowed) =
            (place(), Allowed { read: [place()].into(), write: [place()].into(), ..Allowed::default() });
        let facts = Facts {
            cwd: &cwd,
            origin: &cwd,
            write: random.bool(),
            checkout: None,
            home: Path::new("/u/p/h"),
            in_home: Vec::new(),
            programs: Vec::new(),
            logins: Vec::new(),
            harness: Vec::new(),
            allowed: &allowed,
            variables: &[("HOME".into(), "/u".into())].into(),
            users_home: None,
            is_root: false,
            has_account: false,
            real: &|path, _| path.into(),
        };
        let Ok(policy) = policy(&facts) else { continue };
        let at = |path: &str| policy.rules.at(Path::new(path)).1.clone();
        assert_eq!(at("/u/p/h/state/apiary.db"), Access::Empty, "{policy:?}");
        assert!(facts.write || !policy.rules.0.values().any(Access::writes), "{policy:?}");
        let names_it = allowed.read.union(&allowed.write).any(|path| path == "/u/.ssh");
        assert_eq!(at("/u/.ssh/id").shows(), names_it, "{policy:?}");
        made += 1;
    }
    assert!(made > 50);
}
