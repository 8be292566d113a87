//! A profile with its skills found. Each lies in the store, so a later edit changes no session that has it.

use std::path::Path;

use apiary_config::Home;
use apiary_config::profile::{Folder, Profile, Skill};

use crate::package::Package;
use crate::skillfile::MOST_SKILLS;
use crate::{Error, Lock, SKILLFILE, project_of, store};

/// It has the skills in its `skills/`, all of its own Skillfile, and those that it names. A name is looked up in the
/// home's lock file and only then in that of the project around `cwd`, which an agent can write.
pub fn profile(home: &Home, name: &str, cwd: &Path) -> Result<Profile, Error> {
    let Folder { name, dir, instructions, own_skills, named_skills, servers } = Folder::read(home, name)?;
    let invalid = |problem: String, hint: &str| Error::invalid(dir.display(), problem, hint);
    if own_skills.len() + named_skills.len() > MOST_SKILLS {
        return Err(invalid(format!("it has more than {MOST_SKILLS} skills"), "split the profile"));
    }

    let mut skills: Vec<Skill> = Vec::new();
    match Lock::read(&dir)? {
        Some(lock) => {
            for name in lock.names() {
                skills.extend(lock.installed(home, name)?.map(|installed| installed.skill));
            }
        }
        None if dir.join(SKILLFILE).exists() => {
            return Err(invalid("its Skillfile is not installed".into(), "run `keeper skills install` in that folder"));
        }
        None => {}
    }
    for folder in own_skills {
        let package = Package::of_folder(&folder)?;
        let skill = package.at(&store::put(home, &package)?, String::new()).skill;
        match skills.iter().find(|other| other.name.eq_ignore_ascii_case(&skill.name)) {
            None => skills.push(skill),
            Some(other) if *other == skill => {}
            Some(_) => return Err(invalid(format!("it has two skills named {}", skill.name), "remove one of them")),
        }
    }
    for wanted in named_skills {
        if !skills.iter().any(|skill| skill.name.eq_ignore_ascii_case(&wanted)) {
            let problem =
                format!("it names the skill {wanted:?}, which neither the home nor this project has installed");
            let hint = "add it to a Skillfile.json in either, and run `keeper skills install` there";
            skills.push(installed(home, &wanted, cwd)?.ok_or_else(|| invalid(problem, hint))?);
        }
    }
    Ok(Profile { name: Some(name), instructions, skills, servers })
}

fn installed(home: &Home, name: &str, cwd: &Path) -> Result<Option<Skill>, Error> {
    for project in [Some(home.root()), project_of(cwd)].into_iter().flatten() {
        if let Some(installed) = Lock::read(project)?.unwrap_or_default().installed(home, name)? {
            return Ok(Some(installed.skill));
        }
    }
    Ok(None)
}
