//! The time of a decision, and a simulation of what routing costs: `cargo bench -p apiary-router`.

mod simulation;

use std::hint::black_box;
use std::time::Instant;

use apiary_router::{Question, Run, Tally, decide};
use simulation::{MIXES, Outcome, Policy, candidate, simulate};

const SAMPLES: usize = 201;
const SEEDS: u64 = 20;
const TASKS: usize = 500;

fn main() {
    let met = |met| if met { "yes" } else { "no" };
    println!("| Work | Apiary | Peer or floor | Ratio | Target | Met |\n|---|---|---|---|---|---|");
    let millis = decision();
    println!("| A decision among 100 candidates | {millis:.2} ms | | | at most 1 ms | {} |", met(millis <= 1.0));
    for mix in &MIXES {
        let [router, strongest, cheapest] = [Policy::Router, Policy::Strongest, Policy::Cheapest].map(|policy| {
            let runs: Vec<_> = (0..SEEDS).map(|seed| simulate(mix, policy, TASKS, seed)).collect();
            let mean = |figure: fn(&Outcome) -> f64| runs.iter().map(figure).sum::<f64>() / SEEDS as f64;
            Outcome { cost: mean(|run| run.cost), accepted: mean(|run| run.accepted) }
        });
        let show = |outcome: &Outcome| format!("{:.2} at {:.1}%", outcome.cost, outcome.accepted * 100.0);
        let ratio = router.cost / strongest.cost;
        println!(
            "| Simulated: {} | {} | strongest {}; cheapest {} | {ratio:.2}x | at most {}x, within a point | {} |",
            mix.name.to_lowercase(),
            show(&router),
            show(&strongest),
            show(&cheapest),
            mix.target,
            met(ratio <= mix.target && router.accepted >= strongest.accepted - 0.01),
        );
    }
}

/// The median, in milliseconds. Every candidate passes every gate and has evidence, which is the most work.
fn decision() -> f64 {
    let candidates: Vec<_> = (0..100).map(|name| candidate(name, name as u8, 1.0 + name as f64)).collect();
    let tally = |name: u32| {
        let run = Run { runtime: "simulated".into(), model: Some(name.to_string()), effort: None };
        Tally { run, accepted: name * 100, rejected: 2000, tokens: 50_000 }
    };
    let question =
        Question { judged: true, candidates, evidence: (0..100).map(tally).collect(), ..Question::default() };
    let sample = |_| {
        let (question, start) = (question.clone(), Instant::now());
        assert_eq!(black_box(decide(question)).alternatives.len(), 99);
        start.elapsed()
    };
    let mut times: Vec<_> = (0..SAMPLES).map(sample).collect();
    times.sort();
    times[SAMPLES / 2].as_secs_f64() * 1000.0
}
