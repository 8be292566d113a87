//! A cell and a mind of your own: a queen sends a bee to find a number.

use apiary_bee::{Action, Cell, Ctx, Decision, Fault, Outcome, Skep, Turn, json};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Guess {
    number: u32,
}

/// The state is the range that is left. The secret is the run's context, which no mind sees.
async fn guess(Guess { number }: Guess, ctx: Ctx<(u32, u32)>) -> Result<(), Fault> {
    let (secret, (low, high)) = (*ctx.context::<u32>().ok_or("there is no secret")?, *ctx.state());
    match number.cmp(&secret) {
        std::cmp::Ordering::Less => ctx.set((number + 1, high)),
        std::cmp::Ordering::Greater => ctx.set((low, number - 1)),
        std::cmp::Ordering::Equal => ctx.resolve(Outcome::Succeeded, format!("It is {number}.")),
    }
}

/// The queen dispatches and then reports. Her child halves the range that its cell shows.
fn mind(turn: &Turn) -> Decision {
    match (&*turn.view.cell, turn.view.children.first()) {
        ("range", _) => {
            let ends = turn.view.content.split(' ').filter_map(|word| word.parse::<u32>().ok());
            Decision::new("guess", json!({ "number": ends.sum::<u32>() / 2 }))
        }
        (_, None) => Decision::new("dispatch", json!({ "cell": "range", "goal": "Find the number." })),
        (_, Some(child)) => Decision::resolve(child.result.outcome, &child.result.summary),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Fault> {
    let range = Cell::new("range", |(low, high)| format!("from {low} to {high}"))
        .does(Action::new("guess", "Try a number.", guess).locks(["read"]));

    let comb = Skep::new(mind).cell(&range, (1, 100)).run("Which number is it?").context(42_u32).await?;

    println!("{} ({} decisions)", comb.result.summary, comb.decisions);
    Ok(())
}
