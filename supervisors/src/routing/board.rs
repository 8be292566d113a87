//! What the router is told of a board.

use apiary_board::Board;
use apiary_protocol::Millis;
use apiary_router::{Producer, Run, Trial};

use super::{About, Evidence, independent_of};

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
    pub fn of(board: &Board) -> Evidence {
        let mut evidence = Evidence::default();
        evidence.catch_up(board);
        evidence
    }

    /// Adds the trials that the same board has gained since.
    pub fn catch_up(&mut self, board: &Board) {
        for trial in board.trials().get(self.0.seen()..).unwrap_or_default() {
            let model = trial.model.clone();
            self.0.add(Trial {
                item: &trial.item,
                role: &trial.role,
                class: &trial.class,
                run: Run { runtime: model.runtime, model: model.model, effort: model.effort },
                tokens: trial.tokens,
                accepted: trial.accepted,
            });
        }
    }
}
