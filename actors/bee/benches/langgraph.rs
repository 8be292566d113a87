//! Bees beside LangGraph: `cargo bench -p apiary-bee --bench langgraph`, with `python3` on PATH.
//!
//! Each side adds one to a counter in 1,000 steps, or in 1,000 children. Samples alternate between the sides, each in a
//! fresh process that first warms up on 10, and the table gives medians. Journals lie under `target/`, on one disk.
//! LangGraph has its default durability, which lets a step begin while the last is being saved. Name pieces of work
//! after `--` to run only those.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use apiary_bee::{Action, Cell, Ctx, Decision, Fault, FileJournal, Outcome, Skep, Turn, all, json};
use schemars::JsonSchema;
use serde::Deserialize;

const SAMPLES: usize = 7;
const PEERS: [&str; 2] = ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0"];
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// A piece of work, its row's title and unit, and how many times as fast as LangGraph we mean to be. A sample gives
/// milliseconds for 1,000, which are microseconds for one.
const WORK: [(&str, &str, &str, f64); 3] = [
    ("step", "A step with a trivial mind, in memory", "µs", 50.0),
    ("journalled", "A journalled step", "µs", 3.0),
    ("fan", "Journalled fan-out of 1,000", "ms", 10.0),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let outcome = match arguments.as_slice() {
        [flag, work, folder] if flag == "--sample" => sample(work.clone(), folder.into()),
        chosen => table(chosen),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn table(chosen: &[String]) -> Result<(), Fault> {
    let (python, script) = (install()?, concat!(env!("CARGO_MANIFEST_DIR"), "/benches/langgraph_peer.py"));
    println!("| Work | Apiary | Peer or floor | Ratio | Target | Met |\n|---|---|---|---|---|---|");
    for (work, title, unit, least) in
        WORK.iter().filter(|row| chosen.is_empty() || chosen.iter().any(|name| name == row.0))
    {
        let (mut ours, mut theirs, mut floor) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..SAMPLES {
            let folder = tempfile::tempdir_in(SCRATCH)?;
            ours.push(
                output(Command::new(std::env::current_exe()?).args(["--sample", work]).arg(folder.path()))?.parse()?,
            );
            // With no variables, LangGraph's tracing cannot be switched on.
            theirs.push(output(Command::new(&python).env_clear().args([script, work]).arg(folder.path()))?.parse()?);
            if *work == "journalled" {
                floor.push(syncs(folder.path())?);
            }
        }
        let (ours, theirs) = (median(ours), median(theirs));
        let floor = if floor.is_empty() { String::new() } else { format!("; one sync {:.0} {unit}", median(floor)) };
        let (ratio, store) = (theirs / ours, if *work == "step" { "" } else { " on SQLite" });
        let (peer, met) =
            (format!("LangGraph{store} {theirs:.0} {unit}{floor}"), if ratio >= *least { "yes" } else { "no" });
        println!("| {title} | {ours:.1} {unit} | {peer} | {ratio:.2}x | at least {least}x | {met} |");
    }
    Ok(())
}

/// The Python of an environment that has the peers. Asking pip again for what is there costs a second.
fn install() -> Result<PathBuf, Fault> {
    let home = Path::new(SCRATCH).with_file_name("tools").join("langgraph");
    let python = home.join("bin/python");
    if !python.exists() {
        output(Command::new("python3").args(["-m", "venv"]).arg(&home))?;
    }
    output(Command::new(&python).args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]).args(PEERS))?;
    Ok(python)
}

fn output(command: &mut Command) -> Result<String, Fault> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The floor: 1,000 appends of a step's size, each synced.
fn syncs(folder: &Path) -> Result<f64, Fault> {
    let (mut file, began) = (std::fs::File::create(folder.join("floor"))?, Instant::now());
    (0..1000).try_for_each(|_| file.write_all(&[b'x'; 256]).and_then(|()| file.sync_data()))?;
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}

fn sample(work: String, folder: PathBuf) -> Result<(), Fault> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    let took = runtime.block_on(runtime.spawn(async move {
        milliseconds(&work, 10, &folder.join("warm")).await?;
        milliseconds(&work, 1000, &folder.join("timed")).await
    }))??;
    println!("{took}");
    Ok(())
}

/// One whole run, from its start to its comb.
async fn milliseconds(work: &str, size: u32, journal: &Path) -> Result<f64, Fault> {
    #[derive(Deserialize, JsonSchema)]
    struct Count {
        to: u32,
    }
    let fan = Action::new("fan", "Have children count.", move |(), ctx: Ctx<u32>| async move {
        let results = all((0..size).map(|_| ctx.spawn_here(0, "Say 1."))).await;
        ctx.set(results.into_iter().map(|result| Ok(result?.summary.parse::<u32>()?)).sum::<Result<u32, Fault>>()?)
    });
    let count = Action::new("count", "Count on.", async |Count { to }, ctx| ctx.set(to));
    let cell = Cell::new("tally", u32::to_string).does(count).does(fan);
    let fans = work == "fan";
    let mind = move |turn: &Turn| match turn.view.content.parse::<u32>().unwrap_or(size) {
        _ if !turn.view.ancestors.is_empty() => Decision::resolve(Outcome::Succeeded, "1"),
        total if total == size => Decision::resolve(Outcome::Succeeded, "Counted."),
        _ if fans => Decision::new("fan", ()),
        total => Decision::new("count", json!({ "to": total + 1 })),
    };
    let mut launch = Skep::new(mind).run("Count.").inside(&cell, 0).max_steps(size + 1).fan_out(size);
    if work != "step" {
        launch = launch.journal(FileJournal::open(journal)?);
    }
    let began = Instant::now();
    let comb = launch.await?;
    let took = began.elapsed();
    if comb.queen.state != size || comb.result.outcome != Outcome::Succeeded {
        return Err(format!("counted {}, not {size}: {:?}", comb.queen.state, comb.result).into());
    }
    Ok(took.as_secs_f64() * 1000.0)
}
