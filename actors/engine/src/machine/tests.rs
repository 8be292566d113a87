//! When engines start, make way and rest, in virtual time.

use std::collections::BTreeSet;

use apiary_config::engines::Supervision;

use super::*;

const LINGER: Millis = 1000;
const TOTAL: u64 = 10 << 20;

fn engine(name: &str, mebibytes: u64) -> Engine {
    Engine {
        name: name.into(),
        argv: Vec::new(),
        env: BTreeMap::new(),
        port: 1,
        model_id: "m".into(),
        memory: mebibytes << 20,
        startup_timeout: Duration::ZERO,
        linger: Duration::from_millis(LINGER),
        supervision: Supervision { max_restarts: 1, ..Supervision::default() },
    }
}

fn holder(pid: u32) -> Holder {
    Holder::Process(Process { boot: String::new(), pid, started: 0 })
}

#[derive(Default)]
struct Trial {
    machine: Machine,
    now: Millis,
}

impl Trial {
    fn step(&mut self, input: impl FnOnce(&mut Machine, Millis, &mut Vec<Effect>)) -> Vec<Effect> {
        let mut effects = Vec::new();
        input(&mut self.machine, self.now, &mut effects);
        self.machine.advance(self.now, || Memory { total: TOTAL, available: TOTAL }, &mut effects);
        effects
    }

    fn ask(&mut self, engine: &Engine, pid: u32) -> Vec<Effect> {
        self.step(|machine, now, effects| machine.ask(engine.clone(), holder(pid), now, effects).unwrap())
    }

    fn serve(&mut self, engine: &Engine, pid: u32) {
        assert_eq!(self.ask(engine, pid), [Effect::Start(engine.clone())]);
        self.step(|machine, _, _| machine.on_readiness(&engine.name, true));
    }

    fn crash(&mut self, name: &str) -> Vec<Effect> {
        self.step(|machine, now, effects| {
            machine.on_down(name, Down { crashed: true, how: "fell".into() }, now, effects)
        })
    }

    fn wait(&mut self, millis: Millis) -> Vec<Effect> {
        self.now += millis;
        self.step(|_, _, _| ())
    }
}

#[test]
fn a_clock_that_goes_back_does_not_add_its_jump_to_a_wait() {
    let (mut trial, a) = (Trial { now: 3 * apiary_protocol::DAY, ..Trial::default() }, engine("a", 6));
    let left_after_a_jump = |trial: &mut Trial| {
        trial.now -= apiary_protocol::DAY;
        trial.wait(0);
        trial.machine.deadline().unwrap() - trial.now
    };
    trial.serve(&a, 1);
    trial.crash("a");
    assert_eq!(left_after_a_jump(&mut trial), 1000);
    assert_eq!(trial.wait(1000), [Effect::Start(a.clone())]);
    trial.crash("a");
    assert_eq!(left_after_a_jump(&mut trial), QUARANTINE);
    trial.wait(QUARANTINE);
    trial.serve(&a, 1);
    trial.step(|machine, _, _| machine.release(|_, _| true));
    assert_eq!(left_after_a_jump(&mut trial), LINGER);
}

#[test]
fn a_lingering_engine_makes_way_and_a_busy_one_does_not() {
    let (mut trial, a, b) = (Trial::default(), engine("a", 6), engine("b", 6));
    trial.serve(&a, 1);
    let refused = trial.ask(&b, 2);
    assert!(
        matches!(&refused[..], [Effect::Answer { answer: Err(error), .. }] if error.message.contains("4 MiB beside a"))
    );

    trial.step(|machine, _, _| machine.release(|_, _| true));
    assert_eq!(trial.ask(&b, 2), [Effect::Stop("a".into())]);
    assert_eq!(trial.crash("a"), [Effect::Start(b)]);
}

#[test]
fn an_engine_that_is_loading_has_its_share_of_the_available_memory_set_aside() {
    let (mut trial, memory) = (Trial::default(), Memory { total: 100 << 20, available: 8 << 20 });
    trial.ask(&engine("a", 6), 1);
    assert!(trial.machine.admission(&engine("b", 6), memory).is_err());
    assert_eq!(trial.machine.admission(&engine("b", 2), memory), Ok(Vec::new()));
}

#[test]
fn a_quarantine_ends_with_one_try_for_the_next_asker() {
    let (mut trial, a) = (Trial::default(), engine("a", 1));
    trial.serve(&a, 1);
    trial.crash("a");
    assert_eq!(trial.wait(1000), [Effect::Start(a.clone())]);
    trial.crash("a");
    assert!(trial.machine.objection(&a, trial.now).unwrap().message.contains("quarantined for 30 s"));
    assert_eq!(trial.machine.objection(&engine("a", 2), trial.now), None, "an edit may be the cure");

    assert_eq!((trial.wait(QUARANTINE), trial.machine.deadline()), (Vec::new(), None));
    assert_eq!(trial.ask(&a, 2), [Effect::Start(a.clone())]);
    trial.crash("a");
    assert!(trial.machine.objection(&a, trial.now).is_some());
}

#[test]
fn after_a_reboot_no_lease_is_left_to_start_anything() {
    let mut trial = Trial::default();
    trial.serve(&engine("a", 1), 1);
    trial.crash("a");
    trial.now += QUARANTINE;
    assert_eq!(trial.step(|machine, _, _| machine.restore("another boot")), []);
    assert_eq!(trial.machine.slots["a"].phase, Phase::Cold);
}

#[test]
fn no_history_starts_an_engine_twice_drains_it_under_a_lease_overfills_memory_or_leaves_an_asker_waiting() {
    for seed in 0..300 {
        let (mut random, mut trial) = (fastrand::Rng::with_seed(seed), Trial::default());
        // What the shell and the askers know, from the effects alone.
        let mut live = BTreeMap::<String, Engine>::new();
        let (mut ready, mut stopping) = (BTreeSet::new(), BTreeSet::new());
        let mut asked = Vec::<(String, Holder, bool)>::new();
        for turn in 0..260 {
            let (name, who) = (["a", "b", "c"][random.usize(..3)], holder(random.u32(..3)));
            // In the end all goes well: no one asks, and each server does as it is told.
            let choice = if turn < 150 { random.u8(..10) } else { 10 };
            let mut forced = false;
            trial.now += random.u64(..LINGER) * if random.u8(..30) == 0 { 60 } else { 1 };
            let effects = trial.step(|machine, now, effects| match choice {
                0..3 if machine.ask(engine(name, random.u64(3..6)), who.clone(), now, effects).is_ok() => {
                    asked.retain(|(engine, holder, _)| (engine.as_str(), holder) != (name, &who));
                    asked.push((name.into(), who.clone(), false));
                }
                3 | 4 => {
                    machine.release(|_, holder| *holder == who);
                    asked.retain(|(_, holder, _)| *holder != who);
                }
                5 => {
                    forced = random.bool();
                    if machine.stop(name, forced, effects).is_ok() && forced {
                        asked.retain(|(engine, ..)| engine != name);
                    }
                }
                6 | 7 | 10 if live.contains_key(name) && !stopping.contains(name) => {
                    machine.on_readiness(name, true);
                    ready.insert(name.to_owned());
                }
                7 | 8 | 10 if live.remove(name).is_some() => {
                    _ = (ready.remove(name), stopping.remove(name));
                    machine.on_down(name, Down { crashed: random.u8(..4) > 0, how: "fell".into() }, now, effects);
                }
                9 => {
                    *machine = serde_json::from_str(&serde_json::to_string(machine).unwrap()).unwrap();
                    machine.restore("");
                    asked.retain(|(.., granted)| *granted);
                }
                _ => {}
            });
            for effect in effects {
                match effect {
                    Effect::Start(engine) => {
                        assert!(asked.iter().any(|(name, ..)| *name == engine.name), "seed {seed}: no one asked");
                        assert!(live.insert(engine.name.clone(), engine).is_none(), "seed {seed}: two starts");
                        assert!(live.values().map(|engine| engine.memory).sum::<u64>() <= TOTAL, "seed {seed}");
                    }
                    Effect::Stop(engine) => {
                        assert!(!asked.iter().any(|(name, _, granted)| *name == engine && *granted), "seed {seed}");
                        assert!(live.contains_key(&engine) && stopping.insert(engine), "seed {seed}");
                    }
                    Effect::Answer { engine, holder, answer } => {
                        let is_up = ready.contains(&engine) && !stopping.contains(&engine);
                        assert!(answer.is_err() || is_up, "seed {seed}: a lease on what is not ready");
                        asked.retain(|(name, asker, _)| (name, asker) != (&engine, &holder));
                        asked.extend(answer.is_ok().then_some((engine, holder, true)));
                    }
                }
            }
        }
        assert!(asked.iter().all(|(.., granted)| *granted), "seed {seed}: {asked:?}");
        assert!(live.keys().all(|engine| asked.iter().any(|(name, ..)| name == engine)), "seed {seed}: {live:?}");
    }
}
