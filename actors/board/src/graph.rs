//! Order among items: cycles, and the plan.
//!
//! An item has a start and an end. It starts after its parent's start and its blockers' ends. It ends after its own
//! start, its children's ends, and the end of whatever a dependency inside it has escalated to. Nothing here recurses.

use std::collections::{BTreeMap, VecDeque};

use apiary_protocol::Error;
use apiary_protocol::board::Plan;

use crate::Board;
use crate::index::escalations;
use crate::record::No;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Point {
    Start(No),
    End(No),
}

use Point::{End, Start};

enum Search {
    Found(Vec<Point>),
    NoWay,
    GaveUp,
}

type Points<'a> = Box<dyn Iterator<Item = Point> + 'a>;

/// Breadth first, looking at no more than `budget` edges.
fn search<'a>(from: Point, to: Point, mut budget: usize, next: impl Fn(Point) -> Points<'a>) -> Search {
    let (mut came_from, mut todo) = (BTreeMap::from([(from, None)]), VecDeque::from([from]));
    while let Some(point) = todo.pop_front() {
        if point == to {
            return Search::Found(std::iter::successors(Some(to), |point| came_from[point]).collect());
        }
        for other in next(point) {
            let Some(left) = budget.checked_sub(1) else { return Search::GaveUp };
            budget = left;
            came_from.entry(other).or_insert_with(|| {
                todo.push_back(other);
                Some(point)
            });
        }
    }
    Search::NoWay
}

impl Board {
    fn later(&self, point: Point) -> Points<'_> {
        match point {
            Start(n) => Box::new([End(n)].into_iter().chain(self.index.children(n).map(Start))),
            End(n) => {
                let ends = self.get(n).parent.into_iter().chain(self.index.lifted.to(n));
                Box::new(ends.map(End).chain(self.ledger.after.to(n).map(Start)))
            }
        }
    }

    fn earlier(&self, point: Point) -> Points<'_> {
        match point {
            Start(n) => Box::new(self.get(n).parent.map(Start).into_iter().chain(self.ledger.after.from(n).map(End))),
            End(n) => {
                Box::new([Start(n)].into_iter().chain(self.index.children(n).chain(self.index.lifted.from(n)).map(End)))
            }
        }
    }

    /// Refuses the edge from `first` to `then`, which the board already has, if it closes a cycle.
    ///
    /// The search goes from either end in turn with a growing budget, so that it costs as much as the smaller side:
    /// nothing, for a new item at either end of a long chain.
    fn refuse_cycle(&self, first: Point, then: Point) -> Result<(), Error> {
        let mut budget = 32;
        let path = loop {
            match search(then, first, budget, |point| self.later(point)) {
                Search::Found(path) => break path,
                Search::NoWay => return Ok(()),
                Search::GaveUp => {}
            }
            match search(first, then, budget, |point| self.earlier(point)) {
                Search::Found(path) => break path.into_iter().rev().collect(),
                Search::NoWay => return Ok(()),
                Search::GaveUp => budget *= 4,
            }
        };
        let mut items: Vec<No> = [then].into_iter().chain(path).map(|(Start(n) | End(n))| n).collect();
        items.dedup();
        if let [only] = items[..] {
            items.push(only);
        }
        let mut ids: Vec<String> = items.iter().map(|&n| self.id(n)).collect();
        if ids.len() > 20 {
            ids.splice(10..ids.len() - 9, [format!("({} more)", items.len() - 19)]);
        }
        Err(Error::refused(format!("that would make a cycle, in which each waits for the next: {}", ids.join(" -> ")))
            .hint("a parent waits for its children, and shares their dependencies; drop one of the links"))
    }

    pub(crate) fn check_dependency(&self, n: No, blocker: No) -> Result<(), Error> {
        self.refuse_cycle(End(blocker), Start(n))?;
        let lifted = escalations(&self.ledger, n, blocker);
        let mut lifted = lifted.iter().filter(|(container, other)| self.index.lifted.has(*container, *other));
        lifted.try_for_each(|&(container, other)| self.refuse_cycle(End(other), End(container)))
    }

    pub(crate) fn check_parent(&self, n: No, parent: No) -> Result<(), Error> {
        self.refuse_cycle(Start(parent), Start(n))?;
        self.refuse_cycle(End(n), End(parent))?;
        let after = &self.ledger.after;
        let links = |n| after.from(n).map(move |other| (n, other)).chain(after.to(n).map(move |other| (other, n)));
        let links = self.index.subtree(n).into_iter().flat_map(links);
        links
            .filter(|&(a, b)| self.get(a).parent != self.get(b).parent)
            .try_for_each(|(a, b)| self.check_dependency(a, b))
    }

    /// The open items, or those under one, in an order in which they can end. A container comes after what it holds.
    pub fn plan(&self, under: Option<&str>) -> Result<Plan, Error> {
        let mut items: Vec<No> = match under {
            Some(id) => {
                self.index.subtree(self.find(id)?).into_iter().skip(1).filter(|&n| !self.get(n).ended).collect()
            }
            None => self.index.all_open().collect(),
        };
        items.sort_unstable();
        // Reopening an item can wake escalated dependencies that oppose each other. The links themselves never do.
        let levels = self.levels(&items, true).or_else(|| self.levels(&items, false)).unwrap_or_default();
        let id = |at: usize| self.id(items[at / 2]);
        let ends = || (1..levels.len()).step_by(2);
        let mut waves: Vec<Vec<String>> = Vec::new();
        for end in ends() {
            waves.resize_with(waves.len().max(levels[end].0), Vec::new);
            waves[levels[end].0 - 1].push(id(end));
        }
        let last = ends().rev().max_by_key(|&end| levels[end].0);
        let path = std::iter::successors(last, |&at| levels[at].1);
        let mut critical_path: Vec<String> = path.filter(|at| at % 2 == 1).map(id).collect();
        critical_path.reverse();
        Ok(Plan { order: waves.concat(), waves, critical_path })
    }

    /// For the start and then the end of each item: the most ends on any way to it, and the point before it on that way.
    fn levels(&self, items: &[No], escalating: bool) -> Option<Vec<(usize, Option<usize>)>> {
        let mut at = vec![usize::MAX; self.ledger.records.len()];
        items.iter().enumerate().for_each(|(place, &n)| at[n as usize] = place);
        let slot = |point| match point {
            Start(n) => at[n as usize].checked_mul(2),
            End(n) => at[n as usize].checked_mul(2).map(|start| start + 1),
        };
        let (mut edges, mut firsts, mut waits) = (Vec::new(), vec![0], vec![0u32; items.len() * 2]);
        for point in items.iter().flat_map(|&n| [Start(n), End(n)]) {
            let counts = |next: &Point| match (point, *next) {
                (End(n), End(other)) => escalating || self.get(n).parent == Some(other),
                _ => true,
            };
            edges.extend(self.later(point).filter(counts).filter_map(slot).inspect(|&next| waits[next] += 1));
            firsts.push(edges.len());
        }
        let mut levels = vec![(0, None); waits.len()];
        let mut todo: VecDeque<usize> = (0..waits.len()).filter(|&point| waits[point] == 0).collect();
        while let Some(point) = todo.pop_front() {
            levels[point].0 += point % 2;
            for &next in &edges[firsts[point]..firsts[point + 1]] {
                if levels[point].0 > levels[next].0 {
                    levels[next] = (levels[point].0, Some(point));
                }
                waits[next] -= 1;
                if waits[next] == 0 {
                    todo.push_back(next);
                }
            }
        }
        waits.iter().all(|&waits| waits == 0).then_some(levels)
    }
}
