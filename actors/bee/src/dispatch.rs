//! The actions by which a mind spawns children, one or several, and the cell in which a queen starts by default.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cell::Room;
use crate::{Action, Cell, Ctx, Fault, Spawn, State, all};

/// The bee type of a child for which none is named.
pub(crate) const SCOUT: &str = "scout";
/// How many children one decision may ask for.
const AT_ONCE: usize = 1000;

impl<S: State, I> Cell<S, I> {
    /// Offers `dispatch`, whose arguments are one `T`, and `dispatch_all`, which takes a list of them as `tasks` and
    /// runs them in parallel. `child` makes each into a spawn and does nothing else. A bee that may have no children
    /// sees neither.
    pub fn dispatches<T>(self, child: impl Fn(T, &Ctx<S>) -> Result<Spawn, Fault> + Send + Sync + 'static) -> Self
    where
        T: DeserializeOwned + JsonSchema + Send + 'static,
    {
        #[derive(Deserialize, JsonSchema)]
        struct Several<T> {
            tasks: Vec<T>,
        }
        let child = Arc::new(child);
        let send = move |tasks: Vec<T>, ctx: Ctx<S>| {
            let children: Result<Vec<_>, Fault> = match tasks.len() {
                1..=AT_ONCE => tasks.into_iter().map(|task| child(task, &ctx)).collect(),
                _ => Err(format!("give between 1 and {AT_ONCE} tasks").into()),
            };
            async move {
                let results = all(children?).await;
                let refused = results
                    .iter()
                    .zip(1..)
                    .filter_map(|(result, n)| Some(format!("task {n}: {}", result.as_ref().err()?)));
                match refused.collect::<Vec<_>>().join("; ") {
                    refused if refused.is_empty() => {
                        ctx.done(format!("{} dispatched and back: see the child results.", results.len()))
                    }
                    refused => Err(refused.into()),
                }
            }
        };
        let several = send.clone();
        let one =
            Action::new("dispatch", "Send a child, and wait for its result.", move |task, ctx| send(vec![task], ctx));
        let several = Action::new(
            "dispatch_all",
            "Send several children at once, and wait for all.",
            move |Several { tasks }, ctx| several(tasks, ctx),
        );
        self.does(one.repeatable().spawning()).does(several.repeatable().spawning())
    }
}

/// A cell to which the queen can send bees.
#[derive(Clone)]
pub(crate) struct Door {
    pub(crate) room: Arc<dyn Room>,
    pub(crate) input: Result<Value, String>,
    pub(crate) bee_type: String,
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    /// The name of one of the cells.
    cell: String,
    /// All that the child needs to know: it sees nothing else of your work.
    goal: String,
    /// A bee type.
    r#as: Option<String>,
}

/// The cell that lists `doors`.
pub(crate) fn entry(doors: Vec<Door>, bee_types: &[&str]) -> Cell<()> {
    let line = |Door { room, bee_type, .. }: &Door| format!("- {} (as {bee_type}) {}\n", room.name(), room.describe());
    let content = format!("Cells:\n{}Bee types: {}", doors.iter().map(line).collect::<String>(), bee_types.join(", "));
    Cell::new("entry", move |()| content.clone()).dispatches(move |task: Task, ctx| {
        let door = doors.iter().find(|door| **door.room.name() == task.cell);
        let door = door.ok_or_else(|| format!("there is no cell `{}`; choose one that is listed", task.cell))?;
        let child = ctx.spawn_in(door.room.clone(), door.input.clone()?, task.goal);
        Ok(child.bee_type(task.r#as.unwrap_or_else(|| door.bee_type.clone())))
    })
}
