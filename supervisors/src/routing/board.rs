//! What the router is told of a board.

use apiary_board::Board;
use apiary_protocol::Millis;
use apiary_router::{Producer, Run, Trial};

use super::{About, Evidence, independent_of};

/// How many trials count, which bounds the time of a sum.
const RECENT: usize = 4000;

impl About {
    /// `id` and `role` are spelt as the board has them.
    pub fn of(board: &Board, id: &str, role: &str, now: Millis) -> About {
        let producer = |other: &String| {
            let producer = match board.producer(id, other) {
                apiary_board::Producer::Human => Producer::Human,
                apiary_board::Producer::Run(model) => Producer::Model(model.publisher?),
                apiary_board::Producer::Unknown => return None,
            };
            Some((other.clone(), producer))
        };
        let others = board.playbook().roles.get(role).into_iter().flat_map(independent_of);
        About {
            id: id.into(),
            class: board.class(id, role),
            producers: others.filter_map(producer).collect(),
            relaxed: board.is_relaxed(id, role, now),
        }
    }
}

impl Evidence {
    /// Summed afresh, since a later judge can withdraw an acceptance. One sum serves every decision until the board
    /// changes.
    pub fn of(board: &Board) -> Evidence {
        let (mut evidence, trials) = (apiary_router::Evidence::default(), board.trials());
        for trial in &trials[trials.len().saturating_sub(RECENT)..] {
            let model = trial.model.clone();
            evidence.add(Trial {
                item: &trial.item,
                role: &trial.role,
                class: &trial.class,
                run: Run { runtime: model.runtime, model: model.model, effort: model.effort },
                tokens: trial.tokens,
                accepted: trial.accepted,
            });
        }
        Evidence(evidence)
    }
}
