//! A real model under llama.cpp. It is far too small for judgement, so this asks only that turns complete.

use apiary_protocol::What;

use super::*;

#[test]
#[ignore = "needs llama-server and pi: run tests/run"]
fn llama_server_starts_for_pi_survives_the_node_is_restarted_serves_a_mind_and_drains() {
    let mut rig = Rig::new(env!("CARGO_BIN_EXE_keeper"));
    rig.env.insert("PATH".into(), tools::path().into());
    // Pi asks for a long reply, so it is cut at the end of its first sentence.
    let argv = "--host {host} --port {port} --offline --no-ui --parallel 1 --threads 1 --temp 0 --repeat-penalty 1.2 -r ! -r ? -r .";
    let entry = format!(
        "[engines.smol]\nengine = 'llama-cpp'\nexecutable = {:?}\nmodel = {:?}\nargv = {:?}\nserved_model_id = 'smol'\n\
         knobs = {{ kv_context_size = 2048 }}\nlinger = '100ms'\nsupervision = {{ restart_delay_milliseconds = 0 }}",
        tools::program("llama-server"),
        tools::local_model(),
        Vec::from_iter(argv.split(' '))
    );
    rig.configure("engines.toml", &entry);
    let engine = "engine = { plugin = 'llama-cpp', name = 'smol' }";
    let mind = format!("[runtimes.mind]\nsystem = 'openai'\ndecisions = 'schema'\n{engine}");
    rig.configure("runtimes.toml", &format!("[runtimes.pi]\nsystem = 'pi'\n{engine}\n{mind}"));
    rig.configure("keeper.toml", &format!("max_steps = {}", apiary_rig::size(1, 4)));
    let server = || Process::of(rig.show("engine.smol").pid.unwrap()).unwrap();

    assert_eq!(status(&rig, "smol").state, EngineState::Cold);
    rig.spawn("pi", "pi", &["--keys", ""]);
    rig.wait("pi", State::Idle);
    let (first, serving) = (server(), status(&rig, "smol"));
    assert_eq!((serving.state, holders(&serving)), (EngineState::Serving, vec!["pi"]));

    rig.kill_node();
    assert_eq!((status(&rig, "smol"), server()), (serving, first.clone()));

    kill(&first);
    eventually("another server", || {
        rig.sessions().iter().find(|it| it.name == "engine.smol")?.pid.filter(|pid| *pid != first.pid)
    });
    reaches(&rig, "smol", EngineState::Serving);
    let second = server();

    rig.ok(&["session", "send", "pi", "Say hello."]);
    let log = rig.log_with("pi", "\nturn ");
    println!("{log}");
    assert!(log.contains("said: ") && log.contains("turn completed") && rig.show("pi").usage.output > 0, "{log}");

    let goal = r#"Reply with {"action":"resolve","outcome":"succeeded","summary":"hello"}"#;
    rig.spawn("mind", "mind", &["--keys", "read", "--goal", goal]);
    result(&rig, "mind");
    assert!(rig.events_of("mind").iter().any(|what| matches!(what, What::ToolCalled { .. })), "{}", rig.log("mind"));

    assert!(second.is_alive());
    rig.ok(&["session", "stop", "pi"]);
    reaches(&rig, "smol", EngineState::Cold);
    assert!(!second.is_alive());
}
